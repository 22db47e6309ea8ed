"""From the [[problems]] tables of a study to its problems, with their data read and checked."""

import os
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from langbench.data.columns import coordinates
from langbench.data.limits import DATA_VALUES
from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.harness.validation import bind_density
from langbench.parts.density import Density, select_values
from langbench.parts.model import Model
from langbench.parts.prior import Prior
from langbench.parts.study import Problem
from langbench.registry import Registry
from langbench.registry.model_files import FileDensity, located_by
from langbench.studies import limits
from langbench.studies.densities import density_data, read_only_table, table_digest
from langbench.studies.identity import problem_identity
from langbench.studies.keys import DatabaseKeys, PartKeys, SimulationKeys, checked, refuse_unknown
from langbench.studies.posteriordb import Database
from langbench.studies.source import Place, Source
from langbench.studies.supplied import Supplied, read_supplied
from langbench.target.posterior import Posterior


class ProblemReader:
    """Collects the problems of one study, table by table."""

    def __init__(self, source: Source, registry: Registry, study_keys: Collection[str]) -> None:
        self._source, self._registry, self._study_keys = source, registry, study_keys
        self._found: dict[str, Problem] = {}
        self._made = 0
        self.data: dict[str, Any] = {}
        """The users' data, by digest."""
        self.notes: dict[str, str] = {}
        """For each line that says which rows and columns were used, their digest."""
        self.references: dict[str, tuple[Place, Supplied]] = {}
        """The references that the study supplies, by the identity of their problem."""

    def read(self, index: int, table: Mapping[str, Any]) -> None:
        (self._read_database if "posteriordb" in table else self._read)(("problems", index), table)

    def _read_database(self, place: Place, table: Mapping[str, Any]) -> None:
        """One faulty posterior among a hundred should not stop the study, so it is named and skipped."""
        source, language = self._source, self._registry.default_class("reader of Stan programs").name
        for key in table.keys() - DatabaseKeys.model_fields.keys():
            raise source.error((*place, key), "a problem with `posteriordb` takes no other key than `posteriors`")
        keys, before = checked(DatabaseKeys, source, place, table), len(self._found)
        with source.at(*place, "posteriordb"):
            database = Database.at(source.path(keys.posteriordb), keys.posteriordb)
        for name in keys.posteriors or database.names():
            try:
                if "reference" in (own := database.table(name, language)) or keys.posteriors:
                    self._read(place, own)
            except InputError as error:
                warnings.warn(f"the posterior {name} is skipped: {source.cause(error)}", stacklevel=2)
        if len(self._found) == before:
            none = "none of the `posteriors`" if keys.posteriors else "no posterior with reference draws"
            raise source.error((*place, "posteriordb"), f"{none} could be loaded from {database.folder}")

    def _read(self, place: Place, table: Mapping[str, Any]) -> None:
        source = self._source
        self._check_keys(place, table)
        names = checked(PartKeys, source, place, table)
        if names.density is not None:
            densities = self._parts(place, "density", names.density)
            made = (self._density(place, table, density) for density in densities)
        else:
            models, priors = self._parts(place, "model", names.model or ""), self._parts(place, "prior", names.prior)
            make = self._from_rows if "data" in table else self._simulated
            made = (problem for model in models for problem in make(place, table, model, priors))
        problems = list(islice(made, limits.PROBLEMS + 1 - self._made))
        self._made += len(problems)
        if self._made > limits.PROBLEMS:
            raise source.error(place, f"a study may have at most {limits.PROBLEMS:,} problems")
        for problem in _named(names.name, problems) if names.name else problems:
            with source.at(*place, "prior"):
                problem.model.prior_placement(problem.prior, problem.p)
            if names.values:
                with source.at(*place, "values"):
                    chosen = select_values(problem.names, names.values)
                problem = replace(problem, values=tuple(problem.names[k] for k in chosen))
            identity = repr(problem_identity(problem))
            if "reference" in table:
                with source.at(*place, "reference"):
                    known = problem.model.exact.exact_moments(self.data.get(problem.data_digest or ""), problem.prior)
                    supplied = read_supplied(table["reference"], source.path, problem.names, known)
                self.references.setdefault(identity, (place, supplied))
            kept = self._found.setdefault(identity, problem)
            if (kept.label, kept.values) != (problem.label, problem.values):
                warnings.warn(
                    f'"{problem.label}" has the same model, prior and data as "{kept.label}", so only one is run',
                    stacklevel=2,
                )
            if problem.datasets > kept.datasets:
                self._found[identity] = problem

    def problems(self) -> tuple[Problem, ...]:
        """Return the distinct problems, with a number added to any label that repeats."""
        seen: Counter[str] = Counter()
        problems = []
        for problem in self._found.values():
            seen[problem.label] += 1
            count = seen[problem.label]
            problems.append(problem if count == 1 else replace(problem, label=f"{problem.label} ({count})"))
        return tuple(problems)

    def _parts(self, place: Place, kind: str, expression: Any) -> list[Any]:
        with self._source.at(*place, kind), located_by(self._source.path):
            if not isinstance(expression, str):
                return [self._registry.one(kind, expression)]
            return [part for _, part in self._registry.build(kind, expression)]

    def _check_keys(self, place: Place, table: Mapping[str, Any]) -> None:
        simulation, reading = list(SimulationKeys.model_fields), ["data", *DataOptions.model_fields]
        known = [*PartKeys.model_fields, *simulation, *reading, "reference", "posteriordb"]
        for key in table:
            if key not in known and key in self._study_keys:
                raise self._source.error((*place, key), "this key belongs above the first [[problems]]")
        refuse_unknown(self._source, place, table, known)
        if "density" in table:
            for key in table:
                if key in ("model", "prior", *simulation):
                    advice = ', or as a parameter, as in density = "funnel(p=20)"' * (key == "p")
                    raise self._source.error((*place, key), f"this key goes with a model, not with `density`{advice}")
            return
        if "model" not in table:
            raise self._source.error((*place, "model"), "this key is required, unless the problem has a `density`")
        if "reference" in table and "data" not in table:
            raise self._source.error((*place, "reference"), "a model's reference is for given `data`, not simulated")
        if "data" not in table and "n" not in table:
            raise self._source.error(place, "give `data`, a file of observations, or `n`, how many to simulate")
        for key in table:
            if key in (simulation if "data" in table else reading):
                only = "simulated data, and this problem has `data`" if "data" in table else "a problem with `data`"
                raise self._source.error((*place, key), f"this key is only for {only}")

    def _given_data(self, table: Mapping[str, Any]) -> tuple[Any, str]:
        """The key `data`, with a path taken from the study's folder, and a title for it."""
        given = table.get("data")
        if isinstance(given, str | os.PathLike):
            return self._source.path(given), Path(given).name
        return given, "data"

    def _density(self, place: Place, table: Mapping[str, Any], density: Density) -> Problem:
        source, (given, title) = self._source, self._given_data(table)
        options = checked(DataOptions, source, place, table)
        with source.at(*place, "density" if given is None else "data"):
            data = density_data(density, given, options)
        with source.at(*place, "density" if given is None or isinstance(density, FileDensity) else "data"):
            posterior = _bound(density, data.values, source.keys.get("start"))
            if posterior.p > limits.DIMENSION:
                raise InputError(f"p may be at most {limits.DIMENSION:,}, not {posterior.p:,}")
        if (digest := data.digest) and data.description:
            self.data.setdefault(digest, data.values)
            self.notes[data.description] = digest
        label = str(density) if given is None else f"{title}: {density}"
        return Problem(
            label, posterior.model, posterior.prior, data.rows, posterior.p, posterior.names, data_digest=digest
        )

    def _simulated(
        self, place: Place, table: Mapping[str, Any], model: Model, priors: list[Prior]
    ) -> Iterator[Problem]:
        source = self._source
        keys = checked(SimulationKeys, source, place, table)
        if type(model.exact).simulate is Model.simulate:
            raise source.error((*place, "model"), f"{model} cannot simulate data. Give the problem a `data` file.")
        for prior, n, p in product(priors, keys.n, keys.p or (len(keys.theta),)):
            if p > limits.DIMENSION:
                raise source.error((*place, "p"), f"p may be at most {limits.DIMENSION:,}, not {p:,}")
            if n * p > DATA_VALUES:
                raise source.error((*place, "n"), f"n times p may be at most {DATA_VALUES:,}, not {n * p:,}")
            if len(keys.theta) != p and (len(keys.theta) > 1 or isinstance(table.get("theta"), list)):
                raise source.error((*place, "theta"), f"has {len(keys.theta)} values, but p is {p}")
            theta = tuple(value + 0.0 for value in keys.theta) * (p // len(keys.theta))
            label = f"{_posterior_label(model, prior)}, n={n}, p={p}"
            if len(set(theta)) == 1 and theta[0]:
                label += f", theta={theta[0]:g}"
            names = model.value_names(np.zeros((0, p + model.regression)), coordinates(p))
            yield Problem(label, model, prior, n, p, tuple(names), theta, keys.datasets)

    def _from_rows(
        self, place: Place, table: Mapping[str, Any], model: Model, priors: list[Prior]
    ) -> Iterator[Problem]:
        source, (given, title) = self._source, self._given_data(table)
        options = checked(DataOptions, source, place, table)
        with source.at(*place, "data"):
            dataset = read_data(given, options, model)
            model = dataset.model
            values = read_only_table(dataset.values)
            for prior in priors:
                model.prior_placement(prior, model.dimension(values))
                model.check_data(values, prior)
        digest = table_digest(values)
        self.data.setdefault(digest, values)
        # Rows that are typed into the study, and used as they stand, need no note on how they were read.
        if not (source.from_file and isinstance(given, list)) or options.model_fields_set:
            self.notes[dataset.describe()] = digest
        p = model.dimension(values)
        names = tuple(model.value_names(values, coordinates(p, dataset.names, model.own_prior)))
        for prior in priors:
            label = f"{title}: {_posterior_label(model, prior)}"
            yield Problem(label, model, prior, len(values), p, names, data_digest=digest)


def _bound(density: Density, data: Any, start: Any) -> Posterior:
    """The density given its data. Before it is refused, the study's `start` is tried."""
    try:
        return bind_density(density, data)
    except InputError:
        if isinstance(start, list | tuple):
            with suppress(InputError):
                moved = density.with_guess(start) if isinstance(density, FileDensity) else density
                return bind_density(moved, data, start)
        raise


def _named(name: str, problems: list[Problem]) -> Iterator[Problem]:
    """Label each problem by the name, and by whatever tells the problems of one table apart."""
    forms = {"model": "{}", "prior": "{} prior", "n": "n={}", "p": "p={}"}
    varying = [key for key in forms if len({str(getattr(problem, key)) for problem in problems}) > 1]
    for problem in problems:
        yield replace(problem, label=", ".join([name, *(forms[key].format(getattr(problem, key)) for key in varying)]))


def _posterior_label(model: Model, prior: Prior) -> str:
    return f"{model}, {prior} prior"
