"""Checks of what a part declares."""
