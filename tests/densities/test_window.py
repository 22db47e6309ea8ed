import numpy as np
import pytest

from langbench.plugin import Window


def chain(count, p, memory):
    """Stationary draws of a standard normal, each correlated with the one before."""
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((count, p))
    for k in range(1, count):
        draws[k] = memory * draws[k - 1] + (1 - memory**2) ** 0.5 * draws[k]
    return draws


def test_few_draws_in_many_dimensions_do_not_invent_a_long_direction():
    draws = chain(100, 10_000, 0.8)
    # The widest of 10,000 coordinates has an sd near 1.7 by chance alone.
    assert Window(draws, draws, 1.0, None).longest_sd < 2


def test_a_long_direction_is_found_off_the_axes():
    draws = chain(2000, 20, 0.5)
    draws += 4 * draws.mean(axis=1, keepdims=True)  # This stretches the diagonal five times.
    assert Window(draws, draws, 1.0, None).longest_sd == pytest.approx(5, rel=0.1)
