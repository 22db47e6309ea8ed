"""The exact posterior of a user's data, or of a density."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langbench.api.arguments import thread_count
from langbench.api.posterior import DEFAULT_PRIOR, Start, Values, load_posterior
from langbench.ensemble.values import require_a_value
from langbench.errors import Diverged, NoAnswer, NoReference
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.truth.poincare import poincare
from langbench.truth.reference import exact
from langbench.warmup.consistency import gradient_fault


@dataclass(frozen=True)
class Reference:
    """A posterior's true moments. Each array has one number for each of `names`.

    Parameters
    ----------
    names : list of str
        The names of the values.
    n, p : int
        The numbers of rows used and of coordinates.
    mean, variance : ndarray
        The posterior means and variances. A value that has none is NaN in every array, and a warning names it.
    error : ndarray
        The error of each mean.
    method : str
        How they were computed, such as "closed form" or "quadrature".
    poincare : float or None
        The posterior's Poincaré constant, or None where it is only bounded.
    description : str
        The rows and columns, the model and the prior that were used.
    variance_error : ndarray
        The error of each variance.
    """

    names: list[str]
    n: int
    p: int
    mean: Array
    variance: Array
    error: Array
    method: str
    poincare: float | None
    description: str = field(repr=False)
    variance_error: Any = None


def reference(
    data: Any = None,
    model: str | Model | None = None,
    prior: str | Prior = DEFAULT_PRIOR,
    *,
    plugins: Iterable[str | Path] = (),
    density: Any = None,
    progress: Callable[[str], None] | None = None,
    values: Values = None,
    start: Start = None,
    threads: int | None = None,
    **options: Any,
) -> Reference:
    """The posterior's means and variances, with their errors, from the most accurate source that applies.

    Parameters
    ----------
    data : path, array, DataFrame or dict
        A table for a model. A density takes a table, the fields of a JSON file, or nothing.
    model, prior : str or Part
        The likelihood and the prior, as expressions or as instances.
    plugins : iterable of path
        Plugin files to load.
    density : str or Density, optional
        In place of `model` and `prior`.
    progress : callable, optional
        During a long reference, it is given a line of text every few seconds; `print` will do.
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
    Reference
        The moments, and how they were computed.

    Raises
    ------
    NoAnswer
        If no source passes its own tests. The message names the cause.
    InputError
        For bad input.
    """
    threads = thread_count(threads)
    loaded = load_posterior(Registry.load(plugins), data, model, prior, density, options, values, start)
    posterior = loaded.posterior
    try:
        truth = require_a_value(exact(posterior, progress=progress, threads=threads))
    except (NoReference, Diverged) as error:
        raise NoAnswer(f"there is no reference for {posterior}, because {error}.{loaded.advice}") from None
    for doubt in truth.doubts:
        warnings.warn(f"{doubt}.", stacklevel=2)
    return Reference(
        names=loaded.names,
        n=loaded.rows,
        p=posterior.p,
        mean=truth.mean,
        variance=truth.variance,
        error=truth.error,
        method=truth.method,
        poincare=None if gradient_fault(posterior) else poincare(posterior.with_values(None)),
        description="\n".join(loaded.lines),
        variance_error=truth.variance_error,
    )
