"""How long each level's chains run, and how many of them there are on average."""

import math
from dataclasses import dataclass

import numpy as np

from langbench.plugin import Array, OverBudget
from langbench_standard.schemes.unbiased.pilot import Pilot

LEVELS = 48
"""The last one's step is so small that its bias is below the rounding of a float."""
_VARIANCE_SLACK = 1.03
"""Longer windows mean fewer chains to start, so the longest is taken whose variance is within this of the least."""
_ROUNDS = 5
_TOO_SMALL = "the budget cannot pay for an unbiased sum after its pilot. Use a larger budget."


@dataclass(frozen=True)
class Allocation:
    """Lengths count steps of level 0. A chain at level l burns in for `burn_in + l * head_start`."""

    window: int
    """The length that every chain averages."""
    burn_in: int
    head_start: int
    counts: Array
    """The expected number of chains at level 0, and of pairs at each later level."""


def allocate(pilot: Pilot, order: int, steps: float) -> Allocation:
    """The allocation with the least variance, as the pilot predicts it.

    Parameters
    ----------
    pilot : Pilot
    order : int
        Of the scheme's bias.
    steps : float
        The expected cost, in steps of the scheme.

    Returns
    -------
    Allocation

    Raises
    ------
    OverBudget
        If that does not pay for a few chains at level 0.
    """
    # The start's share of a level's variance must fall faster than the step's. This makes it twice as fast.
    burn_in, head_start = (math.ceil(pilot.relaxation * times) for times in (2, math.log(pilot.decay)))
    if steps < 8 * burn_in:
        raise OverBudget(_TOO_SMALL)
    levels = np.arange(LEVELS)
    windows = np.ceil(burn_in * 2.0 ** np.arange(math.log2(steps / burn_in) - 1))[:, None]
    burn_ins = burn_in + levels * head_start
    costs = (windows + burn_ins) * np.where(levels, 1.5 * 2.0**levels, 1.0)
    from_start = pilot.relaxation / windows * np.exp(-2 * (burn_ins - head_start) / pilot.relaxation) * (levels > 0)
    variances = (_extrapolated(pilot.variances, pilot.decay) + pilot.variances[0] * from_start) / windows
    squared_means = _extrapolated(pilot.squared_means, min(4.0**order, pilot.decay))
    # A level that is only sometimes run adds its squared mean to the variance, so it is run more often, up to once.
    certain, occasional = np.sqrt(variances / costs), np.sqrt((variances + squared_means) / costs)
    counts, scale = certain, np.ones_like(windows)
    for _ in range(_ROUNDS):
        scale *= steps / (counts * costs).sum(axis=1, keepdims=True)
        counts = np.maximum(scale * certain, np.minimum(scale * occasional, 1.0))
    counts *= steps / (counts * costs).sum(axis=1, keepdims=True)
    total = (variances / counts + squared_means * np.maximum(1 / counts - 1, 0)).sum(axis=1)
    total[1:][counts[1:, 0] < 1] = math.inf
    best = np.flatnonzero(total <= _VARIANCE_SLACK * total.min())[-1]
    if counts[best, 0] < 1:
        raise OverBudget(_TOO_SMALL)
    return Allocation(int(windows[best, 0]), burn_in, head_start, counts[best])


def _extrapolated(measured: tuple[float, ...], decay: float) -> Array:
    """Extend the measured sizes to every level.

    A measured fall is capped at the square of `decay`, so that a size that is low by chance cannot leave its level
    with too few chains.
    """
    sizes = list(measured)
    for level in range(2, len(sizes)):
        sizes[level] = max(sizes[level], sizes[level - 1] / decay**2)
    return np.append(sizes, sizes[-1] / decay ** np.arange(1.0, LEVELS - len(sizes) + 1))
