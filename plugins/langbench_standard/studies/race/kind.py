"""The study kind `race`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from langbench.plugin import Case, Findings, Study, Trial
from langbench_standard.schemes.exactness import biased_part
from langbench_standard.studies.cost.curves import Currency
from langbench_standard.studies.cost.kind import Cost
from langbench_standard.studies.cost.rounds import Entrant
from langbench_standard.studies.cost.runs import measure_run
from langbench_standard.studies.race.findings import findings
from langbench_standard.studies.race.mixing import least_ess
from langbench_standard.studies.race.standings import entrants, ranking_table, with_mixing
from langbench_standard.studies.race.timing import other_threads_seconds, unqueued_seconds

if TYPE_CHECKING:
    import pandas as pd

REFERENCE_SHARE = 0.3
"""Of `max_seconds`. A reference that takes longer is given up, and the methods are ranked by their ESS."""
REFERENCE_TOLERANCE = 0.006
"""In sds. It is the error of 28,000 draws, which adds a few percent to the score of a thousand."""


class Race(Cost):
    """Which sampler to use: the seconds to a thousand effective draws, if it is exact and passes its tests."""

    name = "race"
    currencies: ClassVar[Sequence[Currency]] = ("seconds",)

    judge: Literal["law"] = "law"

    def cases(self, study: Study) -> Iterator[Case]:
        limits: dict[str, Any] = {"tolerance": REFERENCE_TOLERANCE, "max_seconds": REFERENCE_SHARE * self.max_seconds}
        limits |= {} if isinstance(self.start, str) else {"start": self.start}
        for case in super().cases(study):
            if case.task == "reference":
                yield replace(case, settings={**case.settings, **({} if "supplied" in case.settings else limits)})
            else:
                settings = {**case.settings, "tested": case.problem.values}
                exact = biased_part(case.parts["method"]) is None
                yield replace(case, settings=settings, labels={**case.labels, "exact": exact})

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        if trial.case.task == "reference":
            return super().measure(trial)
        began = other_threads_seconds()
        row = measure_run(trial, lambda sample: {"least_ess": least_ess(sample, trial.case.problem)})
        return row | {"seconds": unqueued_seconds(row, other_threads_seconds() - began), "wall_seconds": row["seconds"]}

    def entrants(self, rows: pd.DataFrame) -> Mapping[str, Sequence[Entrant]]:
        return entrants(with_mixing(Cost.tables(rows)["summary"], rows))

    @classmethod
    def tables(cls, rows: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
        found = super().tables(rows)
        summary = with_mixing(found["summary"], rows)
        return {**found, "summary": summary, "ranking": ranking_table(summary)}

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        return findings(tables, rows)
