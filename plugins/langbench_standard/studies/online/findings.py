"""The verdict and figures of an `online` study."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from langbench.plugin import Axis, Figure, Findings, Interval, Panel, Section, Series, Slope, Table
from langbench_standard.studies.wording import bracketed, mixed_cpus, short

if TYPE_CHECKING:
    import pandas as pd

TITLE = "Following the posterior mean as observations arrive"
_AXES = {
    "observations": Axis("observations so far", log=True),
    "terms": Axis("row gradients per arrival", log=True),
    "seconds": Axis("seconds per arrival", log=True),
    "rmse": Axis("RMS error, in posterior sd", log=True),
}


def findings(summary: pd.DataFrame) -> Findings:
    if summary.empty:
        return Findings(TITLE, ["No run has both an answer and a reference to judge it by."])
    verdict: list[str | Table] = []
    for problem, points in summary.groupby("problem", sort=False):
        last = points[points["observations"] == points["observations"].max()].sort_values("rmse")
        best, cheapest = last.iloc[0], last.loc[last["terms"].idxmin()]
        verdict.append(
            f"{problem}: at {best['observations']:,} observations the least error is {best['method']}'s, "
            f"{best['rmse']:.2g} sd, for {short(best['terms'])} row gradients an arrival. The least work is "
            f"{cheapest['method']}'s, {short(cheapest['terms'])}, for an error of {cheapest['rmse']:.2g} sd."
        )
        rows = [
            [
                row["method"],
                bracketed(Interval(row["rmse"], row["rmse_low"], row["rmse_high"])),
                short(row["terms"]),
                short(1e6 * row["seconds"]),
            ]
            for row in last.to_dict("records")
        ]
        headings = ["Method", "Error in sd (95%)", "Row gradients an arrival", "µs an arrival"]
        verdict.append(Table(f"{problem}{mixed_cpus(last)}", headings, rows, name=f"tracking:{problem}"))
    each = "Each point is one count of observations."
    tracking = [
        _figure(
            summary, "tracking", "Error against observations", "observations", "rmse", "Over streams and coordinates."
        ),
        _figure(summary, "work", "Work against observations", "observations", "terms", "With every arrival answered."),
    ]
    cost = [
        _figure(summary, "tracking-work", "Error against work", "terms", "rmse", each),
        _figure(summary, "tracking-seconds", "Error against time", "seconds", "rmse", each),
    ]
    sections = [Section("As observations arrive", tracking), Section("What it costs", cost)]
    ranks = summary.groupby(["problem", "observations"])["rmse"].rank().groupby(summary["method"]).mean()
    return Findings(TITLE, verdict, sections, best=ranks.sort_values(kind="stable").index.tolist())


def _figure(summary: pd.DataFrame, name: str, title: str, x: str, y: str, caption: str) -> Figure:
    def series(method: object, at: pd.DataFrame) -> Series:
        low, high = (at["rmse_low"], at["rmse_high"]) if y == "rmse" else (None, None)
        details = [
            {axis.title: row[key] for key, axis in _AXES.items() if key not in (x, y)} for row in at.to_dict("records")
        ]
        role: Any = "measured" if x == "observations" else "points"
        return Series(str(method), at[x], at[y], low, high, role, details=details)

    slopes = [Slope("slope −3/4", -0.75)] if (x, y) == ("observations", "rmse") else []
    panels = [
        Panel(str(problem), [series(*group) for group in points.groupby("method", sort=False)], slopes=slopes)
        for problem, points in summary.groupby("problem", sort=False)
    ]
    across = Axis(_AXES[x].title + mixed_cpus(summary) * (x == "seconds"), log=True)
    return Figure(name, title, across, _AXES[y], panels, caption)
