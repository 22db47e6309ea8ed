"""Brings a start down from a wall of the potential, where a Hamiltonian chain would crawl or be flung aside."""

import math

import numpy as np

from langbench.parts.base import Array
from langbench.target.posterior import Posterior

_FIRST_STEP = 0.1
_FAR = 100.0
"""A start is on a wall if the first step along one coordinate would lower the potential by this much."""
_THERMAL = 2.0
"""A coordinate is left alone once its step gains no more than a chain's own fluctuations do. So the descent stops
short of the mode, which may lie deep in a funnel's neck."""
_GROWTH, _SHRINKAGE = 1.5, 0.4


def descend(posterior: Posterior, x: Array, potential: float, gradient: Array, most: float) -> Array:
    """A lower point, for at most `most` gradients. It is x itself unless x is on a wall.

    This is Rprop (Riedmiller and Braun, 1993), with steps that must go downhill. Each coordinate has a step of its own
    and reads only the sign of its gradient, so neither the wall's height nor the coordinates' scales matter.
    """
    if not np.abs(gradient).max() * _FIRST_STEP > _FAR:
        return x
    steps = np.full(x.size, _FIRST_STEP)
    for _ in range(int(most)):
        if not (steep := np.abs(gradient) * steps > _THERMAL).any():
            break
        trial = x - steep * np.sign(gradient) * steps
        lower, slope = posterior.potential_and_gradient(trial)
        onward = np.sign(slope) == np.sign(gradient)
        if -math.inf < lower < potential and np.isfinite(slope).all():
            steps[steep] *= np.where(onward, _GROWTH, _SHRINKAGE)[steep]
            x, potential, gradient = trial, lower, slope
        else:
            overshot = steep & ~onward
            steps[overshot if overshot.any() else steep] *= _SHRINKAGE
    return x
