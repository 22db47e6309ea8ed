"""A cheap test that a gradient is its potential's. `check` has the thorough one."""

from contextlib import suppress

import numpy as np

from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.target.posterior import Posterior
from langbench.warmup.adaptation import first_point

_POINTS, _LEAST_FAULTY = 6, 2
"""One point may lie on a kink by chance."""
_SPACINGS = (1e-4, 1e-5, 1e-3, 1e-6, 1e-2, 1e-7, 1e-1)
_TOLERANCE = 1e-3
_MOST_NOISE = 0.01
"""Two differences that agree to this share of their gap from the gradient show that the gap is not their own error."""


def gradient_fault(posterior: Posterior) -> str | None:
    """What is wrong with the gradient, or None. It is found once, and charged to no run."""
    return posterior.once("gradient", _probe)


def _probe(posterior: Posterior) -> str | None:
    rng, gaps = np.random.default_rng(0), []
    with np.errstate(all="ignore"), suppress(InputError, ArithmeticError, ValueError):
        for _ in range(_POINTS):
            if gap := _gap(posterior, first_point(posterior, rng), rng):
                gaps.append(gap)
    if len(gaps) < _LEAST_FAULTY:
        return None
    return (
        f"the gradient of {posterior} is not that of its potential: it is off at {len(gaps)} of {_POINTS} points, by "
        f"up to {max(gaps):.2g} of its size. `langbench check` says more"
    )


def _gap(posterior: Posterior, point: Array, rng: np.random.Generator) -> float:
    """The relative error of the slope along a random line, or zero unless differences are sure of it."""
    gradient = posterior.potential_and_gradient(point)[1]
    # Steep coordinates are moved less, or they would hide a fault in any other.
    direction = rng.choice([-1.0, 1.0], point.size) / np.maximum(np.abs(gradient), 1.0)
    found = []
    for spacing in _SPACINGS:
        above, below = point + spacing * direction, point - spacing * direction
        rise = posterior.potential_and_gradient(above)[0] - posterior.potential_and_gradient(below)[0]
        terms = gradient * (above - below)
        gap = (rise - terms.sum()) / (np.linalg.norm(terms) + _TOLERANCE * spacing)
        if abs(gap) < _TOLERANCE:
            return 0.0
        if rise:  # A potential in single precision does not change at all over a short distance.
            found.append(gap)
    gaps = np.sort(found)
    sure = np.diff(gaps) < _MOST_NOISE * np.abs(gaps[1:])
    return float(np.abs(gaps[1:][sure]).min()) if sure.any() else 0.0
