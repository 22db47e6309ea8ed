"""The one way in which a method is called: it must fit, see no reference, keep to its budget and give an answer."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from langbench.errors import Diverged, Unfit
from langbench.kernels import clock
from langbench.parts.base import Array, nested
from langbench.parts.blinding import blinded
from langbench.parts.estimator import Estimator, PlainAverage
from langbench.parts.handles import Run
from langbench.parts.method import Method, Outcome
from langbench.parts.potential import Potential
from langbench.parts.prior import Prior
from langbench.parts.scheme import Scheme
from langbench.target.observed import Observed
from langbench.warmup.step import takes_minibatches

PLAIN = PlainAverage()


def misfit(method: Method, estimator: Estimator | None, model: Potential, prior: Prior) -> str | None:
    """Say, before any work is done, why these parts cannot run together.

    Parameters
    ----------
    method : Method
        The method.
    estimator : Estimator or None
        None stands for the plain time average.
    model : Potential
        The model or the density.
    prior : Prior
        The prior.

    Returns
    -------
    str or None
        The reason, or None if they can.
    """
    for part in nested(method):
        if isinstance(part, Scheme) and not model.kernels().add_term and takes_minibatches(part):
            return (
                f"{part.name} needs the gradient of each observation; the {model.kind} {model} gives only their sum. "
                "Use a scheme on full gradients, such as euler."
            )
    return method.misfit(model, prior, estimator or PLAIN)


def unobservable(estimator: Estimator, observed: Observed) -> str | None:
    """Why the estimator cannot average this observable; None if it can."""
    if observed.identity or estimator.reads_observed or not estimator.needs_gradients:
        return None
    return f"{estimator} averages the coordinates, and the target is a function of them. Use a plain average."


def most_gradients(method: Method, budget: float) -> float:
    """The budget, unless that is only the mean of the method's cost."""
    return math.inf if any(isinstance(part, Method) and part.expected_budget for part in nested(method)) else budget


def call(run: Run, method: Method) -> Outcome:
    with clock.Paused():
        reason = misfit(method, run.estimator, run.setup.exact.model, run.setup.exact.prior)
    if reason := reason or unobservable(run.estimator, run.setup.observed):
        raise Unfit(reason)
    meter, run.tally.observed = run.posterior.meter, False
    with np.errstate(all="ignore"), blinded(method), meter.running():
        outcome = _checked(run, method, method.run(run))
    if meter.spent > most_gradients(method, meter.budget) * (1 + 1e-12):
        raise RuntimeError(
            f"{method} spent {meter.spent:g} gradients of {meter.budget:g}. Does its `cost` count every call?"
        )
    if _is_lost(getattr(outcome, run.target), run):
        raise Diverged(f"the estimate of {method} is not finite")
    return outcome


def _checked(run: Run, method: Method, outcome: Outcome) -> Outcome:
    """The outcome with its estimate copied. This is timed, since a lazy array does its work only when it is read."""
    observed = run.setup.observed
    if not isinstance(outcome, Outcome):
        raise RuntimeError(f"`run` of {method} returned {type(outcome).__name__}, not an Outcome. Is `return` missing?")
    if not (observed.identity or run.tally.observed):
        raise Unfit(f"{method} averages the coordinates, and the target is a function of them. Use run.observe in it.")
    if outcome.observable and outcome.observable.evaluate is not observed.observable.evaluate:
        raise Unfit(f"{method} averages another function than the target, in a Run of its own. Use run.on in it.")
    if run.target == "variance" and outcome.variance is None:
        raise Unfit(f'{method} estimates no variance. Use target = "mean".')
    estimate = np.array(getattr(outcome, run.target), dtype=float)
    if estimate.shape != (observed.size,):
        raise ValueError(f"{method} returned an estimate of shape {estimate.shape} for {observed.size} coordinates")
    extras = {**run.tally.extras(), **outcome.extras}
    for name, number in extras.items():
        if not (isinstance(name, str) and isinstance(number, Real | np.bool_)):
            raise ValueError(f"the extras of {method} must be numbers with names, and {name!r} is not one")
    changes: dict[str, Any] = {run.target: estimate, "extras": {name: float(extras[name]) for name in extras}}
    return replace(outcome, **changes)


def _is_lost(estimate: Array, run: Run) -> bool:
    """A density may leave some of its named values NaN, wherever the chain is. That is not the method's fault.

    Nor is any value's overflow, where the chain rejects steps and so stays where the density is.
    """
    if (finite := np.isfinite(estimate)).all() or (run.posterior.has_values and run.tally.acceptance):
        return False
    return not (finite.any() and (finite | np.isnan(run.setup.observed(run.posterior.guess))).all())
