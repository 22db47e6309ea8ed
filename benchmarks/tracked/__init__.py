"""The asv suite. Its cases come from the registry, so a new part is tracked by being registered."""
