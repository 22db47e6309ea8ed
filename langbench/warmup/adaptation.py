"""Adaptation: a transition's chain learns its metric and its step from its own draws."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from langbench.chains.transitions import StepTuning, TransitionChain
from langbench.errors import InputError, OverBudget
from langbench.parts.base import Array
from langbench.parts.transition import Transition, Window
from langbench.target.metric import Diagonal, Metric
from langbench.target.posterior import Posterior
from langbench.warmup.descent import descend
from langbench.warmup.metric_fit import MetricKind, fit_metric, fit_scales

_MOST_SHARE, _LEAST_SHARE = 0.25, 0.02
"""Of the budget. A short run must keep most of its gradients, and a long one can afford to be tuned better."""
_USUAL_DRAWS = 600
_DESCENT_SHARE, _MOST_DESCENT = 0.2, 300
"""The gradients for the way down from a wall. A few dozen are usual, even from a potential of 1e20."""
_METRIC_SHARE = 0.85
"""The share of the warm-up after which only the step is tuned."""
_WINDOW_GROWTH = 1 / 3
"""Each window is this share of all the steps before it."""
_MOST_WINDOW_DRAWS = 128
"""The most draws kept from one window."""
_LEAST_WINDOW = 3
"""The fewest steps from which a spread can be told."""
_LEAST_STEPS = 10
"""A warm-up of fewer steps has tuned nothing."""
_LEAST_STEPS_PAID = 30
"""No step may take more than this fraction of the warm-up's gradients, or the early long ones would take them all."""
_LEAST_CAP = 8.0
"""But any step may take so many gradients."""
_LARGE_CHANGE = 0.6
"""A change of a log scale by this much makes the tuned step out of date."""
_LEAST_RESTART = 0.3
"""After such a change the step is not cut below this share of the first step: too short is the costlier mistake."""
_PILOT_STEP_AGE = 100
"""A step that comes from a pilot is trusted as if it had been tuned over this many steps."""
_DEFAULT_BUDGET = 2e5
"""A run with no budget warms up as one with this budget does."""


@dataclass(frozen=True)
class Schedule:
    """How long a warm-up lasts: `most` gradients, or less once it has both `steps` steps and `least` gradients."""

    most: float
    least: float = math.inf
    steps: float = math.inf

    @classmethod
    def within(cls, budget: float, warmup: float | None = None) -> Schedule:
        """The warm-up that the user asked for, or else the one that suits a run of this budget."""
        if warmup is None:
            budget = budget if budget < math.inf else _DEFAULT_BUDGET
            return cls(_MOST_SHARE * budget, _LEAST_SHARE * budget, _USUAL_DRAWS)
        if warmup >= budget:
            raise OverBudget(f"a warm-up of {warmup:g} gradients leaves nothing of the budget. Lower `warmup`.")
        return cls(warmup)

    def scaled(self, share: float) -> Schedule:
        return Schedule(share * self.most, share * self.least, share * self.steps)

    def progress(self, gradients: float, steps: float) -> float:
        return max(gradients / self.most, min(gradients / self.least, steps / self.steps))


@dataclass(frozen=True)
class Draws:
    """The later draws of a warm-up, one to a row, in the density's coordinates."""

    points: Array
    gradients: Array
    potential: float
    """Their mean potential."""


def first_point(posterior: Posterior, rng: np.random.Generator, offset: Array | None = None) -> Array:
    """The guess plus an offset, by default standard normal, which is changed until the density is finite there."""
    for attempt in range(60):
        if attempt == 0 and offset is not None:
            point = posterior.guess + offset
        elif attempt < 10 and offset is not None:
            point = posterior.guess + offset * 0.4**attempt
        else:
            # Attempts cycle through points ever nearer to the guess, on one side of it, and far from it.
            normal = rng.standard_normal(posterior.p)
            point = posterior.guess + [normal * 0.7**attempt, abs(normal), normal * 1.1**attempt][attempt % 3]
        potential, gradient = posterior.potential_and_gradient(point)
        if math.isfinite(potential) and np.abs(gradient).max() < 1e100:
            return point
    raise InputError(
        f"the {posterior.model.kind} {posterior.model} has no finite potential and gradient at any point that was "
        "tried. Check its formula and its data, or define `guess` as a point where it is finite."
    )


def adapt(
    chain: TransitionChain, schedule: Schedule, kind: MetricKind | None, acceptance: float | None = None
) -> Draws:
    """Run the warm-up, and leave the chain tuned. With no `kind`, the chain keeps the metric that it has.

    The metric is learnt again after each window, from the later half of the draws so far. The transition's pilot, if
    it has one, makes those draws.
    """
    meter, transition = chain.posterior.meter, chain.untuned
    began, first, history = meter.spent, chain.steps, _History()
    current, scales = transition, getattr(chain.metric, "scales", None)
    if kind and scales is None:
        current, scales = _begin(chain, min(_MOST_DESCENT, _DESCENT_SHARE * schedule.most))
    late_steps: list[tuple[float, int]] = []
    drawn, age, window = 0.0, 0, None
    while (progress := schedule.progress(meter.spent - began, drawn)) < 1 and chain.can_step():
        late = progress >= _METRIC_SHARE
        if late and current is not transition:
            current, age = transition, _PILOT_STEP_AGE
            chain.change(transition.tuned(window) if window else transition, chain.metric)
        stop = 1.0 if late else _METRIC_SHARE
        count = window_length(chain.steps - first, current.steps_per_draw * drawn, progress, stop)
        tuning = StepTuning(
            max(acceptance or 0.0, current.acceptance or current.target_acceptance),
            step_gain(age) if transition.step is None else 0.0,
            max(_LEAST_CAP, schedule.most / _LEAST_STEPS_PAID),
        )
        for taken in chain.advance(began + schedule.most * stop + 1e-6, count, tuning):
            history.add(chain.metric, taken.positions[:-1], taken.gradients, taken.potentials, count)
            drawn += taken.times.size / current.steps_per_draw
            age += taken.times.size
            if late:
                late_steps.append((float(taken.log_steps.sum()), taken.log_steps.size))
        if not late and history.steps >= _LEAST_WINDOW:
            window, scales = _refit(chain, current, history.recent(), kind, scales)
    if current is not transition:
        chain.change(transition.tuned(window) if window else transition, chain.metric)
    if chain.steps - first < _LEAST_STEPS:
        raise OverBudget(
            f"a warm-up of {schedule.most:,.0f} gradients is too short to tune a sampler. "
            "Use a larger budget, or a larger `warmup`."
        )
    if transition.step is None and late_steps:
        total, count = np.sum(late_steps, axis=0)
        chain.step = math.exp(total / count)
    return history.recent()


def window_length(steps: int, paced_steps: float, progress: float, stop: float) -> int:
    """The steps of the next window. Past halfway it ends at the share `stop`, if the pace stays as it has been."""
    count = max(_LEAST_WINDOW, math.ceil(_WINDOW_GROWTH * steps))
    return min(count, math.ceil(paced_steps * (stop / progress - 1))) if progress > 0.5 else count


def step_gain(age: int) -> float:
    """Robbins and Monro's gain after so many steps. A power between 1/2 and 1 converges, and a low one tracks best."""
    return 2 / (1 + age / 4) ** 0.6


def first_scales(gradient: Array) -> Array:
    """A first metric, as nutpie's is: a steep coordinate is taken to be a narrow one."""
    return np.clip(np.abs(gradient), 1.0, 1e20) ** -0.5


def _begin(chain: TransitionChain, descent: float) -> tuple[Transition, Array]:
    """Bring the chain off any wall, and give it its first metric, and its pilot if the step is to be tuned."""
    start, potential = chain.positions()[0], chain.state[2].item()
    if (lower := descend(chain.posterior, start, potential, chain.gradient, descent)) is not start:
        chain.move_to(lower)
    current, scales = chain.untuned, first_scales(chain.gradient)
    if current.step is None:
        current = current.pilot() or current
        chain.step = current.first_step(chain.p)
    chain.change(current, Diagonal(chain.positions()[0], scales))
    return current, scales


def _refit(
    chain: TransitionChain, current: Transition, draws: Draws, kind: MetricKind | None, scales: Array | None
) -> tuple[Window, Array | None]:
    """Fit the metric and the transition's other parameters to these draws."""
    metric = chain.metric
    if kind and scales is not None and (draws.points != draws.points[-1]).any():
        old, scales = scales, fit_scales(draws.points, draws.gradients, scales)
        metric = fit_metric(kind, draws.points, draws.gradients, scales)
        if chain.untuned.step is None and (kind != "diagonal" or np.abs(np.log(scales / old)).max() > _LARGE_CHANGE):
            least = min(chain.step, _LEAST_RESTART * current.first_step(chain.p))
            chain.step = max(least, chain.step * _step_ratio(draws.gradients, chain.metric, metric))
    window = Window(metric.to_z(draws.points), metric.gradient_to_z(draws.gradients), chain.step, chain.transition)
    chain.change(current.tuned(window), metric)
    return window, scales


def _step_ratio(gradients: Array, old: Metric, new: Metric) -> float:
    """By how much a large change of metric lets the step grow, judged by how much smaller the gradients become."""
    centred = gradients - gradients.sum(axis=0) / len(gradients)
    ratio = float(np.linalg.norm(old.gradient_to_z(centred)) / np.linalg.norm(new.gradient_to_z(centred)))
    return ratio if 0 < ratio < math.inf and not 0.5 < ratio < 2 else 1.0


class _History:
    """The draws of the later half of the steps, thinned so that memory does not grow with the warm-up."""

    def __init__(self) -> None:
        self.steps = 0
        self._blocks: list[tuple[int, Array, Array, Array]] = []

    def add(self, metric: Metric, draws: Array, gradients: Array, potentials: Array, window: int) -> None:
        stride = math.ceil(window / _MOST_WINDOW_DRAWS)
        kept = slice(-self.steps % stride, None, stride)
        self.steps += len(draws)
        points, slopes = np.array(metric.to_x(draws[kept])), np.array(metric.gradient_to_x(gradients[kept]))
        self._blocks.append((self.steps, points, slopes, potentials[kept].copy()))
        self._blocks = [block for block in self._blocks if 2 * block[0] > self.steps]

    def recent(self) -> Draws:
        points, gradients, potentials = (np.concatenate([block[k] for block in self._blocks]) for k in (1, 2, 3))
        return Draws(points, gradients, float(potentials.sum()) / potentials.size)
