"""The posterior mean of a user's data, with an interval."""

import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from langbench.answers.estimate.budget import Budget, OutOfTime
from langbench.answers.estimate.choice import named_parts
from langbench.answers.estimate.copies import is_bias_free
from langbench.answers.estimate.solve import Solver
from langbench.api.arguments import positive, thread_count, whole_seed
from langbench.api.posterior import DEFAULT_PRIOR, Start, Values, load_posterior
from langbench.cluster.connection import Cluster
from langbench.cluster.copies import Copies
from langbench.errors import Diverged, InputError, NoAnswer, NoReference, OverBudget, Unfit
from langbench.parts.base import Array
from langbench.parts.estimator import Estimator
from langbench.parts.method import Method
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.registry.files import plugin_paths


@dataclass(frozen=True)
class Estimate:
    """A posterior mean with its interval. Each array has one number for each of `names`.

    Parameters
    ----------
    names : list of str
        The names of the values.
    n, p : int
        The numbers of rows used and of coordinates.
    mean : ndarray
        The estimated posterior means. A value that has none is NaN in every array, and a warning names it.
    low, high : ndarray
        The ends of a 95% interval for the error of computing each mean, with any bias.
    sd : ndarray
        The posterior standard deviations.
    method : str
        The expression of the method that was used.
    gradients : float
        The work, in full gradients.
    seconds : float
        The time, without compilation and reading the data.
    """

    names: list[str]
    n: int
    p: int
    mean: Array
    low: Array
    high: Array
    sd: Array
    method: str
    gradients: float
    seconds: float


def estimate(
    data: Any = None,
    model: str | Model | None = None,
    prior: str | Prior = DEFAULT_PRIOR,
    *,
    scheme: str | Method | None = None,
    estimator: str | Estimator | None = None,
    tolerance: float | None = None,
    budget: float | None = None,
    max_seconds: float = 600.0,
    seed: int = 0,
    plugins: Iterable[str | Path] = (),
    progress: Callable[[str], None] | None = None,
    density: Any = None,
    workers: int | None = None,
    scheduler: str | None = None,
    values: Values = None,
    start: Start = None,
    threads: int | None = None,
    **options: Any,
) -> Estimate:
    """The posterior mean of each named value, with an interval for the error of computing it.

    Parameters
    ----------
    data : path, array, DataFrame or dict
        A table for a model. A density takes a table, the fields of a JSON file, or nothing.
    model, prior : str or part
    scheme, estimator : str or part, optional
        By default, the best exact method for the posterior.
    tolerance : float, optional
        The RMSE to reach in every value, in posterior sds. The default is 0.01.
    budget : float, optional
        Spend this many gradients instead. An unbiased scheme spends them on average.
    max_seconds : float
        Give up after this long, leaving out compilation.
    seed : int
    plugins : paths of plugin files
    progress : callable, optional
        It is given lines of text; `print` will do.
    density : str or Density, optional
        In place of `model` and `prior`.
    workers : int, optional
        Run copies of an unbiased scheme on so many local Dask workers. By default they run in this process.
    scheduler : str, optional
        Run them on the workers of the Dask scheduler at this address.
    values : str or list of str, optional
        Report and test only these. `theta` stands for all its entries.
    start : path, list or dict, optional
        Coordinates, or parameters as in Stan's inits, or a JSON file of either. No other mode is then sought.
    threads : int, optional
        The most chains that run at once, by default one for each core. The answer does not depend on it.
    **options
        The data keys of a study file, such as `columns`.

    Returns
    -------
    Estimate

    Raises
    ------
    NoAnswer
        If the tolerance is not reached, a chain diverges, or chains fail their tests.
    InputError
        For bad input.
    Stopped
        If the scheduler cannot be reached, or is lost.
    """
    if tolerance is not None and budget is not None:
        raise InputError("give a tolerance or a budget, not both")
    tolerance = positive("the tolerance", 0.01 if tolerance is None else tolerance, 1e6)
    total = math.inf if budget is None else positive("the budget", budget, 1e15)
    max_seconds = positive("the limit on seconds", max_seconds)
    rng, say = np.random.default_rng(whole_seed(seed)), progress or (lambda _: None)
    files = [file.resolve() for file in plugin_paths(plugins)]
    registry, threads = Registry.load(files), thread_count(threads)
    named = named_parts(registry, scheme, estimator)
    bias_free = "method" in named and is_bias_free(named["method"])
    cluster = Cluster(0 if workers is None and scheduler is None else workers, scheduler=scheduler)
    if cluster.workers != 0 and not bias_free:
        raise InputError(
            "workers run independent copies of a scheme, whose mean keeps any bias that they share. "
            f'Add --scheme "{registry.default("unbiased scheme")}", or leave the workers out.'
        )
    with np.errstate(all="ignore"):
        loaded = load_posterior(registry, data, model, prior, density, options, values, start)
        posterior, names = loaded.posterior, loaded.names
        for line in loaded.lines:
            say(line)
        limits = Budget(posterior, max_seconds, say, total)
        posterior = limits.posterior
        try:
            with closing(Copies(posterior.with_values(None), registry, files, cluster)) as copies:
                found = Solver(
                    registry, posterior, loaded.all_names, named, rng, limits, tolerance, total, copies, threads
                ).solve()
        except OutOfTime:
            raise NoAnswer(f"{max_seconds:g} s did not pay for a first look at the posterior") from None
        except Diverged as error:
            raise NoAnswer(f"diverged: {error}") from None
        except NoReference as error:
            raise NoAnswer(f"there is no answer, because {error}.{loaded.advice}") from None
        except Unfit as error:
            small = f"a budget of {total:g} gradients is too small to give an interval. Use a larger one."
            raise InputError(small if budget and isinstance(error, OverBudget) else str(error)) from None
    if not (best := found.best):
        raise NoAnswer(f"{found.shortfall}.")
    cost = total if math.isclose(limits.spent, total) else limits.spent, limits.seconds
    answer = Estimate(names, loaded.rows, posterior.p, best.mean, best.low, best.high, best.sd, found.method, *cost)
    if found.shortfall:
        worst = max((rmse / sd for rmse, sd in zip(best.rmse, best.sd, strict=True) if sd > 0), default=0.0)
        raise NoAnswer(f"{found.shortfall}. The error came down to {worst:.2g} sd.", answer)
    for doubt in found.doubts:
        warnings.warn(f"{doubt.removesuffix('.')}.", stacklevel=2)
    return answer
