"""A panel's axes, and the rules and guides that are drawn against them, in Vega-Lite.

A reader of the page can hide series, and the axes then fit the rest. So ticks and guides are expressions of the scales.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langbench.parts.findings import Axis
from langbench.report.plot import Datum, Plot
from langbench.report.style import GREY
from langbench.wording import plain

Spec = dict[str, Any]

VISIBLE = {"filter": "indexof(hidden, datum.number) < 0"}
"""The transform that drops the records of hidden series."""
_TICKS = ((2, (1,)), (0.7, (1, 2, 5)), (0.35, (1, 1.2, 1.5, 2, 3, 4, 5, 6, 8)))
"""The ticks of a logarithmic axis that spans over so many decades. A shorter one gets even ticks."""
_LABEL = {"type": "text", "fill": GREY, "fontSize": 11, "align": "left", "dx": 3}
_OUTLINE = {"stroke": "white", "strokeWidth": 3, "strokeJoin": "round"}


@dataclass(frozen=True)
class Frame:
    """A panel's two position encodings. `prefix` is what Vega-Lite puts before the names of its scales."""

    x: Spec
    y: Spec
    prefix: str

    def pixel(self, field: str, value: object) -> str:
        """An expression for where a value, itself a number or an expression, lies on an axis."""
        return f"scale('{self.prefix}{field}', {value})"

    def length(self, field: str) -> str:
        """An expression for an axis's length in pixels."""
        return f"abs(span(range('{self.prefix}{field}')))"


def position(field: str, axis: Axis, plot: Plot, others: Sequence[Plot], prefix: str) -> Spec:
    """The encoding of x or y. The panel has a scale of its own, and writes its numbers as the figure's `others` do."""
    values = _values(field, [plot])
    scale: Spec = {"type": "log" if axis.log else "linear", "nice": False, "padding": 14}
    ticks: Spec = {
        "title": plain(axis.title),
        "labelExpr": "format(datum.value, '.6~g')",
        "labelOverlap": "greedy",
        "labelSeparation": 4,
        "labelFlush": False,
    }
    if not axis.log:
        scale["zero"] = False
        if all(value == int(value) for value in values):
            ticks["tickMinStep"] = 1
        return {"field": field, "type": "quantitative", "scale": scale, "axis": ticks}
    powers = range(math.floor(math.log10(min(values))) - 2, math.ceil(math.log10(max(values))) + 3)
    ratio = f"domain('{prefix}{field}')[1] / domain('{prefix}{field}')[0]"
    choices = []
    for decades, digits in _TICKS:
        places = [float(f"{digit}e{power}") for power in powers for digit in digits if abs(power) < 308]
        choices.append(f"{ratio} > {10**decades} ? {places} : ")
    ticks |= {
        "values": {"expr": "".join(choices) + "null"},
        "tickCount": {"expr": f"{ratio} > {10 ** _TICKS[-1][0]} ? 100 : 5"},
    }
    drawn = ("y", "low", "high") if field == "y" else (field,)
    if not all(1e-4 <= value <= 1e4 for key in drawn for value in _values(key, others)):
        ticks["labelExpr"] = "replace(replace(format(datum.value, '~e'), 'e+0', ''), '+', '')"
    return {"field": field, "type": "quantitative", "scale": scale, "axis": ticks}


def _values(field: str, plots: Sequence[Plot]) -> list[float]:
    records = (record for plot in plots for record in plot.points + plot.marks + plot.rules)
    return [record[field] for record in records if record.get(field) is not None] or [1]


def margins(plot: Plot, frame: Frame, numbers: Mapping[str, int]) -> Iterator[Spec]:
    """Add invisible layers that give a logarithmic axis some length where a series has only one value on it."""
    for field, encoding in (("x", frame.x), ("y", frame.y)):
        values: dict[str, list[float]] = {}
        for record in plot.points + plot.marks:
            if encoding["scale"]["type"] == "log" and record[field] is not None:
                values.setdefault(record["name"], []).append(record[field])
        records = [
            {"name": plain(name), "number": numbers[name], field: own[0] * factor}
            for name, own in values.items()
            if max(own) < min(own) * (1 + 1e-9)
            for factor in (1 / 1.4, 1.4)
        ]
        mark = {"type": "text", "text": ""}
        yield {"data": {"values": records}, "transform": [VISIBLE], "mark": mark, "encoding": {field: encoding}}


def guide_lines(plot: Plot, frame: Frame, numbers: Mapping[str, int]) -> Iterator[Spec]:
    """Layers that go under the curves."""
    rule = {"type": "rule", "color": GREY}
    yield _rules(plot, "y", numbers) | {"mark": rule, "encoding": {"y": frame.y}}
    yield _rules(plot, "x", numbers) | {"mark": rule, "encoding": {"x": frame.x}}
    ends = _at(x="datum.left", y="datum.start", x2="datum.left + datum.run", y2="datum.end")
    yield _slopes(plot, frame) | {"mark": rule, "encoding": ends}
    yield {
        "data": {"values": [{key: record[key] for key in ("series", "x", "y")} for record in plot.lines]},
        "mark": {"type": "line", "color": GREY, "strokeWidth": 1.4, "strokeDash": (2, 3), "clip": True},
        "encoding": _at(x=frame.pixel("x", "datum.x"), y=frame.pixel("y", "datum.y")) | {"detail": {"field": "series"}},
    }


def guide_labels(plot: Plot, frame: Frame, numbers: Mapping[str, int]) -> Iterator[Spec]:
    """Layers that go over the curves. Each label is drawn twice, first as a white outline that keeps it legible."""
    for data, place, rise in (
        (_rules(plot, "y", numbers), {"x": {"value": 0}, "y": frame.y}, -7),  # Falling curves are above it.
        (_rules(plot, "x", numbers), {"x": frame.x, "y": {"value": 0}}, -8),
        (_slopes(plot, frame), _at(x="datum.left + datum.run", y="datum.end - 9 * datum.rank"), 0),
    ):
        for outline in (_OUTLINE, {}):
            yield data | {"mark": _LABEL | {"dy": -rise} | outline, "encoding": place | {"text": {"field": "label"}}}


def _at(**expressions: str) -> Spec:
    return {channel: {"value": {"expr": expression}} for channel, expression in expressions.items()}


def _rules(plot: Plot, axis: str, numbers: Mapping[str, int]) -> Spec:
    records = [{"number": numbers[r["name"]], "label": r["label"], axis: r[axis]} for r in plot.rules if axis in r]
    once = {"aggregate": [{"op": "count", "as": "near"}], "groupby": ["label", axis]}
    return {"data": {"values": records}, "transform": [VISIBLE, once]}


def _slopes(plot: Plot, frame: Frame) -> Spec:
    """Guides fan out in a corner that curves of such slopes leave empty: the lower one, unless a rule is there."""
    if not plot.guides:
        return {"data": {"values": []}}

    def descent(y2: object) -> str:
        return f"({frame.pixel('y', y2)} - {frame.pixel('y', 1)}) / ({frame.pixel('x', 2)} - {frame.pixel('x', 1)})"

    # The labels are pushed apart by their rank, since the guides' ends may be close.
    heights = sorted(guide["y2"] for guide in plot.guides)
    records: list[Datum] = [guide | {"rank": heights.index(guide["y2"]) - 0.5} for guide in plot.guides]
    steepest = max(heights, key=lambda height: abs(math.log(height)))
    width, height = frame.length("x"), frame.length("y")
    rules = [frame.pixel("y", level) for level in sorted({rule["y"] for rule in plot.rules if "y" in rule})]
    steps = [
        ("run", f"min({width} / 5, {height} / 6 / abs({descent(steepest)}))"),
        ("drop", f"abs({descent(steepest)}) * datum.run"),
        ("moved", " || ".join(f"{line} > {height} - datum.drop - 46" for line in rules) or "false"),
        ("left", f"datum.moved != {str(steepest < 1).lower()} ? 10 : {width} - datum.run - 70"),
        ("start", f"(datum.moved ? datum.drop + 10 : {height} - 14)" + " - datum.drop" * (steepest < 1)),
        ("end", f"datum.start + {descent('datum.y2')} * datum.run"),
    ]
    transforms = [{"calculate": expression, "as": name} for name, expression in steps]
    return {"data": {"values": records}, "transform": [*transforms, {"filter": "isFinite(datum.end)"}]}
