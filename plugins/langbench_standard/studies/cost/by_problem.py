"""The verdict of a study that has a `baseline` or judges the law: one grid of methods by problems."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from langbench.plugin import Axis, Cell, Figure, Findings, Panel, Rule, Section, Series, Table
from langbench_standard.studies.cost.caveats import (
    HINDSIGHT,
    NO_DRAWS,
    annotated,
    details,
    diverged_marks,
    mixed_cpus,
    too_variable,
)
from langbench_standard.studies.cost.curves import Currency, Curve
from langbench_standard.studies.cost.evidence import LAW, MEAN, Evidence, Score, evidence_table
from langbench_standard.studies.cost.grid import compact, headings, key
from langbench_standard.studies.cost.points import B2_GOAL
from langbench_standard.studies.cost.ranking import (
    Amount,
    Grid,
    Rank,
    counts,
    leaders,
    mean_ratio,
    prices,
    ranks,
    relative,
)
from langbench_standard.studies.wording import bracketed, listed, short

Problems = Mapping[str, Sequence[Curve]]
_DEPARTS = "differs from its paper"
_BOUNDS = {"": "", "≤": "at most ", "<": "under ", "≥": "at least ", ">": "over "}


def with_ranking(
    found: Findings,
    problems: Problems,
    baseline: str | None,
    by_law: bool,
    worst_means: Mapping[str, Mapping[str, str]],
) -> Findings:
    """The findings, with such a grid as their verdict. Where the law is judged, that of the mean comes second."""
    scores = [LAW, MEAN] if by_law else [MEAN]
    entered = {LAW: {name: _samplers(curves, baseline) for name, curves in problems.items()}, MEAN: problems}
    grids = {score: prices(entered[score], score.column) for score in scores}
    baseline = _shown_baseline(grids[scores[0]], baseline)
    law = prices(problems, LAW.column) if by_law else None
    first, *later = boards = [Leaderboard(score, grid, baseline, law) for score, grid in grids.items()]
    verdict: list[str | Table] = [first.headline, first.table]
    figure = _figure(first.score, entered[first.score])
    sections = [Section(figure.title, [figure])]
    for board in later:
        verdict.append(f"By the mean alone, {board.headline}")
        sections.append(Section("The mean alone", [verdict[-1], board.table, _figure(board.score, problems)]))
    departures = (sentence for curves in problems.values() for curve in curves for sentence in curve.departures)
    ranking = [board.table for board in later] + [board.standings for board in boards]
    ranking += [
        evidence_table(name, own, worst_means.get(name, {})) for each in boards for name, own in each.evidence.items()
    ]
    best = [rank.method for rank in first.ranked if rank.method != baseline]
    return replace(
        found,
        verdict=[*verdict, *dict.fromkeys(departures)],
        sections=[*sections, *found.sections],
        ranking=[*ranking, *found.ranking],
        best=[baseline, *best],
    )


def _samplers(curves: Sequence[Curve], baseline: str | None) -> list[Curve]:
    """Without those that add an estimator to another. It plays no part in the law, so chance would rank them apart."""
    schemes = [(curve, *curve.expression.partition(" + ")[::2]) for curve in curves]
    plain = {scheme for _, scheme, estimator in schemes if not estimator}
    return [
        curve
        for curve, scheme, estimator in schemes
        if not (estimator and scheme in plain) or curve.expression == baseline
    ]


def _shown_baseline(grid: Grid, expression: str | None) -> str:
    """If the study's is not shown, the first method stands in. If it has none, the first of those that reach most."""
    curves = [price.curve for column in grid.values() for price in column.values()]
    if expression is None:
        reached = [method for column in grid.values() for method, price in column.items() if price.point]
        return max((curve.method for curve in curves), key=reached.count)
    return next((curve for curve in curves if curve.expression == expression), curves[0]).method


@dataclass(frozen=True)
class Leaderboard:
    """The methods on all problems, by one score."""

    score: Score
    grid: Grid
    baseline: str
    law: Grid | None = None
    """The prices by the law, where that is judged."""

    @cached_property
    def ranked(self) -> list[Rank]:
        return ranks(self.grid, self.baseline)

    @cached_property
    def evidence(self) -> dict[str, dict[str, Evidence]]:
        """By problem, and then by method in the order of their ranks."""
        found: dict[str, dict[str, Evidence]] = {}
        for problem, column in self.grid.items():
            most = max(price.curve.points[-1].budget for price in column.values())
            for method in (rank.method for rank in self.ranked if rank.method in column):
                last = column[method].curve.points[-1]
                misses = bool(self.law and not self.law[problem][method].point and last.law_b2_max > 0)
                found.setdefault(problem, {})[method] = Evidence(self.score, column[method], last.budget < most, misses)
        return found

    @cached_property
    def headline(self) -> str:
        """Who wins, by how much, and where nothing works."""
        if not self.ranked[0].reached:
            judged = [rank.method for rank in self.ranked if rank.place]
            if not judged:
                return "No method can be ranked."
            goal = self.score.goal.format(self._of_all(None))
            return f"No method {goal}, within these budgets. The nearest is {self._name(judged[0])}."
        second = next(chain(self._without_draws(), self._cheapest()), "")
        return " ".join(filter(None, [self._winner(), second, *self._unsolved()]))

    def _winner(self) -> str:
        """It is set against the baseline, or against the next method if it is the baseline."""
        first, *others = self.ranked
        tied = [self._name(rank.method) for rank in others if rank.place == first.place]
        beaten = [rank for rank in others if rank.place and rank.place != first.place]
        standing = "is first, with no interval to confirm it" if math.isnan(first.gradients.margin) else "wins"
        standing = f"is first, tied with {listed(tied)}: it " if tied else f"{standing}: it " * bool(beaten)
        sentence = f"{self._name(first.method)} {standing}{self.score.goal.format(self._of_all(first.reached))}"
        if rival := next(iter([rank for rank in others if rank.method == self.baseline] + beaten), None):
            if rival.reached < first.reached:
                sentence += f" ({rival.method} does {f'on {rival.reached}' if rival.reached else 'not'})"
            if lead := self._lead(first.method, rival.method):
                sentence += f", with {lead}"
        return f"{sentence}."

    def _without_draws(self) -> Iterator[str]:
        """A guess at the centre can win by the mean, so a winner that gives no draws is set beside one that does."""
        if NO_DRAWS in self._notes(winner := self.ranked[0].method):
            own = [column[winner] for column in self.grid.values() if winner in column]
            easy = sum(counts(price) and price.curve.points[0].mean_is_mode for price in own)
            samplers = [
                rank.method for rank in self.ranked if rank.reached and NO_DRAWS not in self._notes(rank.method)
            ]
            yield (
                "But it gives no draws"
                + f", and on {easy} of those the mean equals the mode" * (easy > 0)
                + "".join(f"; the first that gives draws is {method}" for method in samplers[:1])
                + "."
            )

    def _cheapest(self) -> Iterator[str]:
        """The method with the fewest gradients, if it is another one, and reaches at least half as many problems."""
        first = self.ranked[0]
        serious = [rank for rank in self.ranked if 2 * rank.reached >= first.reached]
        ratios = {rank: self._shared(rank.method, self.baseline, "gradients")[0].value for rank in serious}
        cheapest = min((rank for rank in serious if ratios[rank] > 0), key=ratios.__getitem__, default=first)
        if cheapest.reached < first.reached and cheapest.method != self.baseline:
            lead = self._lead(cheapest.method, self.baseline)
            yield f"{self._name(cheapest.method)} is the cheapest, with {lead}, but reaches only {cheapest.reached}."

    def _unsolved(self) -> Iterator[str]:
        unsolved = [problem for problem, column in self.grid.items() if not any(map(counts, column.values()))]
        if unsolved:
            yield f"No method reaches {listed(unsolved, joint='or')}."
        elif self.ranked[0].reached < len(self.grid):
            yield "Each problem is reached by some method."

    def _of_all(self, count: int | None) -> str:
        if len(self.grid) == 1:
            return "this posterior"
        return f"{'any' if count is None else count} of the {len(self.grid)} posteriors"

    def _shared(self, method: str, rival: str, currency: Currency) -> tuple[Amount, int]:
        """The one's cost over the other's, on the problems that both reach; and how many those are."""
        both = [
            each for each in self.grid.values() if all(name in each and counts(each[name]) for name in (method, rival))
        ]
        return mean_ratio([relative(column, method, rival, currency) for column in both]), len(both)

    def _lead(self, method: str, rival: str) -> str:
        """Empty where the two reach no problem in common, or bounds on both sides leave the ratio open."""
        ratio, count = self._shared(method, rival, "gradients")
        if not ratio.value > 0 or ratio.bound not in _BOUNDS:
            return ""
        where = " where both get there" * (count < len(self.grid))
        return f"{_BOUNDS[ratio.bound]}{short(ratio.value, 2)} times the gradients of {rival}{where}"

    def _notes(self, method: str) -> list[str]:
        curves = [column[method].curve for column in self.grid.values() if method in column]
        points = [point for curve in curves for point in curve.points]
        notes = {
            HINDSIGHT: any(curve.hindsight for curve in curves),
            "interpreted": any(point.interpreted for point in points),
            NO_DRAWS: not all(point.gives_draws for point in points),
            _DEPARTS: any(curve.departures for curve in curves),
        }
        return [note for note, applies in notes.items() if applies]

    def _name(self, method: str) -> str:
        """For a sentence, with whatever puts its place in doubt."""
        solved = [column[method] for column in self.grid.values() if method in column and counts(column[method])]
        wild = any(too_variable(price.curve.points[-1]) for price in solved)
        notes = [note for note in self._notes(method) if note != _DEPARTS]
        return annotated(method, notes + ["a variance is far too large"] * wild)

    @cached_property
    def table(self) -> Table:
        rows: list[list[str | Cell]] = []
        for rank in self.ranked:
            means = [Cell(_tight(each), each.value) for each in (rank.gradients, rank.seconds)]
            name = annotated(rank.method, self._notes(rank.method))
            cells = [self._cell(problem, rank.method) for problem in self.grid]
            rows.append([rank.place, name, str(rank.reached), *means, *cells])
        units = [column.get(self.baseline) for column in self.grid.values()]
        absolute = [
            price.bound + compact(price.work.value) if price and price.work.value >= 0 else "" for price in units
        ]
        names, explained = headings(list(self.grid))
        rules = (
            "Ranks go by the problems reached, and then by the overall cost, a geometric mean over those; = is a tie. "
            f"{self.score.meaning}"
        )
        curves = [price.curve for column in self.grid.values() for price in column.values()]
        return Table(
            f"Gradients to {self.score.symbol} = {B2_GOAL}, warm-up included, relative to {self.baseline}"
            + mixed_cpus(curves),
            ["Rank", "Method", "Reached", "Overall gradients", "Overall seconds", *names.values()],
            [*rows, ["", f"(gradients of {self.baseline})", "", "", "", *absolute]],
            f"{explained}{key(rows, self.baseline)} {rules}".strip(),
            self.score.table,
            row_names=1,
        )

    def _cell(self, problem: str, method: str) -> Cell | str:
        column = self.grid[problem]
        if (found := self.evidence[problem].get(method)) is None:
            return ""
        ratio = relative(column, method, self.baseline, "gradients")
        if failure := found.failure:
            is_bound = failure == "stopped" and ratio.bound == ">" and ratio.value > 0
            return Cell(_tight(ratio) if is_bound else failure, math.inf, found.anchor)
        cheapest = found.price in leaders(list(filter(counts, column.values())), "gradients")
        text = (_tight(ratio) or "reached") + "*" * cheapest + "†" * bool(found.doubts)
        return Cell(text, ratio.value if ratio.value > 0 else 1.0, found.anchor)

    @property
    def standings(self) -> Table:
        rows = []
        for rank in self.ranked:
            missed = [name for name, own in self.evidence.items() if rank.method not in own or own[rank.method].failure]
            means = (f"{each.bound} {bracketed(each.interval)}".strip() for each in (rank.gradients, rank.seconds))
            rows.append([rank.place, rank.method, *means, ", ".join(missed)])
        return Table(
            f"The ranking by {self.score.symbol}, relative to {self.baseline}",
            ["Rank", "Method", "Gradients", "Seconds", "Not reached"],
            rows,
            "Geometric means over the problems reached. Their 95% intervals leave out the baseline's noise.",
            f"standings:{self.score.table}",
            row_names=1,
        )


def _tight(amount: Amount) -> str:
    return amount.bound + short(amount.value, 2) if amount.value >= 0 else ""


def _figure(score: Score, problems: Problems) -> Figure:
    def series(curve: Curve) -> Series:
        points = curve.points if score is LAW else curve.ranked
        keys = ("gradients", score.column, f"{score.column}_low", f"{score.column}_high")
        x, y, low, high = ([getattr(point, key) for point in points] for key in keys)
        marks = diverged_marks(curve, lambda point: point.budget)
        return Series(curve.method, x, y, low, high, marks=marks, details=list(map(details, points)))

    goal = Rule(f"{score.symbol} = {B2_GOAL}", B2_GOAL)
    return Figure(
        score.figure,
        f"The {score.symbol} against gradients",
        Axis("gradients, warm-up included", log=True),
        Axis(score.axis, log=True),
        [Panel(problem, list(map(series, curves)), [goal]) for problem, curves in problems.items()],
        "Bands are 95% intervals. A curve that flattens has met its floor of bias, or is held in one mode.",
    )
