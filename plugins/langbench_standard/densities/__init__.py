"""Densities: laws on R^p that need no rows, prior, mode or convexity."""
