"""A user's table, from a file, a pipe or memory, as the array that a model takes."""
