"""The runner: which runs are left, and where they go."""
