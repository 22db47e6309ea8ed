"""What a Bayesian posterior mean costs with a Langevin diffusion, and which discretisation is cheapest."""
