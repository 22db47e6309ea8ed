"""Folds a chain's path, a block at a time, into the moments of the run's observable."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from langbench.chains.blocks import Mover
from langbench.chains.thinning import Thinned
from langbench.kernels import clock
from langbench.kernels.compiler import compiled
from langbench.parts.base import Array
from langbench.parts.estimator import Estimator, Path
from langbench.parts.handles import Run
from langbench.target.observed import Observed


def average(run: Run, mover: Mover, length: int, batches: int, draws: Thinned | None = None) -> Array:
    """Advance by `length`, and fold the path into moments of shape (batches, levels, 4, outputs)."""
    tally, begin = run.tally, partial(run.estimator.begin, run)
    sums = Sums(mover, run.setup.observed, run.centre, batches, run.estimator, begin, draws)
    if (progress := tally.progress) and batches == 1 and progress.follows(mover, length):
        for stretch in progress.stretches(mover, length, run.centre, tally.warmup_gradients or 0.0):
            if stretch:
                sums.advance(stretch)
            seconds = clock.now()[0]  # Read before the pause, which the clock takes off only when it ends.
            with clock.Paused():
                progress.note(seconds, sums.moments()[0, :, :2])
    else:
        sums.advance(length)
    return sums.moments()


class Sums:
    """The running totals of each batch of each chain. `draws` keeps some of the path too, off the clock."""

    def __init__(
        self,
        mover: Mover,
        observed: Observed,
        centre: Array,
        batches: int,
        estimator: Estimator,
        begin: Callable[[], Any],
        draws: Thinned | None = None,
    ) -> None:
        self._mover, self._observed, self._centre = mover, observed, centre
        self._estimator, self._draws = estimator, draws
        self._plain = np.zeros((batches, mover.levels, 4, centre.size))
        self._times = np.zeros((batches, mover.levels, 1, 1))
        self._totals = [[begin() for _ in range(mover.levels)] for _ in range(batches)]

    def advance(self, length: int) -> None:
        observed, centre, plain, times, totals = self._observed, self._centre, self._plain, self._times, self._totals
        integrate = _trapezoids if self._mover.trapezoid else _rectangles
        for block in self._mover.blocks(length, len(totals)):
            level, positions, spans, points, gradients, cuts = block[:6]
            if self._draws:
                with clock.Paused():
                    self._draws.add(block)
            values, at_points = observed(positions), None if observed.identity else observed(points)
            for batch, low, high in cuts:
                stretch, steps, integrals = values[low : high + 1], spans[low:high], np.empty((2, centre.size))
                times[batch, level, 0, 0] += integrate(stretch, steps, centre, integrals, plain[batch, level])
                own = None if at_points is None else at_points[low:high]
                path = Path(stretch, steps, centre, integrals, points[low:high], gradients[low:high], own)
                totals[batch][level] = self._estimator.fold(totals[batch][level], path)

    def moments(self) -> Array:
        moments, times = self._plain / self._times, self._times
        for batch, row in enumerate(self._totals):
            for level, total in enumerate(row):
                moments[batch, level, :2] = self._estimator.finish(total, times.item(batch, level, 0, 0))
        if len(moments) > 1:
            share = times / times.sum(axis=0)
            moments += (share * moments).sum(axis=0) - moments.mean(axis=0)
        return moments


_INTEGRAL = "float64(float64[:, ::1], float64[::1], float64[::1], float64[:, ::1], float64[:, ::1])"


@compiled(_INTEGRAL)
def _rectangles(positions: Array, times: Array, centre: Array, out: Array, moments: Array) -> float:
    """As `_trapezoids`, for a path that waits at each point."""
    time = 0.0
    for j in range(centre.size):
        out[0, j] = out[1, j] = 0.0
    for k in range(times.size):
        time += times[k]
        for j in range(centre.size):
            offset = positions[k, j] - centre[j]
            out[0, j] += times[k] * offset
            out[1, j] += times[k] * offset * offset
    for j in range(centre.size):
        moments[2, j] += out[0, j]
        moments[3, j] += out[1, j]
    return time


@compiled(_INTEGRAL)
def _trapezoids(positions: Array, sizes: Array, centre: Array, out: Array, moments: Array) -> float:
    """Write the integrals to `out`, add them to the plain moments, and return the time.

    It uses the trapezoid rule: with rectangles, coupled second-order chains would differ at first order.
    """
    count, p = sizes.size, centre.size
    narrow = p < 8  # With few outputs, the loop over time is the one worth vectorising.
    for j in range(p):
        head, tail = positions[0, j] - centre[j], positions[count, j] - centre[j]
        first = sizes[0] * head + sizes[-1] * tail
        second = sizes[0] * head * head + sizes[-1] * tail * tail
        for k in range(1, count if narrow else 0):
            offset = positions[k, j] - centre[j]
            first += (sizes[k - 1] + sizes[k]) * offset
            second += (sizes[k - 1] + sizes[k]) * offset * offset
        out[0, j], out[1, j] = first / 2, second / 2
    for k in range(1, 0 if narrow else count):
        weight = (sizes[k - 1] + sizes[k]) / 2
        for j in range(p):
            offset = positions[k, j] - centre[j]
            out[0, j] += weight * offset
            out[1, j] += weight * offset * offset
    for j in range(p):
        moments[2, j] += out[0, j]
        moments[3, j] += out[1, j]
    time = 0.0
    for k in range(count):
        time += sizes[k]
    return time
