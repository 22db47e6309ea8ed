"""Many chains from starts far apart, and the tests that they must pass. References and `estimate` share them."""
