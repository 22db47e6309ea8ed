"""The posterior as a method sees it: its meter, its coordinates, its mode and the function that is averaged."""
