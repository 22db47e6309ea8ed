"""The two measurements of a cost study: a method's run, and the reference that it is later judged by."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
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
    Study,
    Trial,
    Truth,
    exact,
    measure,
    misfit,
)
from langbench_standard.studies.cost.pace import queued_seconds, yardstick_seconds

REFERENCE_WORK = 1e5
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

    def case(
        self,
        problem: Problem,
        dataset: int,
        *,
        budget: int,
        start: str | Sequence[float],
        target: Observable,
        replicates: int,
        checkpoints: int | None = None,
    ) -> Case:
        """The runs of this method on one data set, for `measure_run`."""
        if not isinstance(start, str) and len(start) != problem.p:
            raise InputError(f"`start` has {len(start)} values, but the problem {problem.label} has p = {problem.p}")
        parts: dict[str, Part] = {"method": self.part, **_target_parts(target)}
        followed = {"checkpoints": checkpoints} if checkpoints else {}
        if self.estimator is not None:
            parts["estimator"] = self.estimator
        return Case(
            "run",
            problem,
            dataset,
            parts,
            settings={"budget": budget, "start": start, "target": str(target), **followed},
            replicates=replicates,
            labels={
                "method": str(self),
                "scheme": self.written,
                "estimator": self.estimator and str(self.estimator),
                "statistic": target.statistic,
            },
            work=budget,
            misfit=misfit(self.part, self.estimator, problem.model, problem.prior),
        )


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


def reference_cases(study: Study, problem: Problem, target: Observable) -> Iterator[Case]:
    """References are cases of their own, so that no method's run ever holds one."""
    settings = {}
    if supplied := study.reference(problem, target):
        names, moments, method = supplied
        position = {name: k for k, name in enumerate(target.names(problem.names))}
        row = _reference_row(moments, method) | {"judged": [position[name] for name in names]}
        settings["supplied"] = {key: np.asarray(value).tolist() for key, value in row.items()}
    for dataset in range(problem.datasets):
        yield Case("reference", problem, dataset, _target_parts(target), settings, work=REFERENCE_WORK, first=True)


def measure_run(trial: Trial) -> dict[str, Any]:
    parts, settings, posterior, rng = trial.case.parts, trial.case.settings, trial.posterior, trial.rng
    method: Any = parts["method"]
    estimator: Any = parts.get("estimator")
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
    )
    return vars(measurement) | {
        "levels": [vars(level) for level in measurement.levels],
        "queued_seconds": queued_seconds() - queued,
        "yardstick_seconds": yardstick_seconds(),
    }


def measure_reference(trial: Trial) -> dict[str, Any]:
    case, observable = trial.case, _observable(trial.case)
    if (row := case.settings.get("supplied")) is None:
        truth = exact(trial.posterior, observable or "mean")
        row = _reference_row(truth, truth.method)
    content = trial.data.tobytes() if isinstance(trial.data, np.ndarray) else str(case.problem.data_digest).encode()
    return {
        **row,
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


def _observable(case: Case) -> Any:
    return case.parts.get("observable")


def statistical_accuracy(problem: Problem) -> float | None:
    """sqrt(p C_U log n / n), the scale of the posterior mean's own error, where the noise's C_U is known."""
    facts = problem.model.exact.noise_facts(problem.p)
    if facts is None or facts.poincare is None or problem.n < 2:
        return None
    return math.sqrt(problem.p * facts.poincare * math.log(problem.n) / problem.n)
