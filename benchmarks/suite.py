"""The tables and figure of docs/leaderboard.md, from a run of the suite: python -m benchmarks.suite results/suite"""

import argparse
import re
from pathlib import Path

import langbench
from benchmarks.common import publish
from benchmarks.grid import draw_grid
from langbench.plugin import Table
from langbench_standard.studies.cost.curves import curves
from langbench_standard.studies.cost.ranking import counts, mean_ratio, prices, relative
from langbench_standard.studies.wording import bracketed

LABELS = {"nuts [sampler]": "BlackJAX's NUTS"}


def draw(grid: Table) -> None:
    """The page's grid, without its seconds, which depend on the machine."""
    cells = [
        (f"{place}  " + re.sub(r" \[.*differs from its paper\]", " ‡", str(name)), column, cell)
        for place, name, *row in grid.rows
        for column, cell in zip(grid.columns[2:], row, strict=True)
        if column != "Overall seconds"
    ]
    key = grid.caption.replace("see the remarks in its evidence", "the report has a caveat").partition(" Ranks go")[0]
    title = "Gradients for draws as good as 100 exact ones, warm-up included, relative to nuts"
    draw_grid(
        "suite", title, f"Blue is cheaper, red costlier, and grey not reached. {key} ‡: differs from its paper.", cells
    )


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
        draw(grid_table)


if __name__ == "__main__":
    main()
