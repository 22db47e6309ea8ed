"""Discretisations, and schemes of schemes."""

from langbench_standard.schemes.euler import Euler

DEFAULT_SCHEME = Euler()
"""What a scheme of schemes wraps when it is given nothing."""
