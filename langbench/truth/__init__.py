"""References: a posterior's moments, with their own error."""
