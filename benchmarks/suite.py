"""The tables and figure of docs/leaderboard.md, from a run of the suite: python -m benchmarks.suite results/suite"""

import argparse
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import langbench
from benchmarks.common import DOCS, publish
from langbench.registry import Registry
from langbench_standard.studies.cost.caveats import spread_notes
from langbench_standard.studies.cost.curves import curves
from langbench_standard.studies.cost.standings import Cell, Standing, cells, relative, standings
from langbench_standard.studies.wording import bracketed, short

BASELINE = "nuts"
Grid = Mapping[str, Mapping[str, Cell]]


def ratios(grid: Grid, method: str) -> list[float]:
    """Its gradients over the baseline's on each target; NaN where it never gets there."""
    return [
        relative(column, method, BASELINE, "gradients") if column[method].price else math.nan
        for column in grid.values()
    ]


def draw(grid: Grid, ranked: Sequence[Standing], path: Path) -> None:
    figure = Figure(figsize=(11.5, 4.6), dpi=110, layout="constrained")
    axes, colours = figure.subplots(), colormaps["RdBu_r"].with_extremes(bad="0.85")
    values = np.array([[*ratios(grid, each.method), each.gradients.value] for each in ranked])
    axes.pcolormesh(values, norm=LogNorm(1 / 20, 20), cmap=colours, edgecolors="white", linewidth=1.5)
    for (row, column), value in np.ndenumerate(values):
        text, target = short(value, 2) or "never", [*grid.values(), None][column]
        if target and (own := target[ranked[row].method]).price:
            bound = "<" if not target[BASELINE].price else "≤" * own.price.at_most
            text = bound + text + "†" * bool(spread_notes(own.last))
        colour, weight = "white" if abs(math.log(value)) > 1.8 else "black", "normal" if target else "bold"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=8.5, color=colour, weight=weight)
    names = [f"{each.rank}{'=' * each.tied}  {each.method}" for each in ranked]
    names = [name.replace(" + ", "\n+ ") if len(name) > 35 else name for name in names]
    axes.set_yticks(np.arange(len(ranked)) + 0.5, names, size=9)
    titles = [title.replace(" ", "\n") for title in (*grid, "Geometric mean")]
    axes.set_xticks(np.arange(len(titles)) + 0.5, titles, size=8)
    axes.set(ylim=(len(ranked), 0), frame_on=False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_title(f"Gradients to b² = 0.01, warm-up included, relative to {BASELINE}", loc="left", weight="bold")
    legend = (
        f"<: {BASELINE} never got there.   ≤: the smallest budget was enough.   †: the chains' variance is far off."
    )
    axes.set_xlabel(legend, loc="left", size=8.5)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="put the tables and the figure in the docs")
    arguments = parser.parse_args()
    grid = cells(curves(langbench.load(arguments.folder).summary))
    ranked, rows = standings(grid, BASELINE), []
    for each in ranked:
        fewer = sum(ratio < 1 for ratio in ratios(grid, each.method))
        missed = [target for target, column in grid.items() if not column[each.method].price]
        numbers = [bracketed(each.gradients), short(each.seconds, 2), str(fewer), ", ".join(missed)]
        rows.append([f"{each.rank}{'=' * each.tied}", f"`{each.method}`", *numbers])
    header = [
        "Rank",
        "Method",
        "Gradients",
        "Seconds",
        f"Targets with fewer gradients, of {len(grid)}",
        "Never reaches",
    ]
    publish("suite", header, rows, arguments.write)
    floors = [
        [target, f"`{method}`", f"{own.last.budget:,}", short(own.last.b2_avg, 2), short(own.last.b2_bias, 2)]
        for target, column in grid.items()
        if any(own.price for own in column.values())
        for method, own in column.items()
        if own.last.b2_bias > max(own.last.b2_avg / 3, 1e-3)
    ]
    publish("floors", ["Target", "Method", "Gradients", "`b2_avg`", "`b2_bias`"], floors, arguments.write)
    print(f"The default of estimate is {Registry.load().default('transition')}.")
    if arguments.write:
        draw(grid, ranked, DOCS / "images" / "suite.png")


if __name__ == "__main__":
    main()
