"""Discretisations, and schemes of schemes."""
