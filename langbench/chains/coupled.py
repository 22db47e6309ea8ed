"""The driver: advances chains of an integrator or of a transition, a block at a time, and folds their paths."""

from __future__ import annotations

import math
from typing import Any, Protocol

import numpy as np

from langbench.chains.blocks import Mover
from langbench.chains.frame import Frame
from langbench.kernels import clock
from langbench.kernels.compiler import compiled
from langbench.parts.base import Array
from langbench.parts.estimator import Estimator, Path


class RunProtocol(Protocol):
    """What chains need of the run that they belong to."""

    estimator: Estimator

    @property
    def frame(self) -> Frame: ...

    @property
    def centre(self) -> Array: ...

    def mover(self, scheme: Any, step: float, levels: int, start: Array) -> Mover: ...


class Chains:
    """Chains at step, step / 2, step / 4, ... that share a start and a Brownian path.

    Get them from `Run.chains`. All counts of steps are those of the coarsest chain.

    Parameters
    ----------
    run : Run
        The run that pays for them.
    scheme : Scheme
        The tuned scheme.
    step : float
        The step size of the coarsest chain.
    levels : int
        The number of chains.
    start : ndarray
        The first point, in the coordinates that the chains move in.

    Attributes
    ----------
    cost : float
        The gradients that the whole group spends on each step.
    """

    def __init__(self, run: RunProtocol, scheme: Any, step: float, levels: int, start: Array) -> None:
        self._run, self._mover = run, run.mover(scheme, step, levels, start)
        self.scheme, self.step = scheme, step
        self.cost = self._mover.cost

    @property
    def steps(self) -> int:
        """The number of steps taken so far."""
        return self._mover.steps

    def affordable(self, gradients: float) -> int:
        """Count the steps that a number of gradients pays for.

        Parameters
        ----------
        gradients : float
            The gradients to spend.

        Returns
        -------
        int
            The number of whole steps.
        """
        return max(0, math.floor(gradients / self.cost * (1 - 1e-15 * (self.cost % 1 != 0))))

    def skip(self, steps: int) -> None:
        """Advance and keep nothing, as for a burn-in.

        Parameters
        ----------
        steps : int
            How far to advance.
        """
        self._mover.skip(steps)

    def average(self, steps: int, batches: int = 1) -> Array:
        """Advance, and average the run's observable along each chain.

        Parameters
        ----------
        steps : int
            How far to advance.
        batches : int
            How many batches to cut the steps into. They differ in length by a step at most, and are scaled so that
            their plain mean is the average over all the steps.

        Returns
        -------
        ndarray
            Moments of shape (batches, levels, 4, outputs), which combine linearly. The four rows are the estimator's
            first and second moments about `run.centre`, then the plain time averages of the same.
        """
        return average(self._run, self._mover, steps, batches)

    def positions(self) -> Array:
        """Say where the chains are.

        Returns
        -------
        ndarray
            One row for each chain, in the density's own coordinates.
        """
        return self._mover.positions()

    def state(self, level: int = 0) -> Array:
        """Copy one chain's whole state, with its velocity and memory.

        Parameters
        ----------
        level : int
            Which chain, from 0 for the coarsest.

        Returns
        -------
        ndarray
            The state, for `restore`.
        """
        return self._mover.states()[level].copy()

    def restore(self, state: Array, level: int = 0) -> None:
        """Put one chain in a saved state.

        Parameters
        ----------
        state : ndarray
            What `state` returned for a chain of the same scheme and run.
        level : int
            Which chain, from 0 for the coarsest.
        """
        self._mover.states()[level][:] = state


def average(run: RunProtocol, mover: Mover, length: int, batches: int) -> Array:
    """Advance by `length`, and fold the path into moments of shape (batches, levels, 4, outputs)."""
    sums, tally = _Sums(run, mover, batches), run.frame.tally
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


class _Sums:
    """The running totals of each batch of each chain."""

    def __init__(self, run: RunProtocol, mover: Mover, batches: int) -> None:
        self._run, self._mover, self._centre = run, mover, run.centre
        self._plain = np.zeros((batches, mover.levels, 4, self._centre.size))
        self._times = np.zeros((batches, mover.levels, 1, 1))
        self._totals = [[run.estimator.begin(run) for _ in range(mover.levels)] for _ in range(batches)]

    def advance(self, length: int) -> None:
        estimator, observed, centre = self._run.estimator, self._run.frame.observed, self._centre
        plain, times, totals, observed.used = self._plain, self._times, self._totals, True
        integrate = _trapezoids if self._mover.trapezoid else _rectangles
        for level, positions, spans, points, gradients, cuts in self._mover.blocks(length, len(totals)):
            values, at_points = observed(positions), None if observed.identity else observed(points)
            for batch, low, high in cuts:
                stretch, steps, integrals = values[low : high + 1], spans[low:high], np.empty((2, centre.size))
                times[batch, level, 0, 0] += integrate(stretch, steps, centre, integrals, plain[batch, level])
                own = None if at_points is None else at_points[low:high]
                path = Path(stretch, steps, centre, integrals, points[low:high], gradients[low:high], own)
                totals[batch][level] = estimator.fold(totals[batch][level], path)

    def moments(self) -> Array:
        moments, times = self._plain / self._times, self._times
        for batch, row in enumerate(self._totals):
            for level, total in enumerate(row):
                moments[batch, level, :2] = self._run.estimator.finish(total, times.item(batch, level, 0, 0))
        if len(moments) > 1:
            share = times / times.sum(axis=0)
            moments += (share * moments).sum(axis=0) - moments.mean(axis=0)
        return moments


def _rectangles(positions: Array, times: Array, centre: Array, out: Array, moments: Array) -> float:
    """As `_trapezoids`, for a path that waits at each point."""
    offsets = positions[:-1] - centre
    out[0] = times @ offsets
    out[1] = times @ np.square(offsets, out=offsets)
    moments[2:] += out
    return float(times.sum())


@compiled("float64(float64[:, ::1], float64[::1], float64[::1], float64[:, ::1], float64[:, ::1])")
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
