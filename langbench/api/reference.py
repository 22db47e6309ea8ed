"""The exact posterior of a user's data."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langbench.api.arguments import assumed
from langbench.engine.posterior import Posterior
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.tables.columns import coordinates
from langbench.tables.data import read_data
from langbench.tables.options import DataOptions
from langbench.truth.convexity import NOT_CONVEX
from langbench.truth.poincare import poincare
from langbench.truth.reference import exact


@dataclass(frozen=True)
class Reference:
    """Each array has one number for each coordinate, in the order of `names`."""

    names: list[str]
    n: int
    p: int
    mean: Array
    variance: Array
    error: Array
    """Of each coordinate's mean."""
    method: str
    poincare: float | None
    """The posterior's Poincaré constant; None where it is only bounded."""
    description: str = field(repr=False)
    """The rows and columns, the model and the prior that were used."""


def reference(
    data: Any,
    model: str | Model,
    prior: str | Prior = "flat",
    *,
    plugins: Iterable[str | Path] = (),
    **options: Any,
) -> Reference:
    """The posterior's mean and variance by a closed form, quadrature or importance sampling, with their error.

    `data` is a path, an array or a DataFrame. `options` are the data keys of a study file, such as `columns`.
    """
    registry = Registry.load(plugins)
    likelihood: Model = registry.one("model", model)
    belief: Prior = registry.one("prior", prior)
    dataset = read_data(data, DataOptions.of(**options), likelihood)
    likelihood = dataset.model
    likelihood.check_data(dataset.values, belief)
    posterior = Posterior(likelihood.exact, belief, dataset.values)
    truth = exact(posterior)
    if not truth.convex:
        warnings.warn(NOT_CONVEX, stacklevel=2)
    return Reference(
        names=coordinates(posterior.p, dataset.names),
        n=posterior.n,
        p=posterior.p,
        mean=truth.mean,
        variance=truth.variance,
        error=truth.error,
        method=truth.method,
        poincare=poincare(posterior),
        description=f"{dataset.describe()}\n{assumed(likelihood, belief)}",
    )
