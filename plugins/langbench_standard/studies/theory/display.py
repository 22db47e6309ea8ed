"""The summary table as figures."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from langbench.plugin import Axis, Figure, Panel, Rule, Series

if TYPE_CHECKING:
    import pandas as pd

_DISTANCES = {"W1": "W1", "total_variation": "total variation", "chi_squared": "χ²", "entropy": "entropy"}
TITLES = {
    "risk": "risk",
    "C_U": "C_U",
    "type_I": "type I error",
    "type_II": "type II error",
    "test_constant": "c in the tests' exponent",
    "tail_mass": "posterior mass beyond r",
    "ball_cost": "−log π_0(r)",
    "implied_accuracy": "accuracy that the prior's mass implies",
    "finite_miss": "mean mass off the truth",
    "finite_rate": "rate of that mean, against −log ρ",
    "finite_hellinger_rate": "rate of that mean, against 2(1 − ρ)",
    "finite_median_rate": "rate of the median mass",
    "J_0": "J_0",
    **_DISTANCES,
    **{f"{name}_rate": f"late rate of {title}" for name, title in _DISTANCES.items()},
    "time_to_accuracy": "time to the statistical accuracy",
    "relaxations_to_accuracy": "that time over C_W",
    "C_W": "C_W",
    "n_C_W": "n C_W",
    "n_C_W_sd": "sd of n C_W over data sets",
    "n_C_W_quantile": "quantiles of n C_W over data sets",
    "bakry_emery": "largest C_W m_W",
    "bobkov": "largest C_W / sd²",
    "fourth_moment": "fourth moment",
    "centred_fourth_moment": "centred fourth moment",
    "error": "MSE from the Gaussian start",
    "stationary_error": "MSE from a stationary start",
    "stationary_error_theorem": "that MSE, against the theorem's bound",
    "horizon": "horizon",
    "squared_accuracy": "ε_n²",
}
"""What a reader sees in place of each `quantity` of the summary table."""


def figure(
    name: str,
    title: str,
    points: pd.DataFrame,
    x: tuple[str, Axis],
    y: Axis,
    caption: str,
    *,
    panel: str = "{family}",
    series: str = "p={p}",
    rules: Mapping[str, Sequence[Rule]] | None = None,
) -> Figure:
    """Each curve with its interval, bound and expected value. `panel` and `series` are templates over the columns."""
    points = points.assign(quantity=[TITLES.get(name, name) for name in points["quantity"]])
    panels = []
    for heading, shown in _split(points, panel):
        curves = []
        for label, unsorted in _split(shown, series):
            curve = unsorted.sort_values(x[0])
            along = curve[x[0]]
            theory: Any = curve[["bound", "expected"]].to_dict("records")
            curves += [
                Series(label, along, curve["measured"], curve["low"], curve["high"], details=theory),
                Series(label, along, curve["bound"], role="bound"),
                Series(label, along, curve["expected"], role="expected"),
            ]
        panels.append(Panel(heading, curves, (rules or {}).get(heading, ())))
    return Figure(name, title, x[1], y, panels, caption)


def _split(points: pd.DataFrame, template: str) -> Iterable[tuple[str, pd.DataFrame]]:
    labels = points.assign(label=[template.format(**row) for row in points.to_dict("records")])
    return ((str(label), part) for label, part in labels.groupby("label", sort=False))


def rows_of(summary: pd.DataFrame, *quantities: str) -> pd.DataFrame:
    return summary[summary["quantity"].isin(quantities)]


def along(points: pd.DataFrame, column: str) -> pd.DataFrame:
    """The points on a curve over n or over p; all of them if there is no such curve."""
    held = ["family", "quantity", "p" if column == "n" else "n"]
    curves = points[points.groupby(held)[column].transform("nunique") > 1]
    return curves if len(curves) or column == "p" else points


def against_n(summary: pd.DataFrame, quantity: str, title: str, y: str, caption: str) -> Figure:
    """One quantity against n, on log scales."""
    points, name = along(rows_of(summary, quantity), "n"), quantity.lower().replace("_", "-")
    return figure(name, title, points, ("n", Axis("n", log=True)), Axis(y, log=True), caption)
