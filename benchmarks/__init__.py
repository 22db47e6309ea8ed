"""Benchmarks: the asv suite in `tracked`, and scripts that measure the figures in the docs."""
