"""The verdict of a study that has a `baseline` or judges the law: one table of methods by problems."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from langbench.plugin import Axis, Figure, Findings, Interval, Panel, Rule, Section, Series, Table
from langbench_standard.studies.cost.caveats import (
    HINDSIGHT,
    NO_DRAWS,
    annotated,
    details,
    diverged_marks,
    mixed_cpus,
    spread_notes,
)
from langbench_standard.studies.cost.curves import Curve, Price
from langbench_standard.studies.cost.points import B2_GOAL, Point
from langbench_standard.studies.cost.ranking import Grid, Rank, counts, leaders, prices, ranks, relative
from langbench_standard.studies.wording import bracketed, duration, listed, short

Problems = Mapping[str, Sequence[Curve]]


@dataclass(frozen=True)
class Score:
    """A b² by which methods are ranked."""

    column: str
    symbol: str
    name: str
    """Of its table."""
    figure: str
    axis: str
    meaning: str
    cells: str
    """What its table's caption says of a cell."""


MEAN = Score(
    "b2_avg",
    "b²",
    "suite",
    "b2-gradients",
    "b², mean over values",
    "the mean over values of b² (squared error over variance)",
    "A cell is gradients / seconds, with b2_max there in brackets. A floor is the part of b² that is bias.",
)
LAW = Score(
    "law_b2_max",
    "law b²",
    "law",
    "law-gradients",
    "law b² of the worst value",
    "the law b² of its worst value (the squared error of its draws' shares below five true quantiles, which is 1/N "
    "for N exact draws, and sees neither dependence nor the far tails)",
    "A cell is gradients / seconds. After never is the score at the largest budget.",
)
_RULES = (
    "* marks the fewest gradients and those tied with them. never: no budget was enough. ≤: the method's smallest "
    "budget was enough; ≥: the baseline's was; <: the baseline never got there; both signs: bounds on both sides. "
    "Methods are ranked by the problems reached, then by the geometric mean of their gradients on those; = is a tie "
    "with the first of that rank. A problem is in doubt if the score's interval at the largest budget still holds "
    "the goal: other seeds could then change the rank."
)


def with_ranking(found: Findings, problems: Problems, baseline: str | None, by_law: bool) -> Findings:
    """The findings, with such a table as their verdict. Where the law is judged, that of the mean comes second."""
    scores = [LAW, MEAN] if by_law else [MEAN]
    grids = {score: prices(problems, score.column) for score in scores}
    baseline = _shown_baseline(grids[scores[0]], baseline)
    verdict: list[str | Table] = []
    sections, best = [], []
    for score, grid in grids.items():
        ranked = ranks(grid, baseline)
        best.append([each.method for each in ranked])
        verdict += [
            f"What each method pays, warm-up included, for {score.meaning} to fall to {B2_GOAL}. "
            "Costs are interpolated between the budgets tried, and never extrapolated.",
            _table(score, grids, ranked, baseline),
            *([_diagnoses(grid)] if score is LAW else _shortfalls(grid)),
        ]
        floors = [_floors(grid, ranked)] * (score is MEAN)
        sections.append(Section(f"{score.symbol} against cost", [_figure(score, problems), *floors]))
    departures = {curve.method: curve.departures for curves in problems.values() for curve in curves}
    verdict += dict.fromkeys(sentence for each in departures.values() for sentence in each)
    return replace(found, verdict=verdict, sections=[*sections, *found.sections], best=best[0])


def _shown_baseline(grid: Grid, expression: str | None) -> str:
    """If the study's is not shown, the first method stands in. If it has none, the first of those that reach most."""
    curves = [price.curve for column in grid.values() for price in column.values()]
    if expression is None:
        reached = [method for column in grid.values() for method, price in column.items() if price.point]
        return max((curve.method for curve in curves), key=reached.count)
    return next((curve for curve in curves if curve.expression == expression), curves[0]).method


def _table(score: Score, grids: Mapping[Score, Grid], ranked: Sequence[Rank], baseline: str) -> Table:
    grid, rows = grids[score], []
    for rank in ranked:
        cells = []
        for problem, column in grid.items():
            own = column.get(rank.method)
            lucky = own and own.point and LAW in grids and _misses_the_law(grids[LAW][problem][rank.method])
            cells.append(_cell(score, column, rank.method, baseline) + "†" * bool(lucky) if own else "")
        rows.append([*_standing(grid, rank), *cells])
    absolute = [_absolute(column[baseline]) if baseline in column else "" for column in grid.values()]
    curves = [price.curve for column in grid.values() for price in column.values()]
    luck = "†: the law is not reached there." if LAW in grids else "A spread far from 1 says that it may be luck."
    return Table(
        f"The cost of {score.symbol} = {B2_GOAL}, relative to {baseline}{mixed_cpus(curves)}",
        ["Rank", "Method", "Reached", "Gradients", "Seconds", *grid],
        [*rows, ["", f"({baseline}: gradients / time)", "", "", "", *absolute]],
        " ".join([score.cells, *[luck] * (score is MEAN), _RULES]),
        score.name,
        row_names=1,
    )


def _misses_the_law(price: Price) -> bool:
    return not price.point and price.curve.points[-1].law_b2_max > 0


def _standing(grid: Grid, rank: Rank) -> list[str]:
    own = [column[rank.method] for column in grid.values() if rank.method in column]
    points = [point for price in own for point in price.curve.points]
    notes = {
        HINDSIGHT: any(price.curve.hindsight for price in own),
        "interpreted": any(point.interpreted for point in points),
        NO_DRAWS: not all(point.gives_draws for point in points),
        "differs from its paper": any(price.curve.departures for price in own),
    }
    doubts = sum(counts(price) and price.curve.ranked[-1].rmse_high ** 2 > B2_GOAL for price in own)
    return [
        rank.place,
        annotated(rank.method, [note for note, applies in notes.items() if applies]),
        f"{rank.reached} of {len(grid)}" + f" ({doubts} in doubt)" * (doubts > 0),
        f"{rank.gradients.bound} {bracketed(rank.gradients.interval)}".strip(),
        str(rank.seconds),
    ]


def _cell(score: Score, column: Mapping[str, Price], method: str, baseline: str) -> str:
    price = column[method]
    if (point := price.point) is None:
        return _why_not(score, price.curve.points[-1])
    gradients, seconds = (relative(column, method, baseline, currency) for currency in ("gradients", "seconds"))
    text = f"{gradients} / {short(seconds.value, 2)}" if gradients.value > 0 else _absolute(price)
    if score is MEAN:
        interpolated = point is not price.curve.ranked[0] and point.b2_avg > 0
        text += f" ({short(point.b2_max * (B2_GOAL / point.b2_avg if interpolated else 1), 2)})"
    notes = spread_notes(price.curve.points[-1]) + ["limited by the reference"] * (score is LAW and point.law_limited)
    notes += [f"{point.failures} of {point.runs} runs {point.status}"] * (point.failures > 0)
    return annotated(text + "*" * (price in leaders(list(filter(counts, column.values())), "gradients")), notes)


def _why_not(score: Score, last: Point) -> str:
    if last.trivial:
        return "not ranked"
    if score is LAW and not last.gives_draws:
        return NO_DRAWS
    if math.isnan(getattr(last, score.column)) or last.mostly_missing:
        return last.status if last.status != "ok" else "constant" if last.scale == 0 else "no reference"
    if score is LAW:
        return f"never ({short(last.law_b2_max, 2)})"
    return f"never (floor {short(last.b2_bias, 2)})" if last.b2_bias > B2_GOAL / 2 else "never"


def _absolute(price: Price) -> str:
    text = f"{price.bound} {short(price.work.value, 2)} / {duration(Interval(price.seconds.value))}"
    return "" if math.isnan(price.work.value) else text.strip()


def _diagnoses(grid: Grid) -> Table:
    rows = []
    for problem, column in grid.items():
        for method, price in column.items():
            last = price.curve.points[-1]
            if not price.point and (last.law_b2_max > B2_GOAL or last.status == "diverged"):
                findings = [str(last.diagnosis)] * (last.law_b2_max > B2_GOAL)
                findings += [f"diverging: {last.divergences:,.0f} divergences a run"] * (last.divergences >= 1)
                findings += [f"diverging: {last.failures} of {last.runs} runs were lost"] * (last.status == "diverged")
                score = bracketed(last.law_error)
                rows.append([problem, method, score, last.worst_value, "; ".join(findings)])
    columns = ["Problem", "Method", "Law b²", "Worst value", "How it fails"]
    return Table("Where the law is not reached, at the largest budget", columns, rows, name="diagnosis")


def _shortfalls(grid: Grid) -> Iterator[str]:
    for problem, column in grid.items():
        last = {method: price.curve.points[-1] for method, price in column.items() if not price.point}
        missed = [method for method, point in last.items() if point.ranked or point.status == "diverged"]
        if missed:
            who = "any method" if len(missed) == len(column) else listed(missed, 400)
            budget = max(last[method].budget for method in missed)
            yield f"{problem}: b² = {B2_GOAL} is never reached within {budget:,} gradients by {who}."
        if narrow := [method for method, each in column.items() if each.point and not counts(each)]:
            yield (
                f"{problem}: the chains of {listed(narrow, 400)} reach b² = {B2_GOAL} but miss much of the posterior's "
                "variance. That may be luck, so it does not count in the ranking."
            )


def _floors(grid: Grid, ranked: Sequence[Rank]) -> Table:
    def text(column: Mapping[str, Price], method: str) -> str:
        if method not in column:
            return ""
        last = column[method].curve.points[-1]
        floor = f" ({short(last.b2_bias, 2)})" * (last.b2_bias > 0)
        return _why_not(MEAN, last) if math.isnan(last.b2_avg) else short(last.b2_avg, 2) + floor

    return Table(
        "b² at the largest budget, and its floor of bias",
        ["Method", *grid],
        [[each.method, *(text(column, each.method) for column in grid.values())] for each in ranked],
        "In brackets is the part of b² that is bias, where noise cannot explain it. More replicates cannot lower it.",
        "floors",
    )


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
        f"{score.symbol} against gradients",
        Axis("gradients, warm-up included", log=True),
        Axis(score.axis, log=True),
        [Panel(problem, list(map(series, curves)), [goal]) for problem, curves in problems.items()],
        "Bands are 95% intervals. A curve that flattens has met its floor of bias, or is held in one mode.",
    )
