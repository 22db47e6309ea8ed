"""The harness: runs a method once, and counts and times it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from langbench.chains.progress import Progress
from langbench.chains.tally import Tally
from langbench.errors import Diverged, Unfit
from langbench.harness.calling import PLAIN, most_gradients
from langbench.harness.run import Run, Start
from langbench.kernels import clock
from langbench.parts.base import Array, nested
from langbench.parts.estimator import Estimator
from langbench.parts.method import Level, Method, Outcome, Sample
from langbench.parts.observable import Observable
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior

_MOST_THROUGH_PYTHON = 0.5
"""The share of a run's evaluations past which its seconds are Python's, and no longer the algorithm's."""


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
        False if any part ran as ordinary Python, or if over half of the evaluations were made through Python. Its
        seconds are then incomparable.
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
    extras : mapping of str to float
        The method's own numbers by name.
    draws : Sample, optional
        Where draws were asked for, and the method gives any.
    gives_draws : bool
        Whether it gives any, asked for or not.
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
    extras: Mapping[str, float] = field(default_factory=dict)
    draws: Sample | None = None
    gives_draws: bool = False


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
    draws: int = 0,
    law: bool = False,
) -> Measurement:
    """Run a method once. Its warm-up and tuning are counted and timed too.

    Inside another run, its work is that run's too.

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
    draws : int
        Keep at most so many draws. That is done off the clock.
    law : bool
        Tune unadjusted steps for the variance of the named values, as suits draws, and not for the target.

    Returns
    -------
    Measurement
        The estimate and its cost. A run that is skipped or diverges says so in its `status`.

    Raises
    ------
    RuntimeError
        If the method overspends, or returns something other than an Outcome of the right length.
    """
    _import_libraries()
    posterior, status, message = posterior.metered(budget), "ok", None
    meter, began = posterior.meter, clock.now()
    try:
        run = Run(posterior, rng, estimator or PLAIN, start, target)
        tally = Tally(meter, Progress(progress, meter) if progress else None, draws)
        run = run.derived(replace(run.setup, tunes_for=Observed(posterior, "variance")) if law else None, tally=tally)
        outcome = run.call(method)
    except (Unfit, Diverged) as error:
        status, message = "skipped" if isinstance(error, Unfit) else "diverged", str(error)
    finally:
        meter.release()
    seconds, cpu_seconds, compile_seconds = (b - a for a, b in zip(began, clock.now(), strict=True))
    found = _result_fields(outcome, run) if status == "ok" else {}
    declared = posterior.program.compiled and all(getattr(part, "compiled", True) for part in nested(method))
    compiled = declared and meter.through_python <= _MOST_THROUGH_PYTHON * meter.spent
    gradients = min(meter.spent, most_gradients(method, budget))
    return Measurement(status, message, gradients, seconds, cpu_seconds, compile_seconds, compiled, **found)


@cache
def _import_libraries() -> None:
    """Parts import these where they use them, so that commands start quickly. No run is timed for that."""
    with clock.Paused(compiling=True):
        import scipy.linalg
        import scipy.special  # noqa: F401


def _result_fields(outcome: Outcome, run: Run) -> dict[str, Any]:
    plain, tally = outcome.plain_variance, run.tally
    if plain is None and outcome.total_variance is not None and outcome.variance is not None:
        plain = np.array(outcome.variance, dtype=float)
        plain = plain if math.isclose(plain.sum(), outcome.total_variance, rel_tol=1e-5, abs_tol=1e-8) else None
    trace = tally.progress and tally.progress.trace(outcome, run.target, tally.warmed_at)
    numbers = {"total_variance": float, "step": float, "steps": int, "burn_in_steps": int}
    return {
        "estimate": getattr(outcome, run.target),
        **{key: kind(value) for key, kind in numbers.items() if (value := getattr(outcome, key)) is not None},
        "levels": outcome.levels,
        "plain_variance": None if plain is None else np.array(plain, dtype=float),
        "acceptance": tally.acceptance,
        "divergences": tally.divergences,
        "warmup_gradients": tally.warmup_gradients,
        "progress": trace._asdict() if trace else None,
        "extras": outcome.extras,
        "draws": outcome.draws if tally.most_draws else None,
        "gives_draws": outcome.draws is not None,
    }
