"""The verdict and the figure of an order study."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from langbench.plugin import Axis, Figure, Findings, Mark, Panel, Section, Series, Slope, Table
from langbench_standard.studies.wording import fitted, listed, short

if TYPE_CHECKING:
    import pandas as pd

TITLE = "The order of each scheme's bias"
SLOPES = (Slope("order 1", 1), Slope("order 2", 2))


def findings(tables: Mapping[str, pd.DataFrame]) -> Findings:
    summary, rates = tables["summary"], tables["rates"]
    if summary.empty:
        return Findings(TITLE, ["No run is stored yet."])
    unit = "size" if (tables["runs"]["statistic"] == "variance").any() else "sd"
    meaning = "the root of the posterior's total variance" if unit == "sd" else "the norm of the posterior's variances"
    best = rates.groupby("method", sort=False)["order"].mean().sort_values(ascending=False, kind="stable")
    orders = [f"{order:.1f} for {method}" for method, order in best.dropna().items()]
    unresolved = [str(method) for method in best.index[best.isna()]]
    verdict: list[str | Table] = [
        f"The order is {listed(orders)}. " * bool(orders)
        + f"It is not resolved for {listed(unresolved)}. " * bool(unresolved)
        + "An order is the power of the step in the norm of the bias, fitted to the steps at which the bias stands "
        "clear of the noise; brackets hold 95% intervals."
    ]
    panels, warnings = [], []
    for problem, points in summary.groupby("problem", sort=False):
        curves = dict(list(points.groupby("method", sort=False)))
        fits = rates[rates["problem"] == problem].to_dict("records")
        rows = [_row(fit, curves[fit["method"]]) for fit in fits]
        columns = ["Scheme", "Order", "Steps resolved", f"Least bias / {unit}", "Measured by"]
        verdict.append(Table(str(problem), columns, rows, name=f"order:{problem}"))
        panels.append(Panel(str(problem), [_series(*curve) for curve in curves.items()], slopes=SLOPES))
        if missed := points.loc[points["limit_missed"], "method"].unique().tolist():
            warnings.append(
                f"{problem}: extrapolating {listed(missed)} to a zero step misses the reference. Either the bias does "
                "not vanish, the declared orders are wrong, or the largest step is too large."
            )
    figure = Figure(
        "bias-step",
        "Bias against the step",
        Axis("step", log=True),
        Axis(f"bias / {unit}", log=True),
        panels,
        f"Bands are 95% intervals, and {unit} is {meaning}. A bias that is not resolved is shown by its upper bound, "
        "and is not fitted. A scheme of schemes is drawn at its coarsest step.",
    )
    return Findings(TITLE, verdict, [Section("Bias against the step", [figure])], warnings, best=best.index.tolist())


def _row(fit: Mapping[Any, Any], points: pd.DataFrame) -> list[str]:
    resolved, judged = points[points["resolved"]], points["bias"].notna().any()
    order = fitted(fit["order"], fit["order_low"], fit["order_high"])
    least = (resolved["bias"] / resolved["scale"]).min() if len(resolved) else math.nan
    bound = f"< {short((points['bias_high'] / points['scale']).min(), 2)}" * int(judged)
    return [
        fit["method"],
        order or ("not resolved" if judged else "not measured"),
        f"{len(resolved)} of {len(points)}",
        short(least, 2) or bound,
        ("coupled chains" if points["coupled"].any() else "the reference") * int(judged),
    ]


def _series(method: Any, points: pd.DataFrame) -> Series:
    shown = points[points["resolved"]]
    y, low, high = (shown[key] / shown["scale"] for key in ("bias", "bias_low", "bias_high"))
    marks = [
        Mark("diverged", row["step"])
        if row["status"] == "diverged"
        else Mark("not resolved: at most this", row["step"], row["bias_high"] / row["scale"])
        for row in points[~points["resolved"]].to_dict("records")
        if row["status"] == "diverged" or row["bias_high"] > 0
    ]
    return Series(str(method), shown["step"], y, low, high, marks=marks)
