"""The tables and figure of docs/leaderboard.md, from a run of the suite: python -m benchmarks.suite results/suite"""

import argparse
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import vl_convert

import langbench
from benchmarks.common import DOCS, publish
from langbench_standard.studies.cost.caveats import spread_notes
from langbench_standard.studies.cost.curves import curves
from langbench_standard.studies.cost.standings import Cell, Standing, cells, relative, standings
from langbench_standard.studies.wording import bracketed, short

BASELINE = "nuts"
Grid = Mapping[str, Mapping[str, Cell]]


def ratios(grid: Grid, method: str) -> list[float]:
    """Its gradients over the baseline's on each target; NaN where that does not count."""
    return [
        relative(column, method, BASELINE, "gradients") if column[method].counts else math.nan
        for column in grid.values()
    ]


def draw(grid: Grid, ranked: Sequence[Standing], path: Path) -> None:
    """As a heat map, blue where a method needs fewer gradients than the baseline."""
    marks = []
    for each in ranked:
        name = f"{each.rank}{'=' * each.tied}  {each.method}"
        for target, ratio in zip(
            [*grid, "Geometric mean"], [*ratios(grid, each.method), each.gradients.value], strict=True
        ):
            text = short(ratio, 2) or "never"
            if target in grid and (own := grid[target][each.method]).price and not own.counts:
                text = "narrow"
            elif target in grid and own.price:
                bound = "≤" * own.price.at_most if grid[target][BASELINE].price else "<"
                text = bound + text + "†" * bool(spread_notes(own.last))
            marks.append({"method": name, "target": target, "text": text, "log": math.log10(ratio) if ratio > 0 else 0})
    shades = {"field": "log", "type": "quantitative", "legend": None}
    shades["scale"] = {
        "domain": [-1, 0, 1],
        "range": ["#4393c3", "#f7f7f7", "#d6604d"],
        "clamp": True,
        "interpolate": "rgb",
    }
    shades["condition"] = {"test": "datum.text == 'never' || datum.text == 'narrow'", "value": "#cccccc"}
    across = {"orient": "top", "labelAngle": 0, "labelExpr": "split(datum.label, ' ')"}
    down = {
        "labelLimit": 400,
        "labelExpr": "length(datum.label) > 40 ? split(replace(datum.label, ' + ', '|+ '), '|') : datum.label",
    }
    chart = {
        "title": {
            "text": f"Gradients to b² = 0.01, warm-up included, relative to {BASELINE}",
            "subtitle": "Ranked by targets reached. ≤: the least budget sufficed. †: the variance is far too large. "
            "narrow: reached by chains that miss most of the variance, and not counted.",
            "anchor": "start",
        },
        "data": {"values": marks},
        "width": {"step": 58},
        "height": {"step": 30},
        "encoding": {
            "x": {"field": "target", "sort": None, "title": None, "axis": across | {"labelPadding": 16}},
            "y": {"field": "method", "sort": None, "title": None, "axis": down},
        },
        "layer": [
            {"mark": {"type": "rect", "stroke": "white"}, "encoding": {"color": shades}},
            {"mark": "text", "encoding": {"text": {"field": "text"}}},
        ],
        "config": {"axis": {"ticks": False, "domain": False, "labelPadding": 6}, "view": {"stroke": None}},
    }
    path.write_bytes(vl_convert.vegalite_to_png(chart, scale=1.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="put the tables and the figure in the docs")
    arguments = parser.parse_args()
    grid = cells(curves(langbench.load(arguments.folder).summary))
    ranked, rows = standings(grid, BASELINE), []
    for each in ranked:
        fewer = sum(ratio < 1 for ratio in ratios(grid, each.method))
        missed = [target for target, column in grid.items() if not column[each.method].counts]
        numbers = [bracketed(each.gradients), short(each.seconds, 2), str(fewer), ", ".join(missed)]
        rows.append([f"{each.rank}{'=' * each.tied}", f"`{each.method}`", *numbers])
    header = [
        "Rank",
        "Method",
        "Gradients",
        "Seconds",
        f"Targets with fewer gradients, of {len(grid)}",
        "Not reached",
    ]
    publish("suite", header, rows, arguments.write)
    floors = [
        [target, f"`{method}`", f"{own.last.budget:,}", short(own.last.b2_avg, 2), short(own.last.b2_bias, 2)]
        for target, column in grid.items()
        if any(own.counts for own in column.values())
        for method, own in column.items()
        if own.last.b2_bias > max(own.last.b2_avg / 3, 1e-3)
    ]
    publish("floors", ["Target", "Method", "Gradients", "`b2_avg`", "`b2_bias`"], floors, arguments.write)
    if arguments.write:
        draw(grid, ranked, DOCS / "images" / "suite.png")


if __name__ == "__main__":
    main()
