"""Vega-Lite specifications. The page and the figure files draw the same ones."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from langbench.parts.findings import Figure
from langbench.report.axes import VISIBLE, Frame, Spec, guide_labels, guide_lines, margins, position
from langbench.report.plot import Datum, Plot, plots
from langbench.report.style import DASHES, GREY, INK, Style
from langbench.report.text import wrapped
from langbench.wording import plain

SMALL, TALL, MEDIUM, LARGE = (400, 300), (440, 420), (600, 380), (880, 520)
"""A panel's width and height."""
AXIS_ROOM, NARROWEST = 60, 280
"""The pixels that go to the axis beside a panel, and a panel's width on a phone."""
CROWDED = 8
"""With more series than this in a panel, bands are fainter and lines thinner."""
THEORY = {"bound": ((6, 4), "dashed"), "expected": ((2, 3), "dotted")}
CROSS = "M-1,-1L1,1M-1,1L1,-1"
MARKS = {
    "[ ]": "M-.55,-1.1H-1.1V1.1H-.55M.55,-1.1H1.1V1.1H.55",
    "*": "M0,-1V1M-.87,-.5L.87,.5M-.87,.5L.87,-.5",
    "| |": "M-1.1,-1.3V1.3M1.1,-1.3V1.3",
}
"""The outlines of marks, by their signs in a panel's key. None is like the symbol of a series."""
WIDTHS = {"column": 234.0, "page": 486.0}
"""In points: 3.25 and 6.75 inches."""
POINTS_PER_PIXEL = 8 / 11
"""At a given width, the ticks and the legend are set in 8 points."""
MOST_LARGE = 4
"""A figure with more panels than this draws even crowded ones side by side."""
CONFIG = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "background": "white",
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "gridColor": "#ececec"},
    "title": {"fontSize": 12, "anchor": "start", "frame": "group", "subtitleColor": GREY},
    "legend": {"labelFontSize": 11, "labelLimit": 0, "symbolLimit": 0, "symbolOpacity": 1},
    "mark": {"aria": False},
}


def page_specs(figure: Figure, drawn: Sequence[Plot], styles: Mapping[str, Style]) -> list[Spec]:
    """A specification for each panel. The page has its own legend, which sets the parameters `hidden` and `focus`."""
    size, numbers = _size(drawn, LARGE if len(drawn) <= MOST_LARGE else TALL), list(styles)
    return [
        _top_level(_panel(plot, drawn, styles, size, legend=None))
        | {
            "title": _title(plot, styles, plot.title, NARROWEST),
            "description": plain(f"{figure.title}: {plot.title}. {plot.y.title} against {plot.x.title}."),
            "autosize": {"type": "pad", "resize": True},
            "usermeta": {
                "series": sorted(map(numbers.index, plot.names)),
                "keys": [[key, sorted(map(numbers.index, names))] for key, names in _keys(plot, styles).items()],
            },
        }
        for plot in drawn
    ]


def file_spec(
    figure: Figure, styles: Mapping[str, Style], width: float | None = None, title: bool | None = None
) -> Spec | None:
    """All panels over one legend; None where there is nothing to draw.

    `width` is that of the whole in pixels, roughly. If `title` is true the figure's title heads it. If it is false, a
    lone panel loses its own title too.
    """
    if not (drawn := plots(figure)):
        return None
    columns = 1 if len(drawn) == 1 else 2 if len(drawn) in (2, 4) else 3
    size = _size(drawn, TALL if columns > 1 else MEDIUM)
    if width:
        columns = max(1, min(columns, int(width // 215)))
        across = round(width / columns - AXIS_ROOM)
        size = across, min(round(0.75 * across), 320)
    used = used_styles(drawn, styles)
    room = columns * (size[0] + AXIS_ROOM) - AXIS_ROOM
    legend = _legend(used, room)
    named = title is not False or len(drawn) > 1
    panels = [
        _panel(plot, drawn, used, size, legend, f"concat_{index}_")
        | {"title": _title(plot, used, plot.title * named, size[0])}
        for index, plot in enumerate(drawn)
    ]
    spec = {"concat": panels, "columns": columns, "resolve": {"scale": {"strokeDash": "independent"}}}
    if title:
        spec["title"] = {"text": wrapped(plain(figure.title), room, 7.5), "fontSize": 14, "frame": "bounds"}
    return _top_level(spec)


def _legend(used: Mapping[str, Style], room: float) -> Spec:
    names = [wrapped(plain(name), room - 30, 5.2) for name in used]
    longest = max(len(line) for lines in names for line in lines)
    return {
        "title": None,
        "orient": "bottom",
        "offset": 10,
        "direction": "horizontal",
        "columns": max(int((room + 15) / (50 + 5.5 * longest)), 1),
        "symbolType": {"expr": f"{[style.key for style in used.values()]}[datum.index]"},
        "symbolSize": 45,
        "symbolStrokeWidth": 0,
        "labelOffset": 18,
        "labelExpr": f"{json.dumps([lines if len(lines) > 1 else lines[0] for lines in names])}[datum.index]",
    }


def used_styles(drawn: Sequence[Plot], styles: Mapping[str, Style]) -> dict[str, Style]:
    """Pick the styles of one figure. Where dashes tell a bound from its measurement, every measurement is solid."""
    names = set().union(*(plot.names for plot in drawn))
    paired = any(r["role"] in THEORY and styles[r["name"]].colour != GREY for plot in drawn for r in plot.points)
    return {
        name: replace(style, dash=DASHES[0]) if paired else style for name, style in styles.items() if name in names
    }


def _size(drawn: Sequence[Plot], crowded: tuple[int, int]) -> tuple[int, int]:
    most = max((len(plot.names) for plot in drawn), default=0)
    return crowded if most > CROWDED else MEDIUM if len(drawn) == 1 and most > CROWDED / 2 else SMALL


def _top_level(spec: Spec) -> Spec:
    return spec | {"params": [{"name": "hidden", "value": []}, {"name": "focus", "value": -1}], "config": CONFIG}


def _panel(
    plot: Plot,
    drawn: Sequence[Plot],
    styles: Mapping[str, Style],
    size: tuple[int, int],
    legend: Spec | None,
    prefix: str = "",
) -> Spec:
    numbers = {name: number for number, name in enumerate(styles)}
    shown = {name: style for name, style in styles.items() if legend or name in plot.names}
    crowded = len(plot.names) > CROWDED
    x = position("x", plot.x, plot, drawn, prefix)
    y = position("y", plot.y, plot, drawn, prefix)
    frame = Frame(x, y, prefix)

    def encoding_of(attribute: str, key: Spec | None = legend) -> Spec:
        scale = {"domain": list(map(plain, shown)), "range": [getattr(style, attribute) for style in shown.values()]}
        return {"field": "name", "type": "nominal", "scale": scale, "legend": key}

    def layer(records: Sequence[Datum], mark: Spec, opacity: float = 1, **encoding: Spec) -> Spec:
        dimmed = {"condition": {"test": "focus >= 0 && datum.number != focus", "value": opacity / 8}, "value": opacity}
        values = [
            {key: value for key, value in record.items() if key != "tip" or mark["type"] == "point"}
            | {"name": plain(record["name"]), "number": numbers[record["name"]], "shape": styles[record["name"]].symbol}
            for record in records
        ]
        return {
            "data": {"values": values},
            "transform": [VISIBLE],
            "mark": mark,
            "encoding": {"x": x, "y": y, "color": encoding_of("colour"), "opacity": dimmed} | encoding,
        }

    def with_role(*wanted: str) -> list[Datum]:
        return [record for record in plot.points if record["role"] in wanted]

    path = {"detail": {"field": "series"}, "order": {"field": "order", "type": "quantitative"}}
    span = {"y": y | {"field": "low"}, "y2": {"field": "high"}}
    ranged = [r for r in with_role("measured", "points") if None not in (r["low"], r["high"]) and r["low"] < r["high"]]
    sizes = Counter(record["series"] for record in plot.points)
    layers = [
        layer(
            [r for r in ranged if r["role"] == "measured" and r["series"] not in plot.non_monotone],
            {"type": "area"},
            0.07 if crowded else 0.15,
            detail=path["detail"],
            **span,
        ),
        layer(with_role("trace"), {"type": "line", "strokeWidth": 0.7}, 1, **path),
        layer(with_role("cloud"), {"type": "circle", "size": 12}, 0.5),
        layer(ranged, {"type": "rule"}, 0.3 if crowded else 0.6, **span),
        layer(
            with_role("measured"),
            {"type": "line", "strokeWidth": 1.2 if crowded else 1.8},
            1,
            **path,
            strokeDash=encoding_of("dash", None),
        ),
        *(
            layer(with_role(role), {"type": "line", "strokeWidth": 1.4, "strokeDash": THEORY[role][0]}, 1, **path)
            for role in THEORY
        ),
        *(  # a line through one point would not show
            layer(
                [record for record in with_role(role) if sizes[record["series"]] == 1],
                {"type": "rule", "strokeWidth": 1.4, "strokeDash": THEORY[role][0], "xOffset": -13, "x2Offset": 13},
                x2={"field": "x"},
            )
            for role in THEORY
        ),
    ]
    # A scale for the shapes would replace the legend's keys.
    symbol, shape = {"type": "point", "filled": True}, {"field": "shape", "type": "nominal", "scale": None}
    layers.append(layer(with_role("measured", "points"), symbol | {"size": 45}, shape=shape))
    for label, sign in _signs(plot).items():
        records = [record for record in plot.marks if record["label"] == label and record["y"] is not None]
        if sign in MARKS:
            layers.append(layer(records, {"type": "point", "shape": MARKS[sign], "size": 190, "strokeWidth": 1.4}))
        else:
            cross = {"type": "point", "shape": CROSS, "size": 30, "strokeWidth": 1.1}
            layers.append(layer(records, cross, color={"value": INK}))
    # Each series has a row of its own for its crosses, from the upper edge upwards, and its symbol beside each.
    edge, row = [record for record in plot.marks if record["y"] is None], {"value": {"expr": "10 - 10 * datum.row"}}
    stacked = {"transform": [VISIBLE, {"window": [{"op": "dense_rank", "as": "row"}], "sort": [{"field": "number"}]}]}
    layers += [
        layer(edge, symbol | {"size": 22, "xOffset": 9}, y=row, shape=shape) | stacked,
        layer(edge, {"type": "point", "shape": CROSS, "size": 55, "strokeWidth": 1.4}, y=row) | stacked,
    ]
    under = [*margins(plot, frame, numbers), *guide_lines(plot, frame, numbers)]
    layers = [*under, *layers, *guide_labels(plot, frame, numbers)]
    return {"width": size[0], "height": size[1], "layer": [each for each in layers if each["data"]["values"]]}


def _signs(plot: Plot) -> dict[str, str]:
    """The sign of each label's marks. In a cloud they may be many, and are small dark crosses."""
    labels = dict.fromkeys(record["label"] for record in plot.marks if record["y"] is not None)
    signs = ["×"] if any(record["role"] == "cloud" for record in plot.points) else list(MARKS)
    return {label: signs[index % len(signs)] for index, label in enumerate(labels)}


def _keys(plot: Plot, styles: Mapping[str, Style]) -> dict[str, set[str]]:
    """The key to a panel's dashes and marks. With each entry are the series that need it."""
    keys: dict[str, set[str]] = defaultdict(set)
    for role, (_, word) in THEORY.items():
        if names := {record["name"] for record in plot.points if record["role"] == role}:
            alone = len(names) == 1 and styles[min(names)].colour == GREY
            keys[f"{word}: {plain(min(names)) if alone else role}"] |= names
    for record in plot.lines:
        keys[f"dotted: {plain(record['name'])}"] |= plot.names
    signs = _signs(plot)
    for record in plot.marks:
        keys[f"{'×' if record['y'] is None else signs[record['label']]} {record['label']}"].add(record["name"])
    return keys


def _title(plot: Plot, styles: Mapping[str, Style], text: str, width: float) -> Spec:
    """The panel's title in as many lines as it takes, over its key."""
    keys = _keys(plot, styles)
    # No-break spaces keep each key on one line, where it fits on one.
    unbroken = " · ".join(" ".join(line.replace(" ", "\xa0") for line in wrapped(key, width, 5.4)) for key in keys)
    key = [line.replace("\xa0", " ").strip(" ·") for line in wrapped(unbroken, width, 5.4)]
    if not text:
        return {"text": key, "fontWeight": "normal", "color": GREY}
    return {"text": wrapped(text, width, 6.3)} | ({"subtitle": key} if keys else {})
