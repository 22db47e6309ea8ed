"""The process that measures runs, and what it is sent."""
