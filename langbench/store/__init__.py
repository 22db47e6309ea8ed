"""The results folder: reading it, adding to it and merging several."""
