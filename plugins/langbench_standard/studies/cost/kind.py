"""The study kind `cost`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from langbench.plugin import Case, Findings, InputError, Positive, Problem, Study, StudyKind, Trial
from langbench_standard.studies.cost.caveats import reference_warnings
from langbench_standard.studies.cost.curves import Currency, curves
from langbench_standard.studies.cost.field import default_field
from langbench_standard.studies.cost.findings import findings
from langbench_standard.studies.cost.points import B2_GOAL
from langbench_standard.studies.cost.rounds import FIRST_ROUND, Entrant, Runs, Sizing
from langbench_standard.studies.cost.runs import (
    Contender,
    measure_reference,
    measure_run,
    methods,
    reference_cases,
    single_target,
)
from langbench_standard.studies.cost.tables import tables
from langbench_standard.studies.wording import listed

if TYPE_CHECKING:
    import pandas as pd

MOST_GRADIENTS = 1e15
MOST_CHECKPOINTS = 1000
MOST_KEPT = 100_000
MOST_KEPT_NUMBERS = 10**7
"""Of a run's draws. They are stored as one row."""

Budget = Annotated[float, Field(ge=1, le=MOST_GRADIENTS)]
Count = Annotated[int, Field(ge=1, le=int(MOST_GRADIENTS))]


class Cost(StudyKind):
    """Error against seconds and gradients: which method is cheapest at which accuracy."""

    name = "cost"
    judges_values = True

    currencies: ClassVar[Sequence[Currency]] = ("seconds", "gradients")
    """The costs by which its verdict ranks. While budgets are sought, a method stays in if it keeps up in one."""

    budgets: Annotated[tuple[Budget, ...], Field(min_length=1)] = ()
    max_seconds: Positive = 120.0
    chosen_budgets: dict[str, dict[str, Annotated[dict[Count, Count], Field(min_length=1)]]] = Field(
        default_factory=dict
    )
    schemes: tuple[str, ...] = ()
    estimators: Annotated[tuple[str, ...], Field(min_length=1)] = ("cesaro",)
    samplers: tuple[str, ...] = ()
    start: Literal["mode", "zero"] | tuple[float, ...] = "mode"
    target: str = "mean"
    progress: Annotated[int, Field(ge=1, le=MOST_CHECKPOINTS)] | None = None
    judge: Literal["mean", "law"] = "mean"
    keep_draws: Annotated[int, Field(ge=0, le=MOST_KEPT)] = 0
    baseline: str | None = None
    budget_factors: dict[str, Positive] = Field(default_factory=dict)
    interpreted_budget: Budget = MOST_GRADIENTS

    def defaults(self, study: Study, adding: bool) -> Mapping[str, Any]:
        # A file that fixes the budgets and no method is a frame for whatever `--scheme` names.
        return {} if self.schemes or self.samplers or (adding and self.budgets) else default_field(study)

    def rounds(self, study: Study, stored: Callable[[], pd.DataFrame]) -> Iterator[tuple[Mapping[str, Any], str]]:
        if self.budgets:
            return
        names = list(map(str, methods(study, self.schemes, self.estimators, self.samplers)))
        fresh = {
            problem.label: dict.fromkeys(unsized, FIRST_ROUND)
            for problem in study.problems
            if (unsized := [name for name in names if name not in self.chosen_budgets.get(problem.label, ())])
        }
        sizing = Sizing(self.entrants, self.max_seconds, study.replicates, self.currencies)
        for chosen, remark in sizing.rounds(self.chosen_budgets, fresh, stored):
            yield {"chosen_budgets": chosen}, remark

    def entrants(self, rows: pd.DataFrame) -> Mapping[str, Sequence[Entrant]]:
        """How each method stands to the goal, on each problem."""
        score = "law_b2_max" if self.judge == "law" else "b2_avg"
        problems = curves(tables(rows)["summary"])
        return {name: [Entrant.of(curve, score, B2_GOAL) for curve in along] for name, along in problems.items()}

    def cases(self, study: Study) -> Iterator[Case]:
        contenders = methods(study, self.schemes, self.estimators, self.samplers)
        labels = self._baseline_label(study, contenders)
        for name in self.budget_factors.keys() - (known := [problem.label for problem in study.problems]):
            raise InputError(f"`budget_factors` names {name}, which is not one of the problems: {listed(known)}")
        target = single_target(study, self.target)
        asked = {"checkpoints": self.progress, "judge": self.judge == "law" and "law", "keep_draws": self.keep_draws}
        options = {key: value for key, value in asked.items() if value}
        # The references come first, so that the table of runs can be a slice of the rows and not a copy.
        for problem in study.problems:
            if self.keep_draws * len(problem.names) > MOST_KEPT_NUMBERS:
                most = MOST_KEPT_NUMBERS // len(problem.names)
                raise InputError(f"`keep_draws` may be at most {most:,}, for the values of the problem {problem.label}")
            yield from reference_cases(study, problem, target, by_law=self.judge == "law")
        for problem in study.problems:
            cases = (
                method.case(
                    problem,
                    dataset,
                    budget=budget,
                    start=self._start(problem),
                    target=target,
                    replicates=replicates,
                    **options,
                )
                for method in contenders
                for budget, replicates in self._runs(study, problem, method).items()
                for dataset in range(problem.datasets)
            )
            yield from (replace(case, labels={**case.labels, **labels}) for case in cases)

    def _start(self, problem: Problem) -> str | Sequence[float]:
        return self.start

    def _runs(self, study: Study, problem: Problem, method: Contender) -> Runs:
        if self.budgets:
            return dict.fromkeys(self._budgets(problem, method), study.replicates)
        return self.chosen_budgets[problem.label][str(method)]

    def _budgets(self, problem: Problem, method: Contender) -> list[int]:
        factor = self.budget_factors.get(problem.label, 1)
        most = self.interpreted_budget if method.interpreted else MOST_GRADIENTS
        return sorted({int(min(max(budget * factor, 1), most)) for budget in self.budgets})

    def _baseline_label(self, study: Study, contenders: Sequence[Contender]) -> dict[str, str]:
        if self.baseline is None:
            return {}
        names = [str(method) for method in contenders]
        # The name as the tables spell it serves for a sampler too.
        named = self.baseline if self.baseline in names else str(methods(study, [self.baseline], ["cesaro"], ())[0])
        if named not in names:
            raise InputError(f"the `baseline` {self.baseline} is not one of the study's methods: {listed(names)}")
        return {"baseline": named}

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        return measure_reference(trial) if trial.case.task == "reference" else measure_run(trial)

    @classmethod
    def tables(cls, rows: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
        return tables(rows)

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        found = findings(tables, rows)
        return replace(found, warnings=[*reference_warnings(rows), *found.warnings])
