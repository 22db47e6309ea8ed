"""The harness: runs a method once, and counts and times it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from langbench.chains.progress import Progress
from langbench.errors import Diverged, Unfit
from langbench.harness.run import Run, Start
from langbench.kernels import clock
from langbench.kernels.program import operations_in
from langbench.parts.base import Array, nested
from langbench.parts.blinding import blinded
from langbench.parts.estimator import Estimator, PlainAverage
from langbench.parts.method import Level, Method, Outcome
from langbench.parts.observable import Observable
from langbench.parts.potential import Potential
from langbench.parts.prior import Prior
from langbench.parts.scheme import Scheme
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior

_PLAIN = PlainAverage()


@dataclass(frozen=True)
class Measurement:
    """What one run gave and what it cost.

    Parameters
    ----------
    status : {"ok", "skipped", "diverged"}
        Only a run that is "ok" has the fields from `estimate` on.
    message : str or None
        Why there is no estimate.
    gradients : float
        The work in full gradients, with the warm-up and tuning.
    seconds, cpu_seconds : float
        The wall time and the CPU time, without compilation.
    compile_seconds : float
        The time spent on compilation.
    compiled : bool
        False if any part ran as ordinary Python, which makes its seconds incomparable.
    estimate : ndarray, optional
        The estimate of the target.
    total_variance : float, optional
        The plain variance along the chains, summed over coordinates.
    step : float, optional
        The step size of the coarsest chain.
    steps, burn_in_steps : int, optional
        The steps that the coarsest chain took in all, and how many of them were discarded.
    levels : tuple of Level
        The terms of a multilevel sum.
    plain_variance : ndarray, optional
        The plain variance of each coordinate along the chains.
    acceptance : float, optional
        The mean acceptance rate, for a method that accepts or rejects.
    divergences : int, optional
        The number of steps that reported a divergence.
    warmup_gradients : float, optional
        The gradients that were spent before sampling began.
    progress : dict, optional
        At each checkpoint, the `gradients` and `seconds` since the warm-up, and a row of running `estimates`.
    """

    status: str
    message: str | None
    gradients: float
    seconds: float
    cpu_seconds: float
    compile_seconds: float
    compiled: bool
    estimate: Array | None = None
    total_variance: float | None = None
    step: float | None = None
    steps: int | None = None
    burn_in_steps: int | None = None
    levels: tuple[Level, ...] = ()
    plain_variance: Array | None = None
    acceptance: float | None = None
    divergences: int | None = None
    warmup_gradients: float | None = None
    progress: dict[str, Array] | None = None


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
        if isinstance(part, Scheme) and not model.kernels().add_term and "minibatch" in operations_in(part.update):
            return (
                f"{part.name} needs the gradient of each observation; the {model.kind} {model} gives only their sum. "
                "Use a scheme on full gradients, such as euler."
            )
    return method.misfit(model, prior, estimator or _PLAIN)


def measure(
    method: Method,
    posterior: Posterior,
    *,
    budget: float,
    rng: np.random.Generator,
    estimator: Estimator | None = None,
    start: Start = "mode",
    target: str | Observable = "mean",
    progress: int = 0,
) -> Measurement:
    """Run a method once. Its warm-up and tuning are counted and timed too.

    Parameters
    ----------
    method : Method
        The method.
    posterior : Posterior
        The posterior.
    budget : float
        The most full gradients that it may spend; or their mean, if the method declares `expected_budget`.
    rng : numpy.random.Generator
        The source of random numbers.
    estimator : Estimator, optional
        By default the plain time average.
    start : {"mode", "zero"} or array_like
        Where chains begin.
    target : {"mean", "variance"} or Observable
        What is to be estimated.
    progress : int
        At how many checkpoints, spaced evenly in log cost, to note the running estimate. A method whose answer is not
        one average, such as a multilevel sum, has none.

    Returns
    -------
    Measurement
        The estimate and its cost. A run that is skipped or diverges says so in its `status`.

    Raises
    ------
    RuntimeError
        If the method overspends, or returns something other than an Outcome of the right length.
    """
    estimator, posterior = estimator or _PLAIN, posterior.metered(budget)
    status, message = "ok", misfit(method, estimator, posterior.model, posterior.prior)
    with np.errstate(all="ignore"), blinded(method):
        began = clock.now()
        try:
            if message:
                raise Unfit(message)
            run = Run(posterior, rng, estimator, start, target)
            if reason := unobservable(estimator, run.frame.observed):
                raise Unfit(reason)
            run.frame.tally.progress = Progress(progress, posterior.meter) if progress else None
            outcome = method.run(run)
            estimate = _read_estimate(method, outcome, run)
        except (Unfit, Diverged) as error:
            status, message = "skipped" if isinstance(error, Unfit) else "diverged", str(error)
        seconds, cpu_seconds, compile_seconds = (b - a for a, b in zip(began, clock.now(), strict=True))
    found = _result_fields(estimate, outcome, run) if status == "ok" else {}
    spent = posterior.meter.spent
    parts = list(nested(method))
    cap = math.inf if any(isinstance(part, Method) and part.expected_budget for part in parts) else budget
    if spent > cap * (1 + 1e-12):
        raise RuntimeError(f"{method} spent {spent:g} gradients of {budget:g}. Does its `cost` count every call?")
    if found and not np.isfinite(found["estimate"]).all():
        status, message, found = "diverged", f"the estimate of {method} is not finite", {}
    compiled = posterior.program.compiled and all(getattr(part, "compiled", True) for part in parts)
    return Measurement(status, message, min(spent, cap), seconds, cpu_seconds, compile_seconds, compiled, **found)


def unobservable(estimator: Estimator, observed: Observed) -> str | None:
    """Why the estimator cannot average this observable; None if it can."""
    if observed.identity or estimator.reads_observed or not estimator.needs_gradients:
        return None
    return f"{estimator} averages the coordinates, and the target is a function of them. Use a plain average."


def _read_estimate(method: Method, outcome: Outcome, run: Run) -> Array:
    """Check the outcome and copy its estimate. This is timed, since a lazy array does its work only when it is read."""
    observed = run.frame.observed
    if not isinstance(outcome, Outcome):
        raise RuntimeError(f"`run` of {method} returned {type(outcome).__name__}, not an Outcome. Is `return` missing?")
    if not (observed.identity or observed.used):
        raise Unfit(f"{method} averages the coordinates, and the target is a function of them. Use run.observe in it.")
    if run.target == "variance" and outcome.variance is None:
        raise Unfit(f'{method} estimates no variance. Use target = "mean".')
    estimate = np.array(outcome.variance if run.target == "variance" else outcome.mean, dtype=float)
    if estimate.shape != (observed.size,):
        raise ValueError(f"{method} returned an estimate of shape {estimate.shape} for {observed.size} coordinates")
    return estimate


def _result_fields(estimate: Array, outcome: Outcome, run: Run) -> dict[str, Any]:
    plain, tally = outcome.plain_variance, run.frame.tally
    if plain is None and outcome.total_variance is not None and outcome.variance is not None:
        plain = np.array(outcome.variance, dtype=float)
        plain = plain if math.isclose(plain.sum(), outcome.total_variance, rel_tol=1e-5, abs_tol=1e-8) else None
    trace = tally.progress and tally.progress.trace(outcome, run.target, tally.warmed_at)
    numbers = {"total_variance": float, "step": float, "steps": int, "burn_in_steps": int}
    return {
        "estimate": estimate,
        **{key: kind(value) for key, kind in numbers.items() if (value := getattr(outcome, key)) is not None},
        "levels": outcome.levels,
        "plain_variance": None if plain is None else np.array(plain, dtype=float),
        "acceptance": tally.acceptance,
        "divergences": tally.divergences,
        "warmup_gradients": tally.warmup_gradients,
        "progress": trace._asdict() if trace else None,
    }
