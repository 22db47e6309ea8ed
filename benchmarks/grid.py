"""A verdict's grid as a figure of the manual."""

from collections.abc import Sequence

import vl_convert

from benchmarks.common import DOCS
from langbench.plugin import Cell
from langbench.report.style import shade
from langbench.report.text import wrapped

COLUMN, ROW = 54, 24
"""The pixels of a cell."""


def draw_grid(name: str, title: str, key: str, cells: Sequence[tuple[str, str, object]]) -> None:
    """Write docs/images/NAME.png. Each cell follows the names of its row and its column. A star becomes bold type."""
    marks = []
    for row, column, cell in cells:
        colour = shade(cell.ratio) if isinstance(cell, Cell) else ""
        text = {"text": str(cell).replace("*", ""), "bold": "*" in str(cell)}
        marks.append({"row": row, "column": column, "colour": colour or "white"} | text)
    width = COLUMN * (1 + len({column for _, column, _ in cells}))
    across = {"orient": "top", "labelAngle": 0, "labelExpr": "split(datum.label, ' ')", "labelPadding": 16}
    chart = {
        "title": {
            "text": title,
            "subtitle": wrapped(key.replace("*:", "Bold:"), width, 4.8),
            "anchor": "start",
            "subtitleFontSize": 11,
            "offset": 8,
        },
        "data": {"values": marks},
        "width": {"step": COLUMN},
        "height": {"step": ROW},
        "encoding": {
            "x": {"field": "column", "sort": None, "title": None, "axis": across},
            "y": {"field": "row", "sort": None, "title": None, "axis": {"labelLimit": 400, "labelFontSize": 11}},
        },
        "layer": [
            {"mark": {"type": "rect", "stroke": "white"}, "encoding": {"color": {"field": "colour", "scale": None}}},
            {
                "mark": {"type": "text", "fontWeight": {"expr": "datum.bold ? 'bold' : 'normal'"}},
                "encoding": {"text": {"field": "text"}},
            },
        ],
        "config": {"axis": {"ticks": False, "domain": False, "labelPadding": 6}, "view": {"stroke": None}},
    }
    (DOCS / "images" / f"{name}.png").write_bytes(vl_convert.vegalite_to_png(chart, scale=1.5))
