"""Where each method stands on many problems: what it pays for `b2_avg` to reach its goal, beside a baseline."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from langbench.plugin import Interval
from langbench_standard.studies.cost.caveats import too_narrow
from langbench_standard.studies.cost.curves import Currency, Curve, Price
from langbench_standard.studies.cost.points import B2_GOAL, Point


@dataclass(frozen=True)
class Cell:
    """One method on one problem."""

    last: Point
    """At its largest budget."""
    price: Price | None = None
    """None unless it reaches the goal. Nothing is extrapolated, so no method is credited below its floor of bias."""
    b2_max: float = math.nan
    """At that price."""

    def cost(self, currency: Currency) -> float:
        """The price or, if the goal was not reached, what the largest budget cost."""
        return self.price.cost(currency).value if self.price else getattr(self.last, currency)

    @property
    def counts(self) -> bool:
        """It reaches the goal, and not by missing a part of the posterior. Only such a cell enters a ranking."""
        return self.price is not None and not too_narrow(self.last)

    @property
    def in_doubt(self) -> bool:
        """It counts, but even at its largest budget other seeds might not reach the goal."""
        return self.counts and self.last.b2_avg_high > B2_GOAL

    @property
    def margin(self) -> float:
        """The half-width of the 95% interval of the logarithm of its gradients, by the wider of its finite sides."""
        work = self.price.work if self.price else Interval()
        return max((abs(math.log(end / work.value)) for end in (work.low, work.high) if 0 < end < math.inf), default=0)


@dataclass(frozen=True)
class Standing:
    """One method on every problem. Its costs are geometric means, over the problems where it reaches the goal."""

    method: str
    reached: int
    gradients: Interval
    """Relative to the baseline's, as are `seconds`. The interval leaves out the baseline's noise, which all share."""
    seconds: float
    rank: int = 0
    tied: bool = False


def cell(curve: Curve) -> Cell:
    """Price the goal on the budgets above the last at which a run diverged or was skipped.

    At that budget, the runs that finished would be a biased sample.
    """
    since = max((k + 1 for k, point in enumerate(curve.points) if point.status in ("diverged", "skipped")), default=0)
    points = [_by_b2(point) for point in curve.points[since:] if point.ranked and math.isfinite(point.b2_avg)]
    price = replace(curve, points=points).price(B2_GOAL**0.5) if points else None
    if price is None or price.point is None:
        return Cell(curve.points[-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        gradients, ratios = np.log([[point.gradients, point.b2_max] for point in points]).T
        ratios -= np.log([point.b2_avg for point in points])
        ratio = float(np.exp(np.interp(np.log(price.gradients), gradients, ratios)))
    return Cell(curve.points[-1], price, price.point.b2_max if price.point is points[0] else ratio * B2_GOAL)


def _by_b2(point: Point) -> Point:
    """The point with the root of b² as its error.

    b² is floored at a tenth of the goal, since a fall to rounding error would make the interpolated cost too low.
    """
    ends = np.maximum([point.b2_avg, point.b2_avg_low, point.b2_avg_high], B2_GOAL / 10)
    value, low, high = np.sqrt(ends).tolist()
    return replace(point, rmse=value, rmse_low=low, rmse_high=high)


def cells(problems: Mapping[str, Sequence[Curve]]) -> dict[str, dict[str, Cell]]:
    """By problem, and then by method."""
    return {problem: {curve.method: cell(curve) for curve in curves} for problem, curves in problems.items()}


def relative(column: Mapping[str, Cell], method: str, baseline: str, currency: Currency) -> float:
    """A method's cost over the baseline's, or over all that the baseline spent if that was not enough; else NaN."""
    unit = column[baseline].cost(currency) if baseline in column else math.nan
    return column[method].cost(currency) / unit if unit > 0 else math.nan


def standings(grid: Mapping[str, Mapping[str, Cell]], baseline: str) -> list[Standing]:
    """The methods by how many problems they solve, and then by their gradients.

    A method shares the rank of the first in its group if it solves as many, and noise could explain their difference.
    """
    found = []
    for method in dict.fromkeys(method for column in grid.values() for method in column):
        solved = [column for column in grid.values() if method in column and column[method].counts]
        compared = [column for column in solved if relative(column, method, baseline, "gradients") > 0]
        gradients, seconds = (
            _geometric_mean([relative(column, method, baseline, currency) for column in compared])
            for currency in ("gradients", "seconds")
        )
        factor = math.exp(math.hypot(*(column[method].margin for column in compared)) / max(len(compared), 1))
        found.append(
            Standing(method, len(solved), Interval(gradients, gradients / factor, gradients * factor), seconds)
        )
    found.sort(key=lambda each: (-each.reached, each.gradients.value if each.gradients.value > 0 else math.inf))
    groups: list[list[Standing]] = []
    for each in found:
        if groups and _tied(groups[-1][0], each):
            groups[-1].append(each)
        else:
            groups.append([each])
    return [replace(each, rank=found.index(group[0]) + 1, tied=len(group) > 1) for group in groups for each in group]


def leaders(column: Mapping[str, Cell]) -> set[str]:
    """The method with the fewest gradients on a problem, and those whose difference from it noise could explain."""
    priced = {method: each for method, each in column.items() if each.counts}
    if not priced:
        return set()
    best = min(priced.values(), key=lambda each: each.cost("gradients"))
    return {
        method
        for method, each in priced.items()
        if each.cost("gradients") <= best.cost("gradients") * math.exp(math.hypot(each.margin, best.margin))
    }


def _tied(first: Standing, other: Standing) -> bool:
    margins = (math.log(each.gradients.high / each.gradients.value) for each in (first, other))
    gap = math.log(other.gradients.value / first.gradients.value)
    return first.reached == other.reached and not gap > math.hypot(*margins)


def _geometric_mean(values: Sequence[float]) -> float:
    return math.prod(value ** (1 / len(values)) for value in values) if values else math.nan
