"""The posterior mean to a tolerance."""
