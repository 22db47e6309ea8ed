"""What a command works on: a model with a prior and a table, or a density with whatever data it takes."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from langbench.data.columns import coordinates
from langbench.data.documents import read_fields
from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.ensemble.long_chains import MOST_VALUES
from langbench.errors import InputError
from langbench.harness.validation import bind_density, coordinates_of, warn_of_gradient
from langbench.parts.base import Array
from langbench.parts.density import Density, select_values
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.registry import Registry
from langbench.studies.densities import density_data
from langbench.target.posterior import Posterior

DEFAULT_PRIOR = "flat"

Values = str | Sequence[str] | None
Start = str | os.PathLike[str] | Mapping[str, Any] | Sequence[float] | Array | None


@dataclass(frozen=True)
class LoadedPosterior:
    posterior: Posterior
    """Its named values are those that were chosen, and its guess is the start if one was given."""
    names: list[str]
    """The names of the values that are reported."""
    all_names: list[str]
    """Those of all the values that there are."""
    rows: int
    lines: list[str]
    """What was read and what was assumed, for the user."""

    @property
    def start(self) -> Array | None:
        """The coordinates of the start that was given."""
        return self.posterior.guess if self.posterior.start_is_given else None

    @property
    def advice(self) -> str:
        """What to add to a refusal, where the number of values may be its cause."""
        return " Choose some of them with --values." * (len(self.names) > MOST_VALUES)


def load_posterior(
    registry: Registry,
    data: Any,
    model: str | Model | None,
    prior: str | Prior,
    density: Any,
    options: Mapping[str, Any],
    values: Values = None,
    start: Start = None,
) -> LoadedPosterior:
    """Build the posterior that a command's arguments describe. Raises InputError."""
    point = _written_start(os.fspath(start)) if isinstance(start, str | os.PathLike) else start
    loaded = _load(registry, data, model, prior, density, DataOptions.of(**options), point)
    places = select_values(loaded.names, values)
    posterior, lines = loaded.posterior.with_values(places), loaded.lines
    if start is not None:
        posterior.guess, posterior.start_is_given = coordinates_of(point, posterior), True
        with np.errstate(all="ignore"):
            potential, gradient = posterior.metered().potential_and_gradient(posterior.guess)
        if not np.isfinite([potential, *gradient]).all():
            raise InputError(f"{posterior} has no finite density and gradient at the start. Give another.")
        lines = [*lines, "start: given for all chains, so no other mode was sought"]
    return replace(loaded, posterior=posterior, names=[loaded.names[place] for place in places], lines=lines)


def _written_start(text: str) -> Any:
    """A list of coordinates as it stands, or else the file of this name."""
    with suppress(ValueError, RecursionError):
        if isinstance(point := json.loads(text), list):
            return point
    return read_fields(Path(text).expanduser())


def _load(
    registry: Registry,
    data: Any,
    model: str | Model | None,
    prior: str | Prior,
    density: Any,
    reading: DataOptions,
    start: Any,
) -> LoadedPosterior:
    if (model is None) == (density is None):
        raise InputError("give a model with its data (--model), or a density (--density), and not both")
    if model is None:
        if prior != DEFAULT_PRIOR:
            raise InputError("a density takes no prior: its potential is already the whole")
        chosen_density: Density = registry.one("density", density)
        found = density_data(chosen_density, data, reading)
        posterior = bind_density(chosen_density, found.values, start)
        lines = [*filter(None, [found.description]), f"density: {chosen_density}, with p = {posterior.p}"]
        return LoadedPosterior(posterior, list(posterior.names), list(posterior.names), found.rows, lines)
    likelihood: Model = registry.one("model", model)
    chosen_prior: Prior = registry.one("prior", prior)
    if data is None:
        raise InputError(f"the model {likelihood} needs data: give a table with one observation a row")
    dataset = read_data(data, reading, likelihood)
    likelihood = dataset.model
    likelihood.check_data(dataset.values, chosen_prior)
    posterior = Posterior(likelihood, chosen_prior, dataset.values)
    warn_of_gradient(posterior)
    names = likelihood.value_names(dataset.values, coordinates(posterior.p, dataset.names, likelihood.own_prior))
    lines = [dataset.describe(), describe_assumptions(likelihood, chosen_prior)]
    return LoadedPosterior(posterior, list(names), list(names), posterior.n, lines)


def describe_assumptions(model: Model, prior: Prior) -> str:
    """Name the model, the prior and any fixed scale, since a default scale is the likeliest cause of wrong sds."""
    scale = getattr(model.exact, "scale", None)
    fixed = f", whose scale is fixed at {scale:g} and not fitted" if isinstance(scale, float) else ""
    return f"model: {model}{fixed}; prior: {prior}"
