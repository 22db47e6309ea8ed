"""The study kind `online`."""
