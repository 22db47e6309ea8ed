"""Study kinds and built-in studies."""
