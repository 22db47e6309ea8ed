"""Which sampler suits a posterior: a cost study that sizes itself, and ends with a recommendation."""
