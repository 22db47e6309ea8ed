"""A panel's description, reduced to the records that its axes can show."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from langbench.parts.findings import Axis, Figure, Mark, Panel, Rule, Series
from langbench.report.text import cell
from langbench.wording import plain

Datum = dict[str, Any]
TOOLTIP_DIGITS = 4


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    points: list[Datum]
    marks: list[Datum]
    rules: list[Datum]
    """A rule has a record for each series within its reach, so that it goes when they are all hidden."""
    guides: list[Datum]
    """A stretch of each slope guide. The chart moves and scales it to fit the axes."""
    lines: list[Datum]
    """The points of the series whose role is "guide"."""

    @property
    def names(self) -> set[str]:
        return {record["name"] for record in self.points + self.marks}

    @cached_property
    def non_monotone(self) -> set[int]:
        """The series whose x both rises and falls, as noisy times may. A band could not follow their line."""
        moves = {(a["series"], a["x"] < b["x"]) for a, b in pairwise(self.points) if a["series"] == b["series"]}
        return {series for series, rises in moves if (series, not rises) in moves}


def plots(figure: Figure) -> list[Plot]:
    """A plot for each of the figure's panels that has something to draw."""
    return [plot for panel in figure.panels if (plot := _plot(panel, panel.x or figure.x, panel.y or figure.y)).names]


def _plot(panel: Panel, x: Axis, y: Axis) -> Plot:
    points: list[Datum] = []
    marks: list[Datum] = []
    lines: list[Datum] = []
    for index, series in enumerate(panel.series):
        own = list(_points(series, index, x, y))
        (lines if series.role == "guide" else points).extend(own)
        marks += [record for mark in series.marks if (record := _mark(series.name, mark, own, x, y))]
    rules = [record for rule in panel.rules for record in _rule(rule, x if rule.axis == "x" else y, points + marks)]
    slopes = panel.slopes if x.log and y.log and len({record["x"] for record in points}) > 1 else ()
    guides = [{"label": plain(slope.label), "x": 1, "y": 1, "x2": 2, "y2": 2**slope.power} for slope in slopes]
    return Plot(plain(panel.title), x, y, points, marks, rules, guides, lines)


def _points(series: Series, index: int, x: Axis, y: Axis) -> Iterator[Datum]:
    lows, highs = (series.y if ends is None else ends for ends in (series.low, series.high))
    for order, (across, up, low, high) in enumerate(zip(series.x, series.y, lows, highs, strict=True)):
        if _plottable(across, x) is None or (value := _plottable(up, y)) is None:
            continue
        record = {"name": series.name, "series": index, "order": order, "role": series.role, "x": float(across)}
        if series.role in ("trace", "cloud"):  # These have no tooltips, which would be most of the page's size.
            yield record | {"y": value}
            continue
        # On a log axis an interval that reaches zero has no lower end: it is drawn a decade down.
        floor = value / 10 if y.log and low is not None and low <= 0 else _plottable(low, y)
        tip = _tooltip_lines({y.title: value})
        if low is not None and high is not None and low < high:
            tip.append(["95% interval", " to ".join(cell(float(end), TOOLTIP_DIGITS) for end in (low, high))])
        tip += _tooltip_lines({x.title: float(across), **(series.details[order] if series.details else {})})
        yield record | {"y": value, "low": floor, "high": _plottable(high, y), "tip": tip}


def _mark(name: str, mark: Mark, points: Sequence[Datum], x: Axis, y: Axis) -> Datum | None:
    """A mark on one of these points shares that point's tooltip, and adds its label to it."""
    across, up = _plottable(mark.x, x), _plottable(mark.y, y)
    if across is None or (up is None and mark.y is not None):
        return None
    under = (point.get("tip") for point in points if (point["x"], point["y"]) == (across, up))
    tip = next(under, None) or _tooltip_lines({y.title: up, x.title: across})
    tip += [*_tooltip_lines(mark.details), ["note", plain(mark.label)]]
    return {"name": name, "label": plain(mark.label), "x": across, "y": up, "tip": tip}


def _rule(rule: Rule, axis: Axis, records: Sequence[Datum]) -> list[Datum]:
    if (value := _plottable(rule.value, axis)) is None:
        return []
    if axis.log and rule.reach < math.inf:
        records = [record for record in records if 1 / rule.reach <= (record[rule.axis] or 0) / value <= rule.reach]
    names = dict.fromkeys(record["name"] for record in records)
    return [{"name": name, "label": plain(rule.label), rule.axis: value} for name in names]


def _tooltip_lines(values: Mapping[str, object]) -> list[list[str]]:
    return [[plain(key), text] for key, value in values.items() if (text := cell(value, TOOLTIP_DIGITS))]


def _plottable(value: float | None, axis: Axis) -> float | None:
    return float(value) if value is not None and math.isfinite(value) and (value > 0 or not axis.log) else None
