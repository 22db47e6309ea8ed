"""The verdict of a study that has a `baseline`: one table of methods by problems."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from langbench.plugin import Axis, Figure, Findings, Interval, Panel, Rule, Section, Series, Table
from langbench_standard.studies.cost.caveats import HINDSIGHT, annotated, details, mixed_cpus, spread_notes
from langbench_standard.studies.cost.curves import Curve, Price
from langbench_standard.studies.cost.points import B2_GOAL, Point
from langbench_standard.studies.cost.ranking import Grid, Rank, counts, leaders, ranks, relative
from langbench_standard.studies.wording import bracketed, duration, listed, short


def with_ranking(found: Findings, problems: Mapping[str, Sequence[Curve]], baseline: str) -> Findings:
    """The findings, with that table as their verdict. If the baseline is not shown, the first method stands in."""
    curves = [curve for along in problems.values() for curve in along]
    baseline = next((curve for curve in curves if curve.expression == baseline), curves[0]).method
    grid = {name: {curve.method: curve.price_of_goal("b2_avg") for curve in along} for name, along in problems.items()}
    ranked = ranks(grid, baseline)
    rows = [_row(grid, each, baseline) for each in ranked]
    absolute = [_absolute(column[baseline]) if baseline in column else "" for column in grid.values()]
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


def _row(grid: Grid, rank: Rank, baseline: str) -> list[str]:
    own = [column[rank.method] for column in grid.values() if rank.method in column]
    notes = [HINDSIGHT] * any(price.curve.hindsight for price in own)
    notes += ["interpreted"] * any(point.interpreted for price in own for point in price.curve.points)
    doubts = sum(counts(price) and price.curve.points[-1].b2_avg_high > B2_GOAL for price in own)
    return [
        rank.place,
        annotated(rank.method, notes),
        f"{rank.reached} of {len(grid)}" + f" ({doubts} in doubt)" * (doubts > 0),
        f"{rank.gradients.bound} {bracketed(rank.gradients.interval)}".strip(),
        str(rank.seconds),
        *(_cell(column, rank.method, baseline) if rank.method in column else "" for column in grid.values()),
    ]


def _cell(column: Mapping[str, Price], method: str, baseline: str) -> str:
    price = column[method]
    if (point := price.point) is None:
        return _why_not(price.curve.points[-1])
    gradients, seconds = (relative(column, method, baseline, currency) for currency in ("gradients", "seconds"))
    costs = f"{gradients} / {short(seconds.value, 2)}" if gradients.value > 0 else _absolute(price)
    b2_max = (
        point.b2_max if point is price.curve.ranked[0] or not point.b2_avg else point.b2_max / point.b2_avg * B2_GOAL
    )
    starred = price in leaders(list(filter(counts, column.values())), "gradients")
    failed = [f"{point.failures} of {point.runs} runs {point.status}"] * (point.failures > 0)
    return annotated(f"{costs} ({short(b2_max, 2)}){'*' * starred}", spread_notes(price.curve.points[-1]) + failed)


def _why_not(last: Point) -> str:
    if last.trivial:
        return "not ranked"
    if math.isnan(last.b2_avg):
        return "no reference" if last.status == "ok" else last.status
    return f"never (floor {short(last.b2_bias, 2)})" if last.b2_bias > B2_GOAL / 2 else "never"


def _absolute(price: Price) -> str:
    text = f"{price.bound} {short(price.work.value, 2)} / {duration(Interval(price.seconds.value))}"
    return "" if math.isnan(price.work.value) else text.strip()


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
        return _why_not(last) if math.isnan(last.b2_avg) else short(last.b2_avg, 2) + floor

    return Table(
        "b² at the largest budget, and its floor of bias",
        ["Method", *grid],
        [[each.method, *(text(column, each.method) for column in grid.values())] for each in ranked],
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
