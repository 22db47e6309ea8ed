"""The one rule for ties and bounds, and the ranking of methods on many problems that follows from it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

import numpy as np

from langbench.plugin import Interval
from langbench_standard.studies.cost.caveats import too_narrow
from langbench_standard.studies.cost.curves import Currency, Curve, Price
from langbench_standard.studies.wording import short

WIDEST_TIE = math.log(10)
"""No tie spans more than a factor of ten. An interval as wide as that comes from extrapolating, not from runs."""
NARROWEST_TIE = math.log(1.05)
"""Runs stop a few gradients short of their budgets, and that alone separates no two methods."""

Grid = Mapping[str, Mapping[str, Price]]
"""The prices of one accuracy, by problem and then by method."""


@dataclass(frozen=True)
class Amount:
    """A cost, or a ratio of costs."""

    value: float = math.nan
    margin: float = math.nan
    """The half-width of the 95% interval of its logarithm; NaN where there is no interval."""
    bound: str = ""
    """Empty if it is measured. Else how the truth stands to it: ≤, <, ≥, >, or ≤≥ if it may lie on either side."""

    def __str__(self) -> str:
        return f"{self.bound} {short(self.value, 2)}".strip()

    @property
    def interval(self) -> Interval:
        return Interval(self.value, self.value / math.exp(self.margin), self.value * math.exp(self.margin))


def prices(problems: Mapping[str, Sequence[Curve]], score: str) -> Grid:
    """What it costs for a b², which is a column of `summary`, to reach its goal."""
    return {name: {curve.method: curve.price_of_goal(score) for curve in along} for name, along in problems.items()}


def amount(price: Price, currency: Currency) -> Amount:
    """Its margin is the wider finite side of the price's interval, since the budgets may cut the other short."""
    cost = price.seconds if currency == "seconds" else price.work
    sides = [abs(math.log(end / cost.value)) for end in (cost.low, cost.high) if 0 < end < math.inf]
    return Amount(cost.value, max(sides, default=math.nan), price.bound)


def tied(first: Amount, second: Amount) -> bool:
    """Whether noise could explain the difference. Both need intervals, and a bound ties only with another bound."""
    margin = math.hypot(first.margin, second.margin)
    if math.isnan(margin) or first.bound != second.bound:
        return False
    return abs(math.log(first.value / second.value)) <= min(max(margin, NARROWEST_TIE), WIDEST_TIE)


def ratio(above: Amount, below: Amount) -> Amount:
    """A ratio of a bound, or to one, is a bound. Its margin leaves out the divisor's noise, which a column shares."""
    inverted = {"": "", "≤": "≥", ">": "<"}[below.bound]
    value = above.value / below.value if below.value > 0 else math.nan
    return Amount(value, above.margin, _joint_bound([above.bound, inverted]))


def _joint_bound(bounds: Sequence[str]) -> str:
    """The bound on a product."""
    signs = "".join(bounds)
    return next((sign for sign in "<≤" if sign in signs), "") + next((sign for sign in ">≥" if sign in signs), "")


def leaders(rivals: Sequence[Price], currency: Currency) -> list[Price]:
    """The cheapest of the prices that reach their accuracy, and then those that are tied with it."""
    reached = sorted((price for price in rivals if price.point), key=lambda price: amount(price, currency).value)
    return reached[:1] + [each for each in reached[1:] if tied(amount(reached[0], currency), amount(each, currency))]


@dataclass(frozen=True)
class Rank:
    """One method on every problem. Its costs are geometric means, over the problems where it reaches the goal."""

    method: str
    reached: int
    gradients: Amount
    """Relative to the baseline's, as are `seconds`."""
    seconds: Amount
    only_bounds: bool
    """The smallest budget was enough on each of those problems."""
    shortfall: float
    """The geometric mean of its errors at the largest budget; infinite if it has none."""
    place: str = ""


def counts(price: Price) -> bool:
    """It reaches the goal, and not by missing a part of the posterior. Only such a price enters a ranking."""
    return price.point is not None and not too_narrow(price.curve.points[-1])


def relative(column: Mapping[str, Price], method: str, baseline: str, currency: Currency) -> Amount:
    """A method's cost on one problem over the baseline's."""
    unit = amount(column[baseline], currency) if baseline in column else Amount()
    if method == baseline:
        return Amount(1.0, unit.margin)
    return ratio(amount(column[method], currency), unit)


def ranks(grid: Grid, baseline: str) -> list[Rank]:
    """The methods by how many problems they solve, and then by their gradients.

    A method shares the place of the first in its group if it solves as many, and is tied with it. Those that
    solve none follow by their errors, and one that has no error, as for want of draws, has no place.
    """
    methods = dict.fromkeys(method for column in grid.values() for method in column)
    found = [_rank(grid, method, baseline) for method in methods]
    found.sort(key=lambda each: (-each.reached, np.nan_to_num(each.gradients.value, nan=math.inf), each.shortfall))
    groups: list[list[Rank]] = []
    for each in found:
        if groups and _level(groups[-1][0], each):
            groups[-1].append(each)
        else:
            groups.append([each])
    return [
        replace(each, place=f"{found.index(group[0]) + 1}{'=' * (len(group) > 1)}" * (each.shortfall < math.inf))
        for group in groups
        for each in group
    ]


def _rank(grid: Grid, method: str, baseline: str) -> Rank:
    solved = [column for column in grid.values() if method in column and counts(column[method])]
    gradients = mean_ratio([relative(column, method, baseline, "gradients") for column in solved])
    seconds = mean_ratio([relative(column, method, baseline, "seconds") for column in solved])
    curves = [column[method].curve for column in grid.values() if method in column]
    errors = [curve.ranked[-1].rmse for curve in curves if curve.ranked]
    only_bounds = all(column[method].bound for column in solved)
    return Rank(method, len(solved), gradients, seconds, only_bounds, geometric_mean(errors) if errors else math.inf)


def _level(first: Rank, second: Rank) -> bool:
    """The baseline's bounds are common to both, so only their own can keep them apart."""
    own = (replace(each.gradients, bound="≤" * each.only_bounds) for each in (first, second))
    return first.reached == second.reached and tied(*own)


def mean_ratio(ratios: Sequence[Amount]) -> Amount:
    """The geometric mean of those that are known."""
    if not (known := [each for each in ratios if each.value > 0]):
        return Amount()
    margin = math.hypot(*(each.margin for each in known)) / len(known)
    return Amount(geometric_mean(each.value for each in known), margin, _joint_bound([each.bound for each in known]))
