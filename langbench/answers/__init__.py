"""The posterior mean of a user's own data: to a tolerance, and as rows arrive."""
