"""The harness: runs a method once, and counts and times it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from langbench.engine import clock
from langbench.engine.posterior import Posterior
from langbench.engine.program import operations_in
from langbench.engine.run import Run, Start
from langbench.errors import Diverged, Unfit
from langbench.parts.base import Array, nested
from langbench.parts.estimator import Estimator, PlainAverage
from langbench.parts.method import Level, Method, Outcome
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.parts.scheme import Scheme

_PLAIN = PlainAverage()


@dataclass(frozen=True)
class Measurement:
    """What one run gave and what it cost. Unless `status` is "ok", `message` says why there is no estimate."""

    status: str
    message: str | None
    gradients: float
    seconds: float
    cpu_seconds: float
    compile_seconds: float
    compiled: bool
    """False if any part ran as ordinary Python, which makes its seconds incomparable."""
    estimate: Array | None = None
    total_variance: float | None = None
    step: float | None = None
    steps: int | None = None
    burn_in_steps: int | None = None
    levels: tuple[Level, ...] = ()


def misfit(method: Method, estimator: Estimator | None, model: Model, prior: Prior) -> str | None:
    """Why these parts cannot run together, found before any work; None if they can."""
    for part in nested(method):
        if isinstance(part, Scheme) and not model.kernels().add_term and "minibatch" in operations_in(part.update):
            return (
                f"{part.name} needs the gradient of each observation; the model {model} gives only their sum. "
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
    target: str = "mean",
) -> Measurement:
    """Run a method within a budget of full gradients. Its mode search and tuning are counted and timed too."""
    posterior = posterior.metered(budget)
    status, message, outcome = "ok", misfit(method, estimator, posterior.model, posterior.prior), None
    with np.errstate(all="ignore"):
        began = clock.now()
        try:
            if message:
                raise Unfit(message)
            outcome = method.run(Run(posterior, rng, estimator or _PLAIN, start, target))
            if target == "variance" and outcome.variance is None:
                raise Unfit(f'{method} estimates no variance. Use target = "mean".')
        except (Unfit, Diverged) as error:
            status, message = "skipped" if isinstance(error, Unfit) else "diverged", str(error)
        seconds, cpu_seconds, compile_seconds = (b - a for a, b in zip(began, clock.now(), strict=True))
    spent = posterior.meter.spent
    if spent > budget * (1 + 1e-12):
        raise RuntimeError(f"{method} spent {spent:g} gradients of {budget:g}. Does its `cost` count every call?")
    found = _findings(method, outcome, target, posterior.p) if outcome and status == "ok" else {}
    if found and not np.isfinite(found["estimate"]).all():
        status, message, found = "diverged", f"the estimate of {method} is not finite", {}
    compiled = posterior.program.compiled and all(getattr(part, "compiled", True) for part in nested(method))
    return Measurement(status, message, min(spent, budget), seconds, cpu_seconds, compile_seconds, compiled, **found)


def _findings(method: Method, outcome: Outcome, target: str, p: int) -> dict[str, Any]:
    estimate = np.array(outcome.variance if target == "variance" else outcome.mean, dtype=float)
    if estimate.shape != (p,):
        raise ValueError(f"{method} returned an estimate of shape {estimate.shape} for {p} coordinates")
    kept = ("total_variance", "step", "steps", "burn_in_steps", "levels")
    return {"estimate": estimate} | {key: getattr(outcome, key) for key in kept}
