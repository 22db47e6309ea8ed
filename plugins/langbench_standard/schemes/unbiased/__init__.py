"""Randomised multilevel over any scheme that can be coupled: its pilot, its allocation and the sum itself."""
