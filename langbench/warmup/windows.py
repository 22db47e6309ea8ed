"""The compiled loop of a warm-up: windows of steps, after each of which a diagonal metric is learnt again.

In Python this bookkeeping would take most of a short run's time. The loop comes back to Python only for what a kernel
cannot do: another form of metric, a transition's own `tuned`, the end of a pilot, and a look at the clock.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from langbench.chains.transitions import BUDGET, FINITE, GAIN, LEAST, ROWS, STEP, UNTIL, StepTuning, TransitionChain
from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.target.metric import Diagonal
from langbench.warmup.metric_fit import fit_diagonal
from langbench.warmup.schedule import (
    LEAST_WINDOW,
    METRIC_SHARE,
    Schedule,
    progress,
    restarted_step,
    step_gain,
    window_length,
)

_MOST_WINDOW_DRAWS = 128
"""The most draws kept from one window."""
_MOST_DRAWS = 6 * _MOST_WINDOW_DRAWS
"""The later half of the steps spans four whole windows, and a few short ones at the end."""
_LEAST_STEPS_PAID = 30
"""No step may take more than this fraction of the warm-up's gradients, or the early long ones would take them all."""
_LEAST_CAP = 8.0
"""But any step may take so many gradients."""
_LARGE_CHANGE = 0.6
"""A change of a log scale by this much makes the tuned step out of date."""
_PILOT_STEP_AGE = 100
"""A step that comes from a pilot is trusted as if it had been tuned over this many steps."""

_GOING, WINDOW_ENDED, PILOT_ENDED, ENDED = range(4)
"""Why the loop came back."""
_EVENT, _STEPS, _DRAWN, _AGE, _LATE_STEPS, _LATE_LOGS, _KEPT, _SETTLED, _LEFT, _STRIDE, _STOP, _GAIN = range(12)
"""The places of the loop's counts. `_DRAWN` is in whole trajectories, and the last four are of the present window."""


@dataclass(frozen=True)
class Draws:
    """The later draws of a warm-up, one to a row, in the density's coordinates."""

    points: Array
    gradients: Array
    potential: float
    """Their mean potential."""


class _History(NamedTuple):
    """The draws of the later half of the steps, thinned so that memory does not grow with the warm-up.

    The first `_SETTLED` of its `_KEPT` rows are in the density's coordinates, and the rest still in the chain's.
    """

    points: Array
    gradients: Array
    potentials: Array
    steps: Array
    """How many steps had been taken when each row was added."""


class _Plan(NamedTuple):
    schedule: Schedule
    began: float
    steps_per_draw: int
    first_step: float
    tunes_step: bool
    piloted: bool
    fits: bool
    pauses: bool


class Windows:
    """The windows of one warm-up, which began when the chain's meter read `began`.

    If it `fits`, the loop overwrites the chain's diagonal metric after each window.
    """

    def __init__(self, chain: TransitionChain, schedule: Schedule, began: float, fits: bool) -> None:
        self._chain, self._schedule, self._began, self._fits = chain, Schedule._make(map(float, schedule)), began, fits
        rows = int(min(_MOST_DRAWS, schedule.most + LEAST_WINDOW))
        self._history = _History(np.empty((rows, chain.p)), np.empty((rows, chain.p)), np.empty(rows), np.empty(rows))
        self._counts, self._work = np.zeros(_GAIN + 1), np.empty((5, chain.p))
        self._built_for: tuple[Program, _Plan] | None = None

    @property
    def steps(self) -> int:
        return int(self._counts[_STEPS])

    @property
    def late_step(self) -> float | None:
        """The geometric mean of the steps since the metric was fixed."""
        count = self._counts.item(_LATE_STEPS)
        return math.exp(self._counts.item(_LATE_LOGS) / count) if count else None

    def advance(self, acceptance: float, piloted: bool, pauses: bool) -> int:
        """Go on to the end of the warm-up, to the end of its pilot's part, or if it `pauses` to that of a window."""
        chain, counts = self._chain, self._counts
        transition, meter = chain.transition, chain.posterior.meter
        began = float(self._began - (meter.spent - meter.counted))  # The kernel reads the meter's own counts.
        pace = (int(transition.steps_per_draw), float(transition.first_step(chain.p)), chain.untuned.step is None)
        plan = _Plan(self._schedule, began, *pace, piloted, self._fits, pauses)
        if self._built_for != (chain.loop, plan):
            self._built_for, self._program = (chain.loop, plan), self._build(plan)
        tuning = StepTuning(acceptance, most=max(_LEAST_CAP, plan.schedule.most / _LEAST_STEPS_PAID))
        counts[_EVENT] = _GOING
        while counts[_EVENT] == _GOING and chain.can_step():
            chain.take(math.inf, math.inf, tuning, self._program)
        if counts[_EVENT] == PILOT_ENDED:
            counts[_AGE] = _PILOT_STEP_AGE
        return int(counts[_EVENT]) or ENDED

    def _build(self, plan: _Plan) -> Program:
        chain, meter = self._chain, self._chain.posterior.meter
        metric = chain.metric if self._fits else Diagonal(self._work[0], self._work[1])
        assert isinstance(metric, Diagonal)
        fit = (chain.state[0], chain.state[1], metric.centre, metric.scales, self._work)
        data = (chain.loop, chain.recorded, meter.counts, float(meter.rows), self._history, fit, self._counts, plan)
        return Program({"execute": _loop}, data)

    def recent(self) -> Draws:
        """The draws so far, as views. Call it before any change of the chain's metric."""
        (points, gradients, potentials, _), metric = self._history, self._chain.metric
        settled, kept = int(self._counts[_SETTLED]), int(self._counts[_KEPT])
        if settled < kept:
            points[settled:kept] = metric.to_x(points[settled:kept])
            gradients[settled:kept] = metric.gradient_to_x(gradients[settled:kept])
            self._counts[_SETTLED] = kept
        return Draws(points[:kept], gradients[:kept], float(potentials[:kept].sum()) / max(kept, 1))


def _loop(control: Array, data: Any, totals: Array, _: Array) -> float:
    """It is told what the chain's own loop is, and like that returns the number of steps."""
    steps, recorded, meter, observations, history, fit, counts, plan = data
    until, room, taken = control[UNTIL], control[ROWS], 0.0
    spent = meter[0] + meter[1] / observations
    while spent < until and counts[_EVENT] == _GOING:
        if not counts[_LEFT] and not _begin_window(plan, spent - plan.began, counts):
            break
        end = plan.began + plan.schedule.most * counts[_STOP] + 1e-6
        control[UNTIL], control[ROWS], control[GAIN] = min(until, end), min(room, counts[_LEFT]), counts[_GAIN]
        count = steps.execute(control, totals, control)
        _keep(recorded, int(count), history, counts, plan)
        taken, before, spent = taken + count, spent, meter[0] + meter[1] / observations
        exhausted = control[BUDGET] - spent < control[LEAST]
        if exhausted or spent >= end or not counts[_LEFT]:
            counts[_LEFT] = 0
            _forget(history, counts)
            if counts[_STOP] < 1 and counts[_STEPS] >= LEAST_WINDOW:
                if plan.fits:
                    control[STEP] = _refit(history, counts, fit, control[STEP], plan)
                counts[_EVENT] = WINDOW_ENDED if plan.pauses else _GOING
        if exhausted or spent == before or not totals[FINITE]:
            break
    return taken


def _begin_window(plan: _Plan, gradients: float, counts: Array) -> bool:
    """Lay out the next window, or else note why there is none."""
    done = progress(plan.schedule, gradients, counts[_DRAWN])
    if done >= 1 or (plan.piloted and done >= METRIC_SHARE):
        counts[_EVENT] = ENDED if done >= 1 else PILOT_ENDED
        return False
    counts[_STOP] = 1.0 if done >= METRIC_SHARE else METRIC_SHARE
    counts[_LEFT] = window_length(counts[_STEPS], plan.steps_per_draw * counts[_DRAWN], done, counts[_STOP])
    counts[_STRIDE] = math.ceil(counts[_LEFT] / _MOST_WINDOW_DRAWS)
    counts[_GAIN] = step_gain(counts[_AGE]) if plan.tunes_step else 0.0
    return True


def _keep(recorded: tuple[Array, Array, Array], count: int, history: _History, counts: Array, plan: _Plan) -> None:
    """Count a block of steps, and add some of them to the history."""
    positions, gradients, moves = recorded
    earlier, stride, row = int(counts[_STEPS]), int(counts[_STRIDE]), int(counts[_KEPT])
    for k in range(count):
        if (earlier + k) % stride == 0 and row < history.steps.size:
            for j in range(positions.shape[1]):
                history.points[row, j], history.gradients[row, j] = positions[k, j], gradients[k, j]
            history.potentials[row], history.steps[row] = moves[0, k], earlier + count
            row += 1
        if counts[_STOP] == 1 and plan.tunes_step:
            counts[_LATE_STEPS] += 1
            counts[_LATE_LOGS] += moves[5, k]
    counts[_KEPT], counts[_STEPS] = row, earlier + count
    counts[_DRAWN] += count / plan.steps_per_draw
    counts[_AGE] += count
    counts[_LEFT] -= count


def _forget(history: _History, counts: Array) -> None:
    """Drop the rows that were added during the earlier half of the steps."""
    (points, gradients, potentials, steps), kept, old = history, int(counts[_KEPT]), 0
    while old < kept - 1 and 2 * steps[old] <= counts[_STEPS]:
        old += 1
    for row in range(kept - old):
        for j in range(points.shape[1]):
            points[row, j], gradients[row, j] = points[row + old, j], gradients[row + old, j]
        potentials[row], steps[row] = potentials[row + old], steps[row + old]
    counts[_KEPT], counts[_SETTLED] = kept - old, max(counts[_SETTLED] - old, 0.0)


def _refit(history: _History, counts: Array, fit: tuple[Array, ...], step: float, plan: _Plan) -> float:
    """Overwrite the diagonal metric, carry the chain's state over to it, and return the step to go on with."""
    (x, g, centre, scales, work), kept = fit, int(counts[_KEPT])
    for row in range(int(counts[_SETTLED]), kept):
        for j in range(x.size):
            history.points[row, j] = centre[j] + history.points[row, j] * scales[j]
            history.gradients[row, j] /= scales[j]
    counts[_SETTLED] = kept
    fit_diagonal(history.points[:kept], history.gradients[:kept], scales, work)
    change = old_variance = new_variance = 0.0
    for j in range(x.size):
        mean, slope, scale = work[0, j], work[3, j], work[4, j]
        change = max(change, scale / scales[j], scales[j] / scale)
        old_variance += (slope * scales[j]) ** 2
        new_variance += (slope * scale) ** 2
        x[j], g[j] = (centre[j] + x[j] * scales[j] - mean) / scale, g[j] / scales[j] * scale
        centre[j], scales[j] = mean, scale
    if plan.tunes_step and math.log(change) > _LARGE_CHANGE:
        return restarted_step(step, plan.first_step, old_variance, new_variance)
    return step
