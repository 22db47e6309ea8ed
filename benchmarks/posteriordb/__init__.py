"""Sixteen posteriors of posteriordb in Stan, and five of them in PyMC."""
