"""Densities that are written for Stan, PyMC or NumPyro. Each imports its library only when it is used."""
