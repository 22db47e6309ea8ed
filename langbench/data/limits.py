"""How large a table may be. Each limit is checked before anything of that size is made."""

DATA_VALUES = 100_000_000
DATA_BYTES = 4 * 2**30
LEVELS = 100
"""The most levels of a column of text."""
LEVELS_ASKED = 999
"""The most levels of a column that the user has called categorical."""
