"""Methods that follow the posterior as rows arrive."""
