"""Posteriors, the kernel compiler and the driver that runs, counts and times chains."""
