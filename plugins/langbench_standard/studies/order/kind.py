"""The study kind `order`, and its cases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from langbench.plugin import Case, Findings, InputError, Method, Positive, Study, StudyKind, Trial, misfit
from langbench_standard.studies.cost.kind import Budget
from langbench_standard.studies.cost.runs import measure_reference, reference_cases, single_target
from langbench_standard.studies.order.findings import findings
from langbench_standard.studies.order.runs import measure_run
from langbench_standard.studies.order.tables import LEAST_RUNS, tables

if TYPE_CHECKING:
    import pandas as pd


class Order(StudyKind):
    """Bias against the step: the order that each scheme shows on a posterior."""

    name = "order"
    judges_values = True
    uses_seconds = False

    schemes: Annotated[tuple[str, ...], Field(min_length=1)]
    steps: Annotated[tuple[Positive, ...], Field(min_length=2)]
    budget: Budget = 1e6
    target: str = "mean"

    def cases(self, study: Study) -> Iterator[Case]:
        target = single_target(study, self.target)
        if study.replicates < LEAST_RUNS:
            raise InputError(f"telling a bias from noise takes at least {LEAST_RUNS} `replicates`")
        methods = [built for expression in self.schemes for built in study.build("scheme", expression)]
        estimator = study.build("estimator", "cesaro")[0][1]
        for problem in study.problems:
            yield from reference_cases(study, problem, target)
            yield from (
                Case(
                    "run",
                    problem,
                    dataset,
                    {"method": _at_step(method, step), "estimator": estimator, "observable": target},
                    {"budget": int(self.budget), "step": step, "target": str(target)},
                    study.replicates,
                    {"method": str(method), "scheme": written, "statistic": target.statistic},
                    work=self.budget,
                    misfit=misfit(method, estimator, problem.model, problem.prior),
                )
                for written, method in methods
                for step in sorted(set(self.steps))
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
        return findings(tables)


def _at_step(method: Method, step: float) -> Method:
    """The method with this step given to the scheme inside it."""
    if "step" in type(method).model_fields:
        if getattr(method, "step", None) is not None:
            raise InputError(f"{method} has a step of its own. Leave it out: an order study takes them from `steps`.")
        return method.model_copy(update={"step": step})
    if not (inner := {key: _at_step(part, step) for key, part in method if isinstance(part, Method)}):
        raise InputError(f"{method} has no parameter `step`, so it has no order to measure")
    return method.model_copy(update=inner)
