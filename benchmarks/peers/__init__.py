"""langbench beside NumPy, BlackJAX, a bare JAX scan and C. Run it as `python -m benchmarks.peers`."""
