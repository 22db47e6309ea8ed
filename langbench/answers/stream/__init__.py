"""The posterior mean as rows arrive."""
