"""The kernel compiler and its cache, native calls, vector mathematics and random numbers. No statistics."""
