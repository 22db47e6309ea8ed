"""Study files and data files."""
