"""The asv suite. It also runs against earlier commits, so it skips a part that the installed langbench lacks."""
