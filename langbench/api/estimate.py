"""The posterior mean of a user's data, with an interval."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from langbench.answers.allowance import Allowance, OutOfTime, WatchedRun
from langbench.answers.choice import exact_recipe, named_parts, rescaled
from langbench.answers.influence import prior_warning
from langbench.answers.pursuit import Pursuit
from langbench.answers.rounds import BATCHES
from langbench.answers.survey import survey
from langbench.api.arguments import assumed, positive, whole_seed
from langbench.engine.measure import misfit
from langbench.engine.posterior import Posterior
from langbench.errors import Diverged, InputError, OverBudget, Unfit
from langbench.parts.base import Array
from langbench.parts.estimator import Estimator, PlainAverage
from langbench.parts.method import Method
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.tables.columns import coordinates
from langbench.tables.data import read_data
from langbench.tables.options import DataOptions
from langbench.truth.convexity import NOT_CONVEX, bends_down


@dataclass(frozen=True)
class Estimate:
    """Each array has one number for each coordinate, in the order of `names`."""

    names: list[str]
    n: int
    p: int
    mean: Array
    low: Array
    high: Array
    """The ends of a 95% interval for the posterior mean: the error of computing it, bias included."""
    sd: Array
    """Of the posterior."""
    method: str
    gradients: float
    seconds: float
    """Leaving out compilation and reading the data."""


class NoAnswer(RuntimeError):
    """The tolerance was not reached, or the chain diverged. `best` is the last sound Estimate, if there was one."""

    def __init__(self, message: str, best: Estimate | None = None) -> None:
        super().__init__(message)
        self.best = best


def estimate(
    data: Any,
    model: str | Model,
    prior: str | Prior = "flat",
    *,
    scheme: str | Method | None = None,
    estimator: str | Estimator | None = None,
    tolerance: float | None = None,
    budget: float | None = None,
    max_seconds: float = 600.0,
    seed: int = 0,
    plugins: Iterable[str | Path] = (),
    progress: Callable[[str], None] | None = None,
    **options: Any,
) -> Estimate:
    """The posterior mean, to an RMSE of `tolerance` (0.01) posterior sds in each coordinate or for `budget` gradients.

    `data` is a path, an array or a DataFrame. `options` are the data keys of a study file, such as `columns`.
    `progress`, such as `print`, is given lines of text. Raises NoAnswer, or InputError for bad input.
    """
    if tolerance is not None and budget is not None:
        raise InputError("give a tolerance or a budget, not both")
    tolerance = positive("the tolerance", 0.01 if tolerance is None else tolerance, 1e6)
    total = math.inf if budget is None else positive("the budget", budget, 1e15)
    max_seconds = positive("the limit on seconds", max_seconds)
    rng, say = np.random.default_rng(whole_seed(seed)), progress or (lambda _: None)
    registry = Registry.load(plugins)
    likelihood: Model = registry.one("model", model)
    belief: Prior = registry.one("prior", prior)
    named = named_parts(registry, scheme, estimator)
    dataset = read_data(data, DataOptions.of(**options), likelihood)
    likelihood = dataset.model
    say(dataset.describe())
    say(assumed(likelihood, belief))
    likelihood.check_data(dataset.values, belief)
    with np.errstate(all="ignore"):
        posterior = Posterior(likelihood, belief, dataset.values)
        allowance = Allowance(posterior, max_seconds, say)
        allowance.grant(total)
        try:
            run = WatchedRun(posterior, rng, PlainAverage(), batches=BATCHES)
            rounds = survey(run, allowance, partial(exact_recipe, registry), total / 8)
            recipe = replace(rounds.exact, **named)
            if reason := misfit(recipe.method, recipe.estimator, likelihood, belief):
                raise InputError(reason)
            pursuit = Pursuit(rounds, rescaled(registry, recipe, run.geometry))
            say(f"method: {pursuit.recipe}" + ", since the posterior's scales differ" * (pursuit.recipe != recipe))
            shortfall = pursuit.reach(tolerance) if budget is None else pursuit.spend(total)
        except OutOfTime:
            raise NoAnswer(f"{max_seconds:g} s did not pay for a first look at the posterior") from None
        except Diverged as error:
            raise NoAnswer(f"diverged: {error}") from None
        except Unfit as error:
            small = f"a budget of {total:g} gradients is too small to give an interval. Use a larger one."
            raise InputError(small if budget and isinstance(error, OverBudget) else str(error)) from None
    if not (best := pursuit.best):
        raise NoAnswer(f"{shortfall}.")
    names = coordinates(posterior.p, dataset.names)
    cost = min(allowance.spent, total), allowance.seconds
    answer = Estimate(
        names, posterior.n, posterior.p, best.mean, *best.interval(), rounds.sd, str(pursuit.recipe), *cost
    )
    if bends_down(posterior, run.mode, run.geometry):
        warnings.warn(NOT_CONVEX, stacklevel=2)
    if shortfall:
        raise NoAnswer(f"{shortfall}. The error came down to {pursuit.worst(best.rmse()):.2g} sd.", answer)
    if warning := prior_warning(belief, names, answer.mean, answer.sd, run.geometry.covariance):
        warnings.warn(warning, stacklevel=2)
    return answer
