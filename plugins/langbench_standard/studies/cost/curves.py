"""A method's points on one problem: how fast its error falls, and what a given accuracy costs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING

from langbench.plugin import Interval, power_fit
from langbench_standard.studies.cost.points import Point

if TYPE_CHECKING:
    import pandas as pd

STALL_EXPONENT = 6
"""Euler's exponent is 3, and that of a scheme of order 1/2 is 4. An error that falls slower than this has stalled."""
BEST_EXPONENT, WORST_EXPONENT = 2, 3
"""How an interval of cost is carried past the largest budget: at the Monte Carlo rate below, at Euler's above."""


@dataclass(frozen=True, eq=False)
class Price:
    """What an accuracy costs a method. `seconds.value` is infinite where no budget reached it."""

    curve: Curve
    seconds: Interval
    gradients: float = math.inf
    point: Point | None = None
    """The first from which the accuracy holds."""

    @property
    def at_most(self) -> bool:
        """The smallest budget was already enough, so that a smaller one might do."""
        return self.point is self.curve.ranked[0] and not self.curve.direct


@dataclass(frozen=True)
class Curve:
    problem: str
    method: str
    points: Sequence[Point]
    """By rising budget."""

    @cached_property
    def ranked(self) -> list[Point]:
        return [point for point in self.points if point.ranked]

    @cached_property
    def direct(self) -> bool:
        """The method ends by itself, as a search for the mode does: a larger budget buys nothing."""
        return (
            bool(self.ranked)
            and self.ranked[-1].gradients < self.ranked[-1].budget / 2
            and (self.ranked[0].gradients == self.ranked[-1].gradients)
        )

    @cached_property
    def _fitted(self) -> list[Point]:
        return [point for point in self.ranked if not point.limited and point.gradients > 0]

    @cached_property
    def stalled(self) -> bool:
        """Beyond noise, the error hardly falls, or has stopped falling by the largest budget."""
        points = self._fitted
        slope = _slope(points)
        if self.direct or (slope.value > -1 / STALL_EXPONENT and slope.low > -1 / WORST_EXPONENT):
            return True
        if len(points) < 3:
            return False
        before, last = _slope(points[:-1]), _slope(points[-2:])
        noise = math.hypot(before.high - before.value, last.value - last.low)
        return last.value > -1 / STALL_EXPONENT and last.value - before.value > noise

    @cached_property
    def exponent(self) -> Interval:
        """k in: gradients are proportional to rmse^-k."""
        slope = _slope(self._fitted)
        if self.stalled or slope.value > -1 / STALL_EXPONENT or slope.high >= 0:
            return Interval()
        return Interval(-1 / slope.value, -1 / slope.low, -1 / slope.high)

    def price(self, rmse: float) -> Price:
        """The interval's ends come from those of the errors and the times."""
        points = self.ranked
        errors = [point.rmse for point in points]
        low, high = self._least_seconds(rmse), self._most_seconds(rmse)
        if errors[-1] > rmse:
            return Price(self, Interval(math.inf, low, high))
        at = _holds_from(errors, rmse)
        seconds = self._interpolate(errors, [point.seconds for point in points], at, rmse)
        gradients = self._interpolate(errors, [point.gradients for point in points], at, rmse)
        return Price(self, Interval(seconds, min(low, seconds), max(high, seconds)), gradients, points[at])

    def _least_seconds(self, rmse: float) -> float:
        errors, seconds = [point.rmse_low for point in self.ranked], [point.seconds_low for point in self.ranked]
        if any(map(math.isnan, errors + seconds)):
            return 0.0
        if min(errors) <= rmse:
            return self._interpolate(errors, seconds, next(i for i, error in enumerate(errors) if error <= rmse), rmse)
        return math.inf if self.stalled else seconds[-1] * min(errors[-1] / rmse, 1e30) ** BEST_EXPONENT

    def _most_seconds(self, rmse: float) -> float:
        errors, seconds = [point.rmse_high for point in self.ranked], [point.seconds_high for point in self.ranked]
        if any(map(math.isnan, errors + seconds)):
            return math.inf
        if errors[-1] <= rmse:
            return self._interpolate(errors, seconds, _holds_from(errors, rmse), rmse)
        return math.inf if self.stalled else seconds[-1] * min(errors[-1] / rmse, 1e30) ** WORST_EXPONENT

    def _interpolate(self, errors: Sequence[float], costs: Sequence[float], at: int, rmse: float) -> float:
        """Between two points the error is a power of the gradients, and a cost is linear in them: time has a set-up."""
        before, after = self.ranked[at - 1].gradients, self.ranked[at].gradients
        if at == 0 or errors[at] <= 0 or math.isinf(errors[at - 1]) or not 0 < before < after:
            return costs[at]
        gradients = before * (after / before) ** (
            math.log(errors[at - 1] / rmse) / math.log(errors[at - 1] / errors[at])
        )
        return costs[at - 1] + (costs[at] - costs[at - 1]) * (gradients - before) / (after - before)


def curves(summary: pd.DataFrame) -> dict[str, list[Curve]]:
    """Each problem's curves, from the summary table."""
    points: dict[tuple[str, str], list[Point]] = {}
    columns = ["problem", "method", *(field.name for field in fields(Point))]
    for problem, method, *values in summary[columns].itertuples(index=False, name=None):
        points.setdefault((problem, method), []).append(Point(*values))
    found: dict[str, list[Curve]] = {}
    for (problem, method), along in points.items():
        found.setdefault(problem, []).append(Curve(problem, method, along))
    return found


def _slope(points: Sequence[Point]) -> Interval:
    return power_fit(
        [point.gradients for point in points],
        [point.rmse for point in points],
        [point.error.log_error for point in points],
    )


def _holds_from(errors: Sequence[float], rmse: float) -> int:
    """The index from which on every error is at most `rmse`: a lucky dip before it does not count."""
    return max((index + 1 for index, error in enumerate(errors) if error > rmse), default=0)
