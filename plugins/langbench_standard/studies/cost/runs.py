"""The two measurements of a cost study: a method's run, and the reference that it is later judged by."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from langbench.plugin import (
    Case,
    InputError,
    Moments,
    Observable,
    Part,
    Problem,
    Quantiles,
    Sample,
    Study,
    Trial,
    Truth,
    exact,
    measure,
    misfit,
)
from langbench_standard.samplers.mode import Mode
from langbench_standard.studies.cost.law.sketch import Sketch, pack
from langbench_standard.studies.cost.pace import queued_seconds, yardstick_seconds
from langbench_standard.studies.cost.tables import TAKEN

REFERENCE_WORK = 1e5
MODE_BUDGET = 2000
SCORED_NUMBERS, LEAST_SCORED, MOST_SCORED = 2_000_000, 2000, 50_000
"""A run is scored on as many draws as hold so many numbers, within these limits. N of them add at most 1/N."""
_PAIR = re.compile(r"(.*\S)\s*\+\s*([^\W\d]\w*(?:\(.*\))?)\s*", re.DOTALL)


@dataclass(frozen=True)
class Contender:
    """A scheme with an estimator, or a sampler."""

    written: str
    part: Any
    estimator: Any = None
    mark: str = ""
    """Tells a sampler from a scheme of the same name."""

    def __str__(self) -> str:
        plain = self.estimator is None or str(self.estimator) == "cesaro"
        return f"{self.part}{self.mark}" if plain else f"{self.part} + {self.estimator}"

    @property
    def interpreted(self) -> bool:
        """As it declares. What a run detects comes too late to choose its budget."""
        return not all(getattr(part, "compiled", True) for part in _nested(self.part))

    def case(
        self,
        problem: Problem,
        dataset: int,
        *,
        budget: int,
        start: str | Sequence[float],
        target: Observable,
        replicates: int,
        **options: Any,
    ) -> Case:
        """The runs of this method on one data set, for `measure_run`."""
        if not isinstance(start, str) and len(start) != problem.p:
            raise InputError(f"`start` has {len(start)} values, but the problem {problem.label} has p = {problem.p}")
        parts: dict[str, Part] = {"method": self.part, **_target_parts(target)}
        if self.estimator is not None:
            parts["estimator"] = self.estimator
        departures = [
            f"{inner.name} differs from its paper: {inner.differs_from_paper}"
            for part in parts.values()
            for inner in _nested(part)
            if inner.differs_from_paper
        ]
        return Case(
            "run",
            problem,
            dataset,
            parts,
            settings={"budget": budget, "start": start, "target": str(target), **options},
            replicates=replicates,
            labels={
                "method": str(self),
                "scheme": self.written,
                "estimator": self.estimator and str(self.estimator),
                "statistic": target.statistic,
                **({"departures": departures} if departures else {}),
            },
            work=budget,
            misfit=misfit(self.part, self.estimator, problem.model, problem.prior),
        )


def _nested(part: Part) -> Iterator[Part]:
    yield part
    for _, inner in part:
        if isinstance(inner, Part):
            yield from _nested(inner)


def methods(
    study: Study, schemes: Sequence[str], estimators: Sequence[str], samplers: Sequence[str]
) -> list[Contender]:
    """Each scheme with each estimator, then the samplers. Two spellings of one method count once.

    A scheme written as a method's label is, "mala + control_variate", takes that estimator alone.
    """

    def build(kind: str, expressions: Sequence[str]) -> list[tuple[str, Any]]:
        return [built for expression in expressions for built in study.build(kind, expression)]

    shared = [estimator for _, estimator in build("estimator", estimators)]
    found: list[Contender] = []
    for expression in schemes:
        pair = _PAIR.fullmatch(expression)
        own = [estimator for _, estimator in study.build("estimator", pair[2])] if pair else shared
        built = study.build("scheme", pair[1] if pair else expression)
        found += [Contender(written, scheme, each) for written, scheme in built for each in own]
    taken = {method.part.name for method in found}
    found += [
        Contender(written, sampler, mark=" [sampler]" * (sampler.name in taken))
        for written, sampler in build("sampler", samplers)
    ]
    distinct: dict[str, Contender] = {}
    for method in found:
        distinct.setdefault(str(method), method)
    if not distinct:
        raise InputError('the study has no method to run: give `schemes`, as in schemes = ["euler"], or `samplers`')
    return list(distinct.values())


def single_target(study: Study, expression: str) -> Observable:
    """Build the study's target. Raises InputError if the expression is a sweep."""
    (_, target), *others = study.build("observable", expression)
    if others:
        raise InputError(f"a study has one target, and {expression} is a sweep of {len(others) + 1}")
    return target


def _target_parts(target: Observable) -> dict[str, Part]:
    """A statistic of the values themselves needs no part: its name in the settings says all."""
    return {} if target.evaluate is None and str(target) == target.statistic else {"observable": target}


def reference_cases(study: Study, problem: Problem, target: Observable, by_law: bool = False) -> Iterator[Case]:
    """References are cases of their own, so that no method's run ever holds one."""
    settings: dict[str, Any] = {"judge": "law"} if by_law else {}
    outputs = list(target.names(problem.names))
    labels: dict[str, Any] = {"parameters": _spelled_out(problem)}
    if target.evaluate is not None:
        labels |= {"outputs": outputs, "elementwise": target.elementwise}
    if problem.values:
        if not (by_law or labels.get("elementwise", True)):
            raise InputError(f"{problem.label} has `values`, but the target {target} is a function of all of them")
        labels["values"] = problem.values
    if supplied := study.reference(problem, target):
        names, moments, method = supplied
        position = {name: k for k, name in enumerate(outputs)}
        row = _reference_row(moments, method) | {"judged": [position[name] for name in names]}
        settings["supplied"] = {key: np.asarray(value).tolist() for key, value in row.items()}
        if by_law and (found := study.quantiles(problem, target)):
            settings["supplied"] |= _quantiles_row(found[1], [problem.names.index(name) for name in found[0]])
    for dataset in range(problem.datasets):
        parts = _target_parts(target)
        yield Case("reference", problem, dataset, parts, settings, labels=labels, work=REFERENCE_WORK, first=True)


def _spelled_out(problem: Problem) -> str:
    """With the parameters that are at their defaults too, so that a sweep can be read off."""
    parts = [problem.model, problem.prior] if problem.prior.name != "none" else [problem.model]
    calls = [f"{part.name}({', '.join(f'{key}={value}' for key, value in part)})" for part in parts]
    sizes = [f"n={problem.n}", f"p={problem.p}", f"theta={problem.theta[0]:g}"] if problem.theta else []
    return ", ".join(calls + sizes + [f"data {problem.data_digest}"[:13]] * bool(problem.data_digest)).replace("()", "")


def measure_run(trial: Trial, describe: Callable[[Sample], dict[str, Any]] = lambda _: {}) -> dict[str, Any]:
    """The row of a method's run. `describe` gives more columns from its draws."""
    parts, settings, posterior, rng = trial.case.parts, trial.case.settings, trial.posterior, trial.rng
    method: Any = parts["method"]
    estimator: Any = parts.get("estimator")
    by_law, keep = settings.get("judge") == "law", settings.get("keep_draws", 0)
    scored = np.clip(SCORED_NUMBERS // len(trial.case.problem.names), LEAST_SCORED, MOST_SCORED) if by_law else 0
    queued = queued_seconds()
    measurement = measure(
        method,
        posterior,
        budget=settings["budget"],
        rng=rng,
        estimator=estimator,
        start=settings["start"],
        target=_observable(trial.case) or settings["target"],
        progress=settings.get("checkpoints", 0),
        # Thinning as a chain goes can leave as few as half.
        draws=max(int(scored), 2 * keep),
        law=by_law,
    )
    row: dict[str, Any] = vars(measurement) | {
        "levels": [vars(level) for level in measurement.levels],
        "queued_seconds": queued_seconds() - queued,
        "yardstick_seconds": yardstick_seconds(),
    }
    if taken := sorted(TAKEN & measurement.extras.keys()):
        raise InputError(f"{method} has an extra named {taken[0]!r}, which is already a column. Rename it.")
    # What most runs would only repeat is not stored.
    has_variance = measurement.total_variance is not None and not math.isnan(measurement.total_variance)
    for key, usual in (("extras", {}), ("gives_draws", has_variance)):
        if row[key] == usual:
            del row[key]
    if sample := row.pop("draws"):
        row |= {"quantiles": Sketch.of(sample.values, sample.weights).stored()} if by_law else {}
        row |= {"draws": _kept(sample, keep)} if keep else {}
        row |= describe(sample)
    return row


def _kept(sample: Sample, most: int) -> dict[str, Any]:
    rows = np.linspace(0, len(sample.values), min(most, len(sample.values)), endpoint=False).astype(int)
    kept = {"values": pack(sample.values[rows]), "divergent": pack(sample.divergent)}
    if sample.weights is not None:
        kept["weights"] = pack(sample.weights[rows] / sample.weights[rows].sum())
    return kept


def measure_reference(trial: Trial) -> dict[str, Any]:
    case, observable = trial.case, _observable(trial.case)
    if (row := case.settings.get("supplied")) is None:
        limits = {key: case.settings[key] for key in ("tolerance", "max_seconds", "start") if key in case.settings}
        truth = exact(trial.posterior, observable or "mean", quantiles=case.settings.get("judge") == "law", **limits)
        row = _reference_row(truth, truth.method) | {"reference_log_z": truth.log_z}
        if truth.quantiles and "judge" in case.settings:
            row |= _quantiles_row(truth.quantiles, range(len(case.problem.names)))
    mode = measure(Mode(), trial.posterior, budget=MODE_BUDGET, rng=trial.rng, target=observable or "mean")
    content = trial.data.tobytes() if isinstance(trial.data, np.ndarray) else str(case.problem.data_digest).encode()
    return {
        **row,
        "reference_mode": mode.estimate,
        "statistical_accuracy": None if observable else statistical_accuracy(case.problem),
        "data_hash": hashlib.sha256(content).hexdigest()[:16],
    }


def _reference_row(moments: Moments | Truth, method: str) -> dict[str, Any]:
    return {
        "reference_mean": moments.mean,
        "reference_variance": moments.variance,
        "reference_mean_error": moments.error,
        "reference_variance_error": moments.variance_error,
        "reference_method": method,
    }


def _quantiles_row(quantiles: Quantiles, places: Sequence[int]) -> dict[str, Any]:
    arrays = {"places": places, "levels": quantiles.levels, **vars(quantiles)}
    return {"reference_quantiles": {key: np.asarray(array).tolist() for key, array in arrays.items()}}


def _observable(case: Case) -> Any:
    return case.parts.get("observable")


def statistical_accuracy(problem: Problem) -> float | None:
    """sqrt(p C_U log n / n), the scale of the posterior mean's own error, where the noise's C_U is known."""
    facts = problem.model.exact.noise_facts(problem.p)
    if facts is None or facts.poincare is None or problem.n < 2:
        return None
    return math.sqrt(problem.p * facts.poincare * math.log(problem.n) / problem.n)
