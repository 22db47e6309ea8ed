"""The summary table as figures and verdicts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from langbench.plugin import Axis, Figure, Panel, Rule, Series, Table

if TYPE_CHECKING:
    import pandas as pd

_ROUNDING = 1e-4
"""A bound that is met with equality may be passed by the error of the Poincaré constant."""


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
    panels = []
    for heading, shown in _split(points, panel):
        curves = []
        for label, unsorted in _split(shown, series):
            curve = unsorted.sort_values(x[0])
            along = curve[x[0]]
            curves += [
                Series(label, along, curve["measured"], curve["low"], curve["high"]),
                Series(label, along, curve["bound"], role="bound"),
                Series(label, along, curve["expected"], role="expected"),
            ]
        panels.append(Panel(heading, curves, (rules or {}).get(heading, ())))
    return Figure(name, title, x[1], y, panels, caption)


def _split(points: pd.DataFrame, template: str) -> Iterable[tuple[str, pd.DataFrame]]:
    labels = points.assign(label=[template.format(**row) for row in points.to_dict("records")])
    return ((str(label), part) for label, part in labels.groupby("label", sort=False))


def only(summary: pd.DataFrame, *quantities: str) -> pd.DataFrame:
    return summary[summary["quantity"].isin(quantities)]


def along(points: pd.DataFrame, column: str) -> pd.DataFrame:
    """The points on a curve over n or over p; all of them if there is no such curve."""
    held = ["family", "quantity", "p" if column == "n" else "n"]
    curves = points[points.groupby(held)[column].transform("nunique") > 1]
    return curves if len(curves) or column == "p" else points


def verdicts(points: pd.DataFrame, unspecified: Collection[str] = (), probabilities: Collection[str] = ()) -> Table:
    """A row for each family of problems and quantity. A bound with an unspecified constant gets a ratio only."""
    rows = []
    for (family, quantity), own in points.groupby(["family", "quantity"], sort=False):
        bounded = own[own["bound"].between(0, 1 if quantity in probabilities else float("inf"), inclusive="neither")]
        if bounded.empty:
            verdict = "the bound is empty" if own["bound"].notna().any() else ""
        elif quantity in unspecified:
            verdict = "constant unspecified"
        elif broken := (bounded["low"] > bounded["bound"] * (1 + _ROUNDING)).sum():
            verdict = f"fails at {broken} of {len(bounded)} points"
        elif (shown := (bounded["high"] <= bounded["bound"] * (1 + _ROUNDING)).sum()) < len(bounded):
            verdict = f"holds at {shown} of {len(bounded)} points, undecided at the rest" if shown else "undecided"
        else:
            verdict = "holds"
        seen, sharp = bounded[bounded["measured"] > 0], own[(own["high"] < 3 * own["low"]) & (own["expected"] > 0)]
        ratios = seen["bound"] / seen["measured"], sharp["measured"] / sharp["expected"]
        rows.append([str(family), str(quantity), _span(own["measured"]), verdict, *map(_span, ratios)])
    return Table(
        "Claims",
        ["Problem", "Quantity", "Measured", "Verdict", "Bound / measured", "Measured / expected"],
        rows,
        "Ranges run over all points; the last, over those whose 95% interval spans less than a factor of 3.",
    )


def _span(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(f"{end:.3g}" for end in (values.min(), values.max()))) if values.count() else ""


def powers(rates: pd.DataFrame, keys: Sequence[str] = ()) -> Table:
    """The power of n at the largest p that has one, and of p at the largest n."""
    rows = []
    for names, own in rates.groupby(["family", *keys, "quantity"], sort=False):
        cells = [f"{name:g}" if isinstance(name, float) else str(name) for name in names]
        for against, held in ("np", "pn"):
            fits = own[own["against"] == against].sort_values(held).to_dict("records")
            cells.append(_power(fits[-1], held) if fits else "")
        rows.append(cells)
    return Table("Fitted powers (95%)", ["Problem", *map(str.title, keys), "Quantity", "Of n", "Of p"], rows)


def _power(fit: Mapping[object, float], held: str) -> str:
    interval = f" ({fit['power_low']:z.2f} to {fit['power_high']:z.2f})" * (fit["power_low"] < fit["power_high"])
    return f"{fit['power']:z.2f}{interval} at {held}={fit[held]}"
