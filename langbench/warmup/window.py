"""What a transition is shown of its warm-up's recent draws, to tune its own parameters by."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from langbench.kernels.compiler import compiled
from langbench.parts.base import Array

_POWER_STEPS = 8
"""Enough to find a direction that stands out. Where none does, any direction gives about the same variance."""


@dataclass(frozen=True)
class Window:
    """Recent draws of a warm-up, one to a row, in the coordinates that the chain moves in.

    Parameters
    ----------
    draws : ndarray
        The positions.
    gradients : ndarray
        The gradient at each.
    step : float
        The step size in use.
    transition : object
        The tuned transition that made the latest of them.
    """

    draws: Array
    gradients: Array
    step: float
    transition: Any

    @cached_property
    def _variances(self) -> tuple[float, float]:
        return _largest_and_mean_variance(np.array(self.draws, dtype=float, order="C"))

    @property
    def longest_sd(self) -> float:
        """The standard deviation along the direction in which the draws vary most."""
        return math.sqrt(self._variances[0])

    @property
    def slow_sd(self) -> float:
        """The scale that suits an average over coordinates: the geometric mean of the longest sd and a typical one.

        It is at least 1, since the metric makes that the scale of draws that have had time to spread.
        """
        return max(1.0, math.sqrt(self.longest_sd * math.sqrt(self._variances[1])))


def largest_variance(rows: Array) -> float:
    """Estimate the largest variance of the rows along any direction."""
    return _largest_and_mean_variance(np.array(rows, dtype=float, order="C"))[0]


@compiled("UniTuple(float64, 2)(float64[:, ::1])")
def _largest_and_mean_variance(rows: Array) -> tuple[float, float]:
    """The largest variance along any direction, and the mean variance of a coordinate. The rows are overwritten.

    The direction is found on one half and measured on the other: with few rows the top eigenvalue is far too large.
    """
    count, p = rows.shape
    work = np.zeros((4, p))
    mean, squares, direction, pulled = work[0], work[1], work[2], work[3]
    _mean(rows, mean)
    for k in range(count):
        for j in range(p):
            rows[k, j] -= mean[j]
            squares[j] += rows[k, j] ** 2 / count
    widest = total = 0.0
    for j in range(p):
        widest, total = max(widest, squares[j]), total + squares[j]
    if count < 4 or not 0 < total < math.inf:
        return widest, total / p
    # The halves have opposite means, and similar draws where they meet. Neither may guide the direction.
    half, gap, found = (count + 1) // 2, max(1, count // 10), 0.0
    for later in range(2):
        fitted, held_out = (rows[half + gap :], rows[:half]) if later else (rows[: half - gap], rows[half:])
        _mean(fitted, mean)
        _widest_direction(fitted, mean, 1 / widest, direction, pulled)
        for k in range(len(held_out)):
            along = 0.0
            for j in range(p):
                along += held_out[k, j] * direction[j]
            found += along**2 / (2 * len(held_out))
    return max(widest, found), total / p


def _mean(rows: Array, out: Array) -> None:
    for j in range(out.size):
        out[j] = 0.0
    for k in range(len(rows)):
        for j in range(out.size):
            out[j] += rows[k, j] * (1 / len(rows))


def _widest_direction(rows: Array, mean: Array, unit: float, direction: Array, pulled: Array) -> None:
    """Power iteration, from the row that is farthest from the mean. `unit` keeps the products from overflowing."""
    farthest = -1.0
    for k in range(len(rows)):
        square = 0.0
        for j in range(mean.size):
            square += (rows[k, j] - mean[j]) ** 2
        if square > farthest:
            farthest = square
            for j in range(mean.size):
                direction[j] = (rows[k, j] - mean[j]) * math.sqrt(unit)
    for _ in range(_POWER_STEPS):
        for k in range(len(rows)):
            along = 0.0
            for j in range(mean.size):
                along += (rows[k, j] - mean[j]) * direction[j]
            for j in range(mean.size):
                pulled[j] += along * unit * (rows[k, j] - mean[j])
        square = 0.0
        for j in range(mean.size):
            square += pulled[j] ** 2
        for j in range(mean.size):
            direction[j], pulled[j] = pulled[j] / math.sqrt(square) if square else 0.0, 0.0
