"""Quantiles against the truth's, traces and pairs. Each shows a method's largest budget, and the worst values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import Array, Axis, Figure, Mark, Panel, Quantiles, Rule, Series
from langbench_standard.studies.cost.law.score import TrueLaw
from langbench_standard.studies.cost.law.sketch import Sketch, unpack
from langbench_standard.studies.cost.references import references

if TYPE_CHECKING:
    import pandas as pd

MOST_DRAWN = 500
"""More points than this in a panel would slow the page, and show no more."""


def figures(rows: pd.DataFrame, by_value: pd.DataFrame) -> list[Figure]:
    """The figures of the first data set. Those that the stored runs cannot give are left out."""
    quantiles: list[Panel] = []
    traces: list[Panel] = []
    pairs: list[Panel] = []
    for problem, methods, values, law in _problems(rows, by_value):
        if law:
            quantiles.append(_quantile_panel(problem, methods, law, law.names.index(values[0][1])))
        for method, runs in methods.items():
            if isinstance(kept := runs["draws"].iloc[0], dict):
                draws, divergent = unpack(kept["values"]), unpack(kept["divergent"])
                draws = _evenly(draws, unpack(kept["weights"]) if "weights" in kept else np.ones(len(draws)))
                traces.append(_trace_panel(f"{problem}: {method}", method, draws, values[0], law))
                if len(values) > 1:
                    pairs.append(_pair_panel(f"{problem}: {method}", method, draws, divergent, values, law))
    choice = "The values shown are those with the largest error; `report --value NAME` chooses others."
    first = f"The first replicate at the largest budget. Any lines are the true 5% and 95% quantiles. {choice}"
    found = [
        Figure(
            "quantiles",
            "Quantiles against the truth's",
            Axis("true quantile"),
            Axis("quantile of the draws"),
            quantiles,
            "From 1% to 99%, at the largest budget. Points are medians over the runs, and bands hold 95% of the runs. "
            f"A curve that is flatter than the diagonal is too narrow. {choice}",
        ),
        Figure("traces", "Traces", Axis("share of the run"), Axis("value"), traces, first),
        Figure("pairs", "Pairs of values, with divergences", Axis("value"), Axis("value"), pairs, first),
    ]
    return [figure for figure in found if figure.panels]


def _problems(rows: pd.DataFrame, by_value: pd.DataFrame) -> Iterator[Any]:
    """Each problem, with each method's runs, the place and name of its two worst values, and its true law."""
    if not {"quantiles", "draws"} & set(rows.columns):
        return
    truths = references(rows, "mean")
    runs = rows.reindex(columns=["problem", "method", "status", "dataset", "budget", "names", "quantiles", "draws"])
    runs = _at_largest_budget(runs[runs["status"].eq("ok") & runs["dataset"].eq(0) & runs["method"].notna()])
    errors = _at_largest_budget(by_value)
    for problem, own in runs.groupby("problem", sort=False):
        law = truths["law"].get((problem, 0))
        names = list(own["names"].iloc[0])
        worst = errors[errors["problem"] == problem].groupby("name", sort=False)[["law_b2", "b2"]].max()
        ordered = worst.sort_values(["law_b2", "b2"], ascending=False, kind="stable").index
        chosen = [name for name in ordered if name in (law.names if law else names)] or (law.names if law else names)
        values = [(names.index(name), name) for name in chosen[:2]]
        yield problem, dict(list(own.groupby("method", sort=False))), values, law


def _at_largest_budget(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["budget"] == table.groupby(["problem", "method"])["budget"].transform("max")]


def _quantile_panel(problem: str, methods: dict[str, pd.DataFrame], law: TrueLaw, value: int) -> Panel:
    true, series = law.points[:, value], []
    for method, runs in methods.items():
        if sketches := [Sketch.load(stored, law.places[[value]]) for stored in runs["quantiles"].dropna()]:
            own = np.array([sketch.quantiles(Quantiles.levels)[:, 0] for sketch in sketches])
            low, middle, high = np.quantile(own, [0.025, 0.5, 0.975], axis=0)
            details = [{"level": f"{100 * level:g}%"} for level in Quantiles.levels]
            series.append(Series(method, true, middle, low, high, details=details))
    return Panel(f"{problem}: {law.names[value]}", [*series, Series("the truth", true, true, role="expected")])


def _evenly(draws: Array, weights: Array) -> Array:
    """At most MOST_DRAWN draws of equal weight, in their order."""
    count = min(len(draws), MOST_DRAWN)
    return draws[np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count * weights.sum())]


def _trace_panel(title: str, method: str, draws: Array, value: tuple[int, str], law: TrueLaw | None) -> Panel:
    place, name = value
    series = Series(method, np.linspace(0, 1, len(draws)), draws[:, place], role="trace")
    return Panel(title, [series], _bounds(law, name, "y"), y=Axis(name))


def _pair_panel(
    title: str, method: str, draws: Array, divergent: Array, values: Sequence[tuple[int, str]], law: TrueLaw | None
) -> Panel:
    (up, up_name), (across, across_name) = values
    marks = [Mark("a divergence began here", point[across], point[up]) for point in divergent]
    series = Series(method, draws[:, across], draws[:, up], role="cloud", marks=marks)
    rules = _bounds(law, across_name, "x") + _bounds(law, up_name, "y")
    return Panel(title, [series], rules, x=Axis(across_name), y=Axis(up_name))


def _bounds(law: TrueLaw | None, name: str, axis: Any) -> list[Rule]:
    low, *_, high = law.scored.points[:, law.names.index(name)] if law else (math.nan, math.nan)
    return [Rule("5%", low, axis), Rule("95%", high, axis)]
