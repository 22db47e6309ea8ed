"""The study kind `cost`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from langbench.plugin import Case, Findings, InputError, Study, StudyKind, Trial
from langbench_standard.studies.cost.caveats import reference_warnings
from langbench_standard.studies.cost.findings import findings
from langbench_standard.studies.cost.runs import measure_reference, measure_run, methods, reference_cases
from langbench_standard.studies.cost.tables import tables

if TYPE_CHECKING:
    import pandas as pd

MOST_GRADIENTS = 1e15
MOST_CHECKPOINTS = 1000

Budget = Annotated[float, Field(ge=1, le=MOST_GRADIENTS)]


class Cost(StudyKind):
    """Error against seconds and gradients: which method is cheapest at which accuracy."""

    name = "cost"

    budgets: Annotated[tuple[Budget, ...], Field(min_length=1)]
    schemes: tuple[str, ...] = ()
    estimators: Annotated[tuple[str, ...], Field(min_length=1)] = ("cesaro",)
    samplers: tuple[str, ...] = ()
    start: Literal["mode", "zero"] | tuple[float, ...] = "mode"
    target: str = "mean"
    progress: Annotated[int, Field(ge=1, le=MOST_CHECKPOINTS)] | None = None

    def cases(self, study: Study) -> Iterator[Case]:
        contenders = methods(study, self.schemes, self.estimators, self.samplers)
        budgets = sorted({int(budget) for budget in self.budgets})
        (_, target), *others = study.build("observable", self.target)
        if others:
            raise InputError(f"a study has one target, and {self.target} is a sweep of {len(others) + 1}")
        # The references come first, so that the table of runs can be a slice of the rows and not a copy.
        for problem in study.problems:
            yield from reference_cases(study, problem, target)
        for problem in study.problems:
            yield from (
                method.case(
                    problem,
                    dataset,
                    budget=budget,
                    start=self.start,
                    target=target,
                    replicates=study.replicates,
                    checkpoints=self.progress,
                )
                for method in contenders
                for budget in budgets
                for dataset in range(problem.datasets)
            )

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        return measure_reference(trial) if trial.case.task == "reference" else measure_run(trial)

    @classmethod
    def tables(cls, rows: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
        return tables(rows)

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        found = findings(tables)
        return replace(found, warnings=[*reference_warnings(rows), *found.warnings])
