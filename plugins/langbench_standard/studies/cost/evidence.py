"""What stands behind a cell of the grid of methods by problems: its cost, its score, and how it fails."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from langbench.plugin import Cell, Interval, Table
from langbench_standard.studies.cost.caveats import NO_DRAWS, mixed_cpus, run_notes, spread_notes
from langbench_standard.studies.cost.curves import Price
from langbench_standard.studies.cost.grid import unjudged
from langbench_standard.studies.cost.law.diagnosis import FINDINGS
from langbench_standard.studies.cost.points import B2_GOAL
from langbench_standard.studies.cost.ranking import counts
from langbench_standard.studies.wording import bracketed, duration, short


@dataclass(frozen=True)
class Score:
    """A b² by which methods are ranked."""

    column: str
    symbol: str
    axis: str
    goal: str
    """What a method that reaches the goal does, with a place for the problems."""
    meaning: str
    table: str
    evidence: str
    figure: str
    """The names of its grid, its tables of evidence and its figure."""


MEAN = Score(
    "b2_avg",
    "b²",
    "b², mean over values",
    "finds the mean of {} as well as 100 exact draws would",
    "b² is a mean's squared error over the variance, averaged over the values.",
    "suite",
    "floors",
    "b2-gradients",
)
LAW = Score(
    "law_b2_max",
    "law b²",
    "law b² of the worst value",
    "samples {} as well as 100 exact draws would",
    "Law b² scores the worst value's quantiles, and is 1/N for N exact draws. It sees neither dependence nor the far "
    "tails, and estimators play no part in it.",
    "law",
    "diagnosis",
    "law-gradients",
)


@dataclass(frozen=True)
class Evidence:
    """One method on one problem, by one score."""

    score: Score
    price: Price
    stopped: bool
    """Other methods had larger budgets."""
    misses_the_law: bool
    """The law is judged too, and is not reached."""

    @property
    def anchor(self) -> str:
        return f"{self.score.evidence}:{self.price.curve.problem}:{self.price.curve.method}"

    @property
    def failure(self) -> str:
        """A word for why the price does not count; empty if it does."""
        last = self.price.curve.points[-1]
        if self.price.point:
            return "" if counts(self.price) else "narrow"
        if last.trivial:
            return "not ranked"
        if self.score is LAW and not last.gives_draws:
            return NO_DRAWS
        if word := unjudged(last, getattr(last, self.score.column)):
            return word
        if self.score is LAW:
            fault = next((word for word in FINDINGS if word in str(last.diagnosis)), "")
        else:
            fault = "biased" * (last.b2_bias > B2_GOAL / 2)
        # A method that was cut short for being interpreted might have outgrown its fault, as the others could.
        return "stopped" if self.stopped and (last.interpreted or not fault) else fault or "never"

    @property
    def doubts(self) -> list[str]:
        """What qualifies a price that counts."""
        if not (point := self.price.point):
            return []
        notes = {
            "its draws miss the law, so this may be luck": self.misses_the_law,
            "limited by the reference": self.score is LAW and point.law_limited,
            "in doubt: the score's interval still holds the goal": self.price.curve.ranked[-1].rmse_high ** 2 > B2_GOAL,
            f"{point.failures} of {point.runs} runs {point.status} at that cost": point.failures > 0,
        }
        return spread_notes(self.price.curve.points[-1]) + [note for note, applies in notes.items() if applies]

    @property
    def remarks(self) -> str:
        last, failure = self.price.curve.points[-1], self.failure
        if self.price.point:
            found = self.doubts + ["that may be luck, so it does not count"] * bool(failure)
        elif self.score is LAW and last.law_b2_max > B2_GOAL:
            found = [str(last.diagnosis), *spread_notes(last)]
        elif self.score is MEAN and last.b2_avg > B2_GOAL:
            floor = f"biased: {short(last.b2_bias, 2)} of its b² is a floor that more runs do not lower"
            found = [floor if last.b2_bias > B2_GOAL / 2 else "too few effective draws", *spread_notes(last)]
        else:
            found = [failure] * (failure != last.status)
        stopped = [f"it stopped at a budget of {last.budget:,}"] * (failure == "stopped")
        return "; ".join(filter(None, [*stopped, *found, *run_notes(last), last.message]))


def evidence_table(problem: str, found: Mapping[str, Evidence], worst_means: Mapping[str, str]) -> Table:
    """A row for each method. `worst_means` names the value whose mean is furthest off."""
    score = next(iter(found.values())).score
    rows: list[list[str | Cell]] = []
    for method, each in found.items():
        price, last = each.price, each.price.curve.points[-1]
        costs = [bracketed(price.work), duration(price.seconds)]
        error = Interval(*(getattr(last, score.column + end) for end in ("", "_low", "_high")))
        if score is LAW:
            name = last.worst_value if error.value >= 0 else ""
            worst = Cell(str(name), link=f"quantiles:{problem}: {name}")
        else:
            worst = Cell(f"{worst_means.get(method, '')} ({short(last.b2_max, 2)})" * (last.b2_max >= 0))
        rows.append(
            [
                Cell(method, anchor=each.anchor),
                *(cost and f"{price.bound} {cost}".strip() for cost in costs),
                Cell(bracketed(error), link=f"{score.figure}:{problem}"),
                worst,
                each.remarks,
            ]
        )
    curves = [each.price.curve for each in found.values()]
    return Table(
        f"{problem}: the cost of {score.symbol} = {B2_GOAL}, and the evidence{mixed_cpus(curves)}",
        ["Method", "Gradients", "Time", f"Last {score.symbol}", "Worst value", "Remarks"],
        rows,
        "Brackets hold 95% intervals" + ", and the worst value's b²" * (score is MEAN) + ". The last three columns are "
        "at the largest budget.",
        f"{score.evidence}:{problem}",
    )
