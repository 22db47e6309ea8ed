"""The tables and figure of docs/leaderboard.md, from a run of the suite: python -m benchmarks.suite results/suite"""

import argparse
import re
from pathlib import Path

import vl_convert

import langbench
from benchmarks.common import DOCS, publish
from langbench.plugin import Cell, Table
from langbench.report.style import shade
from langbench.report.text import wrapped
from langbench_standard.studies.cost.curves import curves
from langbench_standard.studies.cost.ranking import counts, mean_ratio, prices, relative
from langbench_standard.studies.wording import bracketed

LABELS = {"nuts [sampler]": "BlackJAX's NUTS"}
COLUMN, ROW = 54, 24
"""The pixels of a cell."""


def draw(grid: Table, path: Path) -> None:
    """The page's grid, without its seconds, which depend on the machine. A star becomes bold type."""
    marks = []
    for place, name, *cells in grid.rows:
        method = re.sub(r" \[.*differs from its paper\]", " ‡", str(name))
        for column, cell in zip(grid.columns[2:], cells, strict=True):
            colour = shade(cell.ratio) if isinstance(cell, Cell) else ""
            text = {"text": str(cell).replace("*", ""), "bold": "*" in str(cell)}
            marks.append({"method": f"{place}  {method}", "column": column, "colour": colour or "white"} | text)
    key = grid.caption.replace("*:", "Bold:").replace("see the remarks in its evidence", "the report has a caveat")
    key = key.partition(" Ranks go")[0] + " ‡: differs from its paper."
    across = {"orient": "top", "labelAngle": 0, "labelExpr": "split(datum.label, ' ')", "labelPadding": 16}
    chart = {
        "title": {
            "text": "Gradients for draws as good as 100 exact ones, warm-up included, relative to nuts",
            "subtitle": wrapped(f"Blue is cheaper, red costlier, and grey not reached. {key}", 18 * COLUMN, 4.8),
            "anchor": "start",
            "subtitleFontSize": 11,
            "offset": 8,
        },
        "data": {"values": [mark for mark in marks if mark["column"] != "Overall seconds"]},
        "width": {"step": COLUMN},
        "height": {"step": ROW},
        "encoding": {
            "x": {"field": "column", "sort": None, "title": None, "axis": across},
            "y": {"field": "method", "sort": None, "title": None, "axis": {"labelLimit": 400, "labelFontSize": 11}},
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
    path.write_bytes(vl_convert.vegalite_to_png(chart, scale=1.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="put the table and the figure in the docs")
    arguments = parser.parse_args()
    results = langbench.load(arguments.folder)
    stored = set(results.summary["method"])
    labels = {method: label for method, label in LABELS.items() if method in stored}
    findings = results.select(labels=labels).findings
    print(*(item for item in findings.verdict if isinstance(item, str)), sep="\n")

    columns: dict[str, list[str]] = {method: [] for method in results.summary["method"]}
    for score in ("law_b2_max", "b2_avg"):
        grid = prices(curves(results.summary), score)
        for method, cells in columns.items():
            reached = [column for column in grid.values() if method in column and counts(column[method])]
            both = [relative(column, method, "nuts", "gradients") for column in reached if counts(column["nuts"])]
            overall = mean_ratio(both)
            cells.append(f"{len(reached)}: {overall.bound}{bracketed(overall.interval)}".removesuffix(": "))
    grid_table = next(item for item in findings.verdict if isinstance(item, Table))
    order = [str(row[1]).partition(" [")[0] for row in grid_table.rows]
    rows = [[labels.get(method, method), *cells] for method, cells in columns.items()]
    rows.sort(key=lambda row: order.index(row[0]) if row[0] in order else len(order))
    rows = [[f"`{name}`" if name in stored else name, law * (name in order), mean] for name, law, mean in rows]
    publish("suite", ["Method", "By the law", "By the mean"], rows, arguments.write)
    if arguments.write:
        draw(grid_table, DOCS / "images" / "suite.png")


if __name__ == "__main__":
    main()
