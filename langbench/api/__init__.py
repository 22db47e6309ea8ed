"""The Python forms of the commands. `langbench` itself exports them."""
