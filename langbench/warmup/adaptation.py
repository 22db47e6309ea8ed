"""Adaptation: a transition's chain learns its metric and its step from its own draws."""

import math

import numpy as np

from langbench.chains.transitions import TransitionChain
from langbench.errors import InputError, OverBudget
from langbench.parts.base import Array
from langbench.parts.transition import Transition
from langbench.target.metric import Diagonal
from langbench.target.posterior import Posterior
from langbench.warmup.descent import descend
from langbench.warmup.metric_fit import MetricKind, fit_metric, fit_scales
from langbench.warmup.schedule import LEAST_WINDOW, Schedule, restarted_step
from langbench.warmup.window import Window
from langbench.warmup.windows import ENDED, WINDOW_ENDED, Draws, Windows

_DESCENT_SHARE, _MOST_DESCENT = 0.2, 300
"""The gradients for the way down from a wall. A few dozen are usual, even from a potential of 1e20."""
_LEAST_STEPS = 10
"""A warm-up of fewer steps has tuned nothing."""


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
    began, transition = chain.posterior.meter.spent, chain.untuned
    current, scales = transition, getattr(chain.metric, "scales", None)
    if kind and scales is None:
        current, scales = _begin(chain, min(_MOST_DESCENT, _DESCENT_SHARE * schedule.most))
    elif kind == "diagonal":  # Other chains may share the metric that this one has.
        chain.change(chain.transition, Diagonal(chain.positions()[0], np.asarray(scales)))
    windows, correlated = Windows(chain, schedule, began, kind == "diagonal"), kind not in (None, "diagonal")
    event = None
    while event != ENDED:
        rate = max(acceptance or 0.0, current.acceptance or current.target_acceptance)
        event = windows.advance(rate, current is not transition, correlated or _tunes_itself(current))
        if event == WINDOW_ENDED:
            if kind and correlated:
                scales = _refit(chain, kind, windows.recent(), np.asarray(scales))
            _tune(chain, current, windows)
        elif current is not transition:
            _tune(chain, current := transition, windows)
    if windows.steps < _LEAST_STEPS:
        raise OverBudget(
            f"a warm-up of {schedule.most:,.0f} gradients is too short to tune a sampler. "
            "Use a larger budget, or a larger `warmup`."
        )
    chain.step = windows.late_step or chain.step
    return windows.recent()


def first_scales(gradient: Array) -> Array:
    """A first metric, as nutpie's is: a steep coordinate is taken to be a narrow one."""
    return np.minimum(np.maximum(np.abs(gradient), 1.0), 1e20) ** -0.5


def _begin(chain: TransitionChain, descent: float) -> tuple[Transition, Array]:
    """Bring the chain off any wall, and give it its first metric, and its pilot if the step is to be tuned."""
    start, potential = chain.positions()[0], chain.state[2].item()
    if (lower := descend(chain.posterior, start, potential, chain.gradient, descent)) is not start:
        chain.move_to(lower)
    current, scales = chain.untuned, first_scales(chain.gradient)
    if current.step is None:
        current = current.pilot() or current
        chain.step = current.first_step(chain.p)
    chain.change(current, Diagonal(lower, scales))
    return current, scales


def _tunes_itself(transition: Transition) -> bool:
    return type(transition).tuned is not Transition.tuned


def _tune(chain: TransitionChain, transition: Transition, windows: Windows) -> None:
    """Give the chain this transition, with its parameters fitted to the recent draws."""
    metric = chain.metric
    if windows.steps >= LEAST_WINDOW and _tunes_itself(transition):
        draws = windows.recent()
        window = Window(metric.to_z(draws.points), metric.gradient_to_z(draws.gradients), chain.step, chain.transition)
        transition = transition.tuned(window)
    chain.change(transition, metric)


def _refit(chain: TransitionChain, kind: MetricKind, draws: Draws, scales: Array) -> Array:
    """Fit a metric with correlations to these draws, and return the scales of the diagonal one."""
    if (draws.points == draws.points[-1]).all():
        return scales
    scales = fit_scales(draws.points, draws.gradients, scales)
    metric = fit_metric(kind, draws.points, draws.gradients, scales)
    if chain.untuned.step is None:
        centred = draws.gradients - draws.gradients.sum(axis=0) / len(draws.gradients)
        old, new = (float(np.square(each.gradient_to_z(centred)).sum()) for each in (chain.metric, metric))
        chain.step = restarted_step(chain.step, chain.transition.first_step(chain.p), old, new)
    chain.change(chain.transition, metric)
    return scales
