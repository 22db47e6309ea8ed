"""What a method is handed, and the one way in which it is called, counted and timed."""
