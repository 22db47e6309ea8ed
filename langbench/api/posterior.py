"""What a command works on: a model with a prior and a table, or a density with whatever data it takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langbench.data.columns import coordinates
from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.harness.validation import bind_density
from langbench.parts.density import Density
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.studies.densities import density_data
from langbench.target.posterior import Posterior

DEFAULT_PRIOR = "flat"


@dataclass(frozen=True)
class LoadedPosterior:
    posterior: Posterior
    names: list[str]
    """The names of the values that are reported."""
    rows: int
    lines: list[str]
    """What was read and what was assumed, for the user."""


def load_posterior(
    registry: Registry,
    data: Any,
    model: str | Model | None,
    prior: str | Prior,
    density: Any,
    options: Mapping[str, Any],
) -> LoadedPosterior:
    """Build the posterior that a command's arguments describe. Raises InputError."""
    reading = DataOptions.of(**options)
    if (model is None) == (density is None):
        raise InputError("give a model with its data (--model), or a density (--density), and not both")
    if model is None:
        if prior != DEFAULT_PRIOR:
            raise InputError("a density takes no prior: its potential is already the whole")
        chosen_density: Density = registry.one("density", density)
        found = density_data(chosen_density, data, reading)
        posterior = bind_density(chosen_density, found.values)
        lines = [*filter(None, [found.description]), f"density: {chosen_density}, with p = {posterior.p}"]
        return LoadedPosterior(posterior, list(posterior.names), found.rows, lines)
    likelihood: Model = registry.one("model", model)
    chosen_prior: Prior = registry.one("prior", prior)
    if data is None:
        raise InputError(f"the model {likelihood} needs data: give a table with one observation a row")
    dataset = read_data(data, reading, likelihood)
    likelihood = dataset.model
    likelihood.check_data(dataset.values, chosen_prior)
    posterior = Posterior(likelihood, chosen_prior, dataset.values)
    names = likelihood.value_names(dataset.values, coordinates(posterior.p, dataset.names, likelihood.own_prior))
    lines = [dataset.describe(), describe_assumptions(likelihood, chosen_prior)]
    return LoadedPosterior(posterior, list(names), posterior.n, lines)


def describe_assumptions(model: Model, prior: Prior) -> str:
    """Name the model, the prior and any fixed scale, since a default scale is the likeliest cause of wrong sds."""
    scale = getattr(model.exact, "scale", None)
    fixed = f", whose scale is fixed at {scale:g} and not fitted" if isinstance(scale, float) else ""
    return f"model: {model}{fixed}; prior: {prior}"
