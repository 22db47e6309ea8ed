"""langbench beside other libraries: its kernels in `__main__`, its samplers in `speed`, the rivals in `fairness`."""
