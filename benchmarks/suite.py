"""The tables and figure of docs/leaderboard.md, from a run of the suite: python -m benchmarks.suite results/suite"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import vl_convert

import langbench
from benchmarks.common import DOCS, publish
from langbench_standard.studies.cost.caveats import spread_notes
from langbench_standard.studies.cost.curves import curves
from langbench_standard.studies.cost.ranking import Grid, Rank, counts, ranks, relative
from langbench_standard.studies.wording import bracketed, short

BASELINE = "nuts"


def ratios(grid: Grid, method: str) -> list[float]:
    """Its gradients over the baseline's on each target; NaN where that does not count."""
    return [
        relative(column, method, BASELINE, "gradients").value if counts(column[method]) else math.nan
        for column in grid.values()
    ]


def draw(grid: Grid, ranked: Sequence[Rank], path: Path) -> None:
    """As a heat map, blue where a method needs fewer gradients than the baseline."""
    marks = []
    for each in ranked:
        name = f"{each.place}  {each.method}"
        for target, ratio in zip(
            [*grid, "Geometric mean"], [*ratios(grid, each.method), each.gradients.value], strict=True
        ):
            text = short(ratio, 2) or "never"
            if target in grid and (own := grid[target][each.method]).point and not counts(own):
                text = "narrow"
            elif target in grid and own.point:
                bound = relative(grid[target], each.method, BASELINE, "gradients").bound
                text = bound + text + "†" * bool(spread_notes(own.curve.points[-1]))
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
    grid = {
        name: {c.method: c.price_of_goal("b2_avg") for c in along}
        for name, along in curves(langbench.load(arguments.folder).summary).items()
    }
    ranked, rows = ranks(grid, BASELINE), []
    for each in ranked:
        fewer = sum(ratio < 1 for ratio in ratios(grid, each.method))
        missed = [target for target, column in grid.items() if not counts(column[each.method])]
        numbers = [bracketed(each.gradients.interval), str(each.seconds), str(fewer), ", ".join(missed)]
        rows.append([f"{each.place}", f"`{each.method}`", *numbers])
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
        [
            target,
            f"`{method}`",
            f"{own.curve.points[-1].budget:,}",
            short(own.curve.points[-1].b2_avg, 2),
            short(own.curve.points[-1].b2_bias, 2),
        ]
        for target, column in grid.items()
        if any(counts(own) for own in column.values())
        for method, own in column.items()
        if own.curve.points[-1].b2_bias > max(own.curve.points[-1].b2_avg / 3, 1e-3)
    ]
    publish("floors", ["Target", "Method", "Gradients", "`b2_avg`", "`b2_bias`"], floors, arguments.write)
    if arguments.write:
        draw(grid, ranked, DOCS / "images" / "suite.png")


if __name__ == "__main__":
    main()
