"""The verdict of a study that has a `baseline`: one table of methods by problems."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from langbench.plugin import Axis, Figure, Findings, Interval, Panel, Rule, Section, Series, Table
from langbench_standard.studies.cost.caveats import annotated, details, mixed_cpus, spread_notes
from langbench_standard.studies.cost.curves import Curve
from langbench_standard.studies.cost.points import B2_GOAL, Point
from langbench_standard.studies.cost.standings import Cell, Standing, cells, leaders, relative, standings
from langbench_standard.studies.cost.verdict import HINDSIGHT
from langbench_standard.studies.wording import bracketed, duration, listed, short

Grid = Mapping[str, Mapping[str, Cell]]


def with_league(found: Findings, problems: Mapping[str, Sequence[Curve]], baseline: str) -> Findings:
    """The findings, with the table of methods by problems as their verdict.

    Parameters
    ----------
    found : Findings
    problems : mapping
        Each problem's curves.
    baseline : str
        The canonical name of the method that costs are relative to. If it is not shown, the first method stands in.

    Returns
    -------
    Findings
    """
    curves = [curve for along in problems.values() for curve in along]
    baseline = next((curve for curve in curves if curve.expression == baseline), curves[0]).method
    grid = cells(problems)
    ranked = standings(grid, baseline)
    rows = [_row(grid, each, baseline, curves) for each in ranked]
    absolute = [_absolute(column.get(baseline)) for column in grid.values()]
    table = Table(
        f"The cost of b² = {B2_GOAL}, relative to {baseline}{mixed_cpus(curves)}",
        ["Rank", "Method", "Reached", "Gradients", "Seconds", *grid],
        [*rows, ["", f"({baseline}: gradients / time)", "", "", "", *absolute]],
        "A cell is gradients / seconds, with b2_max there in brackets. * marks the fewest gradients and those tied "
        "with them; ≤, that the smallest budget was enough; <, that the baseline never got there. never: no budget "
        "was enough, and a floor is the part of b² that is bias. A spread far from 1 says that the good mean may be "
        "luck. Methods are ranked by the problems reached, then by the geometric mean of their gradients on those, "
        "in which a bound counts as the cost; = is a tie with the first of that rank. A problem is in doubt if b²'s "
        "interval at the largest budget still holds the goal: other seeds could then change the rank.",
        "suite",
    )
    lead = (
        "What each method pays, warm-up included, for the mean over values of b² (squared error over variance) "
        f"to fall to {B2_GOAL}. Costs are interpolated between the budgets tried, and never extrapolated."
    )
    return replace(
        found,
        verdict=[lead, table, *_shortfalls(grid)],
        sections=[Section("b² against cost", [_figure(problems), _floors(grid, ranked)]), *found.sections],
        best=[each.method for each in ranked],
    )


def _row(grid: Grid, standing: Standing, baseline: str, curves: Sequence[Curve]) -> list[str]:
    own = [curve for curve in curves if curve.method == standing.method]
    notes = [HINDSIGHT] * any(curve.hindsight for curve in own)
    notes += ["interpreted"] * any(point.interpreted for curve in own for point in curve.points)
    doubts = sum(column[standing.method].in_doubt for column in grid.values() if standing.method in column)
    return [
        f"{standing.rank}{'=' * standing.tied}",
        annotated(standing.method, notes),
        f"{standing.reached} of {len(grid)}" + f" ({doubts} in doubt)" * (doubts > 0),
        bracketed(standing.gradients),
        short(standing.seconds, 2),
        *(_cell(column, standing.method, baseline) if standing.method in column else "" for column in grid.values()),
    ]


def _cell(column: Mapping[str, Cell], method: str, baseline: str) -> str:
    own = column[method]
    if own.price is None:
        return _why_not(own.last)
    gradients, seconds = (relative(column, method, baseline, currency) for currency in ("gradients", "seconds"))
    costs = f"{short(gradients, 2)} / {short(seconds, 2)}" if gradients > 0 else _absolute(own)
    bound = "< " if gradients > 0 and not column[baseline].price else "≤ " * (own.price.at_most and method != baseline)
    point = own.price.point
    failed = [f"{point.failures} of {point.runs} runs {point.status}"] if point and point.failures else []
    text = f"{bound}{costs} ({short(own.b2_max, 2)}){'*' * (method in leaders(column))}"
    return annotated(text, spread_notes(own.last) + failed)


def _why_not(last: Point) -> str:
    if last.trivial:
        return "not ranked"
    if math.isnan(last.b2_avg):
        return "no reference" if last.status == "ok" else last.status
    return f"never (floor {short(last.b2_bias, 2)})" if last.b2_bias > B2_GOAL / 2 else "never"


def _absolute(own: Cell | None) -> str:
    if own is None or math.isnan(own.cost("gradients")):
        return ""
    bound = "> " if own.price is None else "≤ " * own.price.at_most
    return f"{bound}{short(own.cost('gradients'), 2)} / {duration(Interval(own.cost('seconds')))}"


def _shortfalls(grid: Grid) -> Iterator[str]:
    for problem, column in grid.items():
        missed = [
            method
            for method, each in column.items()
            if not each.price and (each.last.ranked or each.last.status == "diverged")
        ]
        if missed:
            who = "any method" if len(missed) == len(column) else listed(missed, 400)
            budget = max(column[method].last.budget for method in missed)
            yield f"{problem}: b² = {B2_GOAL} is never reached within {budget:,} gradients by {who}."
        if narrow := [method for method, each in column.items() if each.price and not each.counts]:
            yield (
                f"{problem}: the chains of {listed(narrow, 400)} reach b² = {B2_GOAL} but miss much of the posterior's "
                "variance. That may be luck, so it does not count in the ranking."
            )


def _floors(grid: Grid, ranked: Sequence[Standing]) -> Table:
    def text(last: Point) -> str:
        floor = f" ({short(last.b2_bias, 2)})" * (last.b2_bias > 0)
        return _why_not(last) if math.isnan(last.b2_avg) else short(last.b2_avg, 2) + floor

    return Table(
        "b² at the largest budget, and its floor of bias",
        ["Method", *grid],
        [
            [
                each.method,
                *(text(column[each.method].last) if each.method in column else "" for column in grid.values()),
            ]
            for each in ranked
        ],
        "In brackets is the part of b² that is bias, where noise cannot explain it. More replicates cannot lower it.",
        "floors",
    )


def _figure(problems: Mapping[str, Sequence[Curve]]) -> Figure:
    def series(curve: Curve) -> Series:
        keys = ("gradients", "b2_avg", "b2_avg_low", "b2_avg_high")
        x, y, low, high = ([getattr(point, key) for point in curve.ranked] for key in keys)
        return Series(curve.method, x, y, low, high, details=list(map(details, curve.ranked)))

    goal = Rule(f"b² = {B2_GOAL}", B2_GOAL)
    return Figure(
        "b2-gradients",
        "b² against gradients",
        Axis("gradients, warm-up included", log=True),
        Axis("b², mean over values", log=True),
        [Panel(problem, list(map(series, curves)), [goal]) for problem, curves in problems.items()],
        "Bands are 95% intervals. A curve that flattens has met its floor of bias, or is held in one mode.",
    )
