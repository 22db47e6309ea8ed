"""What is learnt before a chain is sampled: its start, its metric, the posterior's scales and the step."""
