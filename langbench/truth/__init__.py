"""References: the exact posterior, with its own error."""
