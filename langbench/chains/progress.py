"""A run's running estimate, noted at costs that are spaced evenly in their logarithm."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from langbench.chains.blocks import Mover
from langbench.kernels import clock
from langbench.parts.base import Array
from langbench.parts.method import Outcome
from langbench.target.meter import Meter

_FIRST_GRADIENTS = 10
_MAIN_SHARE = 0.9
"""An average is followed if it spends this share of what is left of the budget, as no pilot does."""


class Trace(NamedTuple):
    """A row for each checkpoint. Costs count from the end of the warm-up."""

    gradients: Array
    seconds: Array
    estimates: Array


class Progress:
    """Follows the average on which a run ends. It keeps one estimate for each checkpoint, however long the run."""

    def __init__(self, checkpoints: int, meter: Meter) -> None:
        self._checkpoints, self._meter = checkpoints, meter
        self._gradients, self._centre = np.empty(0), np.empty(0)
        self._seconds: list[float] = []
        self._moments: list[Array] = []

    def follows(self, mover: Mover, length: int) -> bool:
        return length > 0 and length * mover.cost >= _MAIN_SHARE * (self._meter.remaining - mover.cost)

    def stretches(self, mover: Mover, length: int, centre: Array, warmup_gradients: float) -> Iterator[int]:
        """How far the mover must still advance to each checkpoint in turn. Call `note` at each."""
        burn_in, began = self._meter.spent - warmup_gradients, mover.travelled
        first, last = (burn_in + mover.cost * n for n in (min(max(_FIRST_GRADIENTS / mover.cost, 1), length), length))
        self._gradients, self._centre = np.geomspace(last, first, self._checkpoints)[::-1], centre
        self._seconds, self._moments = [], []
        for gradients in self._gradients:
            ahead = int((gradients - burn_in) / mover.cost * (1 + 1e-12) - (mover.travelled - began))
            yield max(ahead, 0) * mover.can_step() if self._moments else max(ahead, 1)

    def note(self, seconds: float, moments: Array) -> None:
        """Keep the clock's reading, and each chain's first two moments so far."""
        self._seconds.append(seconds)
        self._moments.append(moments)

    def follow_draws(self, costs: Array, seconds: float, centre: Array, moments: Array, weights: Array) -> None:
        """Follow weighted draws that took these `seconds` on the clock, which are shared out as their `costs` are.

        `moments` holds each draw's weighted first and second moments, with shape (draws, 2, outputs).
        """
        first = min(max(costs[0], _FIRST_GRADIENTS), costs[-1])
        self._gradients, self._centre = np.geomspace(costs[-1], first, self._checkpoints)[::-1], centre
        ends = np.searchsorted(costs, self._gradients * (1 + 1e-12), "right")
        sums = np.cumsum([piece.sum(axis=0) for piece in np.split(moments, ends[:-1])], axis=0)
        self._moments = list((sums / np.cumsum(weights)[ends - 1, None, None])[:, None])
        self._seconds = list(clock.now()[0] - seconds * (1 - self._gradients / costs[-1]))

    def trace(self, outcome: Outcome, statistic: str, warmed_at: float) -> Trace | None:
        """None unless the average that was followed is the method's answer, as it is not for a sum of several."""
        weights = outcome.ladder.weights if outcome.ladder else (1.0,)
        if not self._moments or len(weights) != len(self._moments[0]):
            return None
        first, second = np.einsum("klmj,l->mkj", self._moments, weights)
        estimates, answer = self._centre + first, outcome.mean
        if statistic == "variance":
            estimates, answer = second - first**2, np.asarray(outcome.variance)
        if not np.allclose(estimates[-1], answer, rtol=1e-9, atol=1e-9 * np.abs(first).max()):
            return None
        return Trace(self._gradients, np.array(self._seconds) - warmed_at, estimates)
