"""The study kind `race`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from langbench.plugin import Case, Findings, Problem, Study, Trial, start_past_traps
from langbench_standard.schemes.exactness import biased_part
from langbench_standard.studies.cost.curves import Currency
from langbench_standard.studies.cost.kind import Cost
from langbench_standard.studies.cost.rounds import Entrant
from langbench_standard.studies.cost.runs import REFERENCE_WORK, measure_run
from langbench_standard.studies.race.findings import findings
from langbench_standard.studies.race.mixing import least_ess
from langbench_standard.studies.race.standings import entrants, ranking_table, with_mixing, with_starts
from langbench_standard.studies.race.timing import other_threads_seconds, unqueued_seconds

if TYPE_CHECKING:
    import pandas as pd

REFERENCE_SHARE = 0.3
"""Of `max_seconds`. A reference that takes longer is given up, and the methods are ranked by their ESS."""
REFERENCE_TOLERANCE = 0.006
"""In sds. It is the error of 28,000 draws, which adds a few percent to the score of a thousand."""
SEARCH_SHARE = 0.2
"""Of `max_seconds`, for the search for modes that trap chains. Where there are none it takes a third of that."""


class Race(Cost):
    """Which sampler to use: the seconds to a thousand effective draws, if it is exact and passes its tests."""

    name = "race"
    currencies: ClassVar[Sequence[Currency]] = ("seconds",)

    judge: Literal["law"] = "law"
    chosen_starts: dict[str, tuple[float, ...]] = Field(default_factory=dict)

    def rounds(self, study: Study, stored: Callable[[], pd.DataFrame]) -> Iterator[tuple[Mapping[str, Any], str]]:
        """The first round has the searches too. It is run again from any start that they find."""
        starts: dict[str, Any] = {}
        for number, (keys, remark) in enumerate(super().rounds(study, stored)):
            yield {**keys, **starts}, remark
            if number == 0 and (found := self._found_starts(stored())):
                starts = {"chosen_starts": found | self.chosen_starts}
                yield {**keys, **starts}, "again, from the main mode, since others trap chains"

    def _found_starts(self, rows: pd.DataFrame) -> dict[str, list[float]]:
        """A problem that has been raced keeps its start, or a method that is added would not meet the same test."""
        found = rows[rows["task"] == "search"].reindex(columns=["problem", "found"]).dropna().to_numpy()
        return {problem: list(map(float, start)) for problem, start in found if problem not in self.chosen_budgets}

    def _start(self, problem: Problem) -> str | Sequence[float]:
        return self.chosen_starts.get(problem.label, self.start)

    def cases(self, study: Study) -> Iterator[Case]:
        for problem in study.problems:
            if self.start == "mode" and not self.budgets and problem.datasets == 1:
                settings = {"max_seconds": SEARCH_SHARE * self.max_seconds}
                yield Case("search", problem, 0, {}, settings, work=REFERENCE_WORK, first=True)
        limits: dict[str, Any] = {"tolerance": REFERENCE_TOLERANCE, "max_seconds": REFERENCE_SHARE * self.max_seconds}
        limits |= {} if isinstance(self.start, str) else {"start": self.start}
        for case in super().cases(study):
            if case.task == "reference":
                yield replace(case, settings={**case.settings, **({} if "supplied" in case.settings else limits)})
            else:
                labels = {**case.labels, "exact": biased_part(case.parts["method"]) is None}
                if start := self.chosen_starts.get(case.problem.label):
                    labels["chosen_start"] = json.dumps(start)
                yield replace(case, settings={**case.settings, "tested": case.problem.values}, labels=labels)

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        if trial.case.task == "reference":
            return super().measure(trial)
        if trial.case.task == "search":
            return {"found": start_past_traps(trial.posterior, trial.rng, trial.case.settings["max_seconds"])}
        began = other_threads_seconds()
        row = measure_run(trial, lambda sample: {"least_ess": least_ess(sample, trial.case.problem)})
        return row | {"seconds": unqueued_seconds(row, other_threads_seconds() - began), "wall_seconds": row["seconds"]}

    def entrants(self, rows: pd.DataFrame) -> Mapping[str, Sequence[Entrant]]:
        return entrants(with_mixing(Cost.tables(rows)["summary"], rows))

    @classmethod
    def tables(cls, rows: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
        found = super().tables(rows)
        summary = with_mixing(found["summary"], rows)
        return {**found, "summary": summary, "ranking": with_starts(ranking_table(summary), rows)}

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        return findings(tables, rows)
