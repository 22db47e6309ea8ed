"""The cost study: runs -> tables -> curves -> verdict and figures."""
