"""A method's points on one problem: how fast its error falls, and what a given accuracy costs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from langbench.plugin import Interval, power_fit
from langbench_standard.studies.cost.points import B2_GOAL, Point

if TYPE_CHECKING:
    import pandas as pd

STALL_EXPONENT = 6
"""Euler's exponent is 3, and that of a scheme of order 1/2 is 4. An error that falls slower than this has stalled."""
WORST_EXPONENT = 3
"""The upper end of an interval of cost is carried past the largest budget at Euler's rate."""

Currency = Literal["seconds", "gradients"]


@dataclass(frozen=True, eq=False)
class Price:
    """What an accuracy costs a method. Where no budget reached it, this is what the largest cost."""

    curve: Curve
    seconds: Interval
    work: Interval
    """In gradients."""
    point: Point | None = None
    """The first point from which the accuracy holds."""

    @property
    def bound(self) -> str:
        """> if no budget was enough; ≤ if the smallest was, so that a smaller one might do."""
        if self.point is None:
            return ">"
        return "≤" if self.point is self.curve.ranked[0] and not self.curve.direct else ""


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
    written: str = ""
    """Its expression as the study wrote it, with sweeps expanded."""
    departures: Sequence[str] = ()
    """A sentence for each of its parts that differs from its paper."""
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
        if (at := _holds_from([point.rmse for point in points], rmse)) == len(points):
            last = (points or self.points)[-1]
            return Price(self, Interval(last.seconds), Interval(last.gradients))
        seconds = self._cost(rmse, [(point.seconds, point.seconds_low, point.seconds_high) for point in points])
        return Price(self, seconds, self._cost(rmse, [(point.gradients,) * 3 for point in points]), points[at])

    def _cost(self, rmse: float, intervals: Sequence[Sequence[float]]) -> Interval:
        costs, lows, highs = np.transpose(intervals)
        gradients, errors, least, most = np.transpose(
            [(point.gradients, point.rmse, point.rmse_low, point.rmse_high) for point in self.ranked]
        )
        value = cost_to_reach(rmse, errors, gradients, costs)
        if np.isnan([least, most, lows, highs]).any():
            return Interval(value, 0.0, math.inf)
        low = cost_to_reach(rmse, np.minimum.accumulate(least), gradients, lows)
        high = cost_to_reach(rmse, most, gradients, highs)
        if math.isinf(high) and not self.stalled:
            high = float(highs[-1] * min(most[-1] / rmse, 1e30) ** WORST_EXPONENT)
        return Interval(value, min(low, value), max(high, value))

    def price_of_goal(self, score: str, goal: float = B2_GOAL) -> Price:
        """What it costs for a b², which is a column of `summary`, to fall to its goal.

        Only the budgets count that lie above the last at which a run diverged or was skipped: at that budget, the runs
        that finished would be a biased sample. b² is floored at a tenth of the goal, since a fall to rounding error
        would make the interpolated cost too low.
        """
        lost = max((point.budget for point in self.points if point.status in ("diverged", "skipped")), default=0)
        points = []
        for point in self.points:
            ends = [getattr(point, score + end) if point.budget > lost else math.nan for end in ("", "_low", "_high")]
            value, low, high = np.sqrt(np.maximum(ends, goal / 10)).tolist()
            # An estimator that is exact from any state does not make the draws so.
            trivial = point.trivial and not score.startswith("law")
            points.append(replace(point, rmse=value, rmse_low=low, rmse_high=high, trivial=trivial))
        return replace(self, points=points).price(math.sqrt(goal))


def cost_to_reach(goal: float, errors: Any, gradients: Any, costs: Any) -> float:
    """The cost from which the errors stay at or under the goal; infinite if the last is above it.

    Between two points the error is a power of the gradients, and a cost is linear in them: time has a set-up.
    """
    if (at := _holds_from(errors, goal)) == len(errors):
        return math.inf
    before, after = gradients[at - 1], gradients[at]
    if at == 0 or errors[at] <= 0 or not math.isfinite(errors[at - 1]) or not 0 < before < after:
        return float(costs[at])
    share = math.log(errors[at - 1] / goal) / math.log(errors[at - 1] / errors[at])
    return float(np.interp(before * (after / before) ** share, [before, after], [costs[at - 1], costs[at]]))


def curves(summary: pd.DataFrame) -> dict[str, list[Curve]]:
    """Each problem's curves, from the summary table."""
    points: dict[tuple[str, str], list[Point]] = {}
    known = [field.name for field in fields(Point) if field.name in summary]
    for problem, method, *values in summary[["problem", "method", *known]].itertuples(index=False, name=None):
        points.setdefault((problem, method), []).append(Point(**dict(zip(known, values, strict=True))))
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


def _holds_from(errors: Iterable[float], rmse: float) -> int:
    """The index from which on every error is at most `rmse`: a lucky dip before it does not count."""
    return max((index + 1 for index, error in enumerate(errors) if not error <= rmse), default=0)
