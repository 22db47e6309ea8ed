"""A method's points on one problem: how fast its error falls, and what a given accuracy costs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from langbench.plugin import Interval, power_fit
from langbench_standard.studies.cost.points import Point

if TYPE_CHECKING:
    import pandas as pd

STALL_EXPONENT = 6
"""Euler's exponent is 3, and that of a scheme of order 1/2 is 4. An error that falls slower than this has stalled."""
BEST_EXPONENT, WORST_EXPONENT = 2, 3
"""How an interval of cost is carried past the largest budget: at the Monte Carlo rate below, at Euler's above."""

Currency = Literal["seconds", "gradients"]


@dataclass(frozen=True, eq=False)
class Price:
    """What an accuracy costs a method. Its values are infinite where no budget reached the accuracy."""

    curve: Curve
    seconds: Interval
    work: Interval
    """In gradients."""
    point: Point | None = None
    """The first point from which the accuracy holds."""

    @property
    def gradients(self) -> float:
        return self.work.value

    def cost(self, currency: Currency) -> Interval:
        return self.seconds if currency == "seconds" else self.work

    @property
    def at_most(self) -> bool:
        """The smallest budget was already enough, so that a smaller one might do."""
        return self.point is self.curve.ranked[0] and not self.curve.direct


@dataclass(frozen=True)
class Curve:
    problem: str
    method: str
    """The name that it is shown under."""
    points: Sequence[Point]
    """By rising budget."""
    expression: str
    """Its canonical name, which a label may hide."""
    cpus: frozenset[str] = frozenset()
    """The kinds of CPU that timed it. It is empty unless the study has several."""
    hindsight: bool = False
    """It is one of a sweep of steps, so that picking it is a search that is not charged."""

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
        """What this error costs. The ends of each interval come from those of the errors and the times."""
        points = self.ranked
        gradients = [point.gradients for point in points]
        times = ([getattr(point, key) for point in points] for key in ("seconds", "seconds_low", "seconds_high"))
        at = _holds_from([point.rmse for point in points], rmse)
        seconds, work = self._cost(rmse, at, *times), self._cost(rmse, at, gradients, gradients, gradients)
        return Price(self, seconds, work, points[at] if at < len(points) else None)

    def _cost(self, rmse: float, at: int, costs: list[float], lows: list[float], highs: list[float]) -> Interval:
        low, high = self._least_cost(rmse, lows), self._most_cost(rmse, highs)
        if at == len(self.ranked):
            return Interval(math.inf, low, high)
        value = self._interpolate([point.rmse for point in self.ranked], costs, at, rmse)
        return Interval(value, min(low, value), max(high, value))

    def _least_cost(self, rmse: float, costs: list[float]) -> float:
        errors = [point.rmse_low for point in self.ranked]
        if any(map(math.isnan, errors + costs)):
            return 0.0
        if min(errors) <= rmse:
            return self._interpolate(errors, costs, next(i for i, error in enumerate(errors) if error <= rmse), rmse)
        return math.inf if self.stalled else costs[-1] * min(errors[-1] / rmse, 1e30) ** BEST_EXPONENT

    def _most_cost(self, rmse: float, costs: list[float]) -> float:
        errors = [point.rmse_high for point in self.ranked]
        if any(map(math.isnan, errors + costs)):
            return math.inf
        if errors[-1] <= rmse:
            return self._interpolate(errors, costs, _holds_from(errors, rmse), rmse)
        return math.inf if self.stalled else costs[-1] * min(errors[-1] / rmse, 1e30) ** WORST_EXPONENT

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
    cpus: dict[tuple[str, str], set[str]] = {}
    for problem, method, kinds in summary.reindex(columns=["problem", "method", "cpu"]).dropna().to_numpy():
        cpus.setdefault((problem, method), set()).update(kinds.split("; "))
    found: dict[str, list[Curve]] = {}
    for (problem, method), along in points.items():
        curve = Curve(problem, method, along, method, frozenset(cpus.get((problem, method), ())))
        found.setdefault(problem, []).append(curve)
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
