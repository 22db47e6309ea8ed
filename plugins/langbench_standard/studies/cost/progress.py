"""How the error falls within a run, by the metric that papers on samplers publish."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import Array, Axis, Figure, Panel, Rule, Series, Table
from langbench_standard.studies.cost.curves import cost_to_reach
from langbench_standard.studies.cost.points import B2_GOAL
from langbench_standard.studies.wording import short

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["gradients", "seconds", "median_b2_avg", "median_b2_max"]


def progress_table(runs: pd.DataFrame, points: Iterable[Array], names: Sequence[str]) -> pd.DataFrame:
    """A row for each checkpoint of each point whose method has a running estimate.

    Parameters
    ----------
    runs : pandas.DataFrame
        Joined to their references.
    points : iterable of numpy.ndarray
        The positions of each point's runs.
    names : sequence of str
        The columns that name a problem and a method.

    Returns
    -------
    pandas.DataFrame
    """
    import pandas as pd

    rows: list[list[Any]] = []
    for positions in points:
        point = runs.iloc[positions]
        followed = point.loc[point["progress"].notna(), ["progress", "truth", "variances_of_f", "judged"]]
        # If any run diverged, the others are a biased sample and would understate the error.
        if len(followed) and not (point["status"] == "diverged").any():
            curves = np.array([_curves(*run) for run in followed.to_numpy()])
            middle = np.median(curves, axis=0)
            middle[:, 0] = np.exp(np.log(curves[:, :, 0]).mean(axis=0))
            labels = point.iloc[0][[*names, "budget"]].tolist()
            rows += [labels + numbers for numbers in middle.tolist()]
    return pd.DataFrame(rows, columns=[*names, "budget", *COLUMNS])


def _curves(progress: dict[str, Any], truth: Any, variances: Any, judged: Any) -> Array:
    """One run's row for each checkpoint. Without a reference its errors are null."""
    estimates = np.array(progress["estimates"])
    b2 = np.full((len(estimates), 1), np.nan)
    if isinstance(truth, np.ndarray) and (varies := variances > 0).any():
        estimates = estimates[:, np.array(judged, dtype=int)] if np.ndim(judged) else estimates
        b2 = (estimates - truth)[:, varies] ** 2 / variances[varies]
    return np.column_stack([progress["gradients"], progress["seconds"], b2.mean(axis=1), b2.max(axis=1)])


def progress_items(progress: pd.DataFrame) -> list[Figure | Table]:
    """The figures of the mean and the largest b², and the table of where each reaches its goal."""
    judged = progress.dropna(subset="median_b2_avg")
    longest = judged[judged["budget"] == judged.groupby(["problem", "method"])["budget"].transform("max")]
    problems = {
        str(problem): {str(method): curve for method, curve in rows.groupby("method", sort=False)}
        for problem, rows in longest.groupby("problem", sort=False)
    }
    method = "the median over replicates, at the largest budget. The warm-up is not counted."
    items: list[Figure | Table] = [
        Figure(
            name,
            f"The {word} b² along a run",
            Axis("gradients since warm-up", log=True),
            Axis(f"{word} b² (median)", log=True),
            [
                Panel(
                    problem,
                    [Series(label, curve["gradients"], curve[column]) for label, curve in curves.items()],
                    [Rule(f"b² = {B2_GOAL}", B2_GOAL)],
                )
                for problem, curves in problems.items()
            ],
            f"b² is a value's squared error over its variance. This is each running estimate's {word} b², as {method}",
        )
        for name, word, column in (("progress", "mean", "median_b2_avg"), ("progress-max", "largest", "median_b2_max"))
    ]
    for problem, curves in problems.items():
        items.append(
            Table(
                f"{problem}: gradients since warm-up to b² = {B2_GOAL}",
                ["Method", "Mean b²", "Largest b²"],
                [[label, *(_cell(curve, column) for column in COLUMNS[2:])] for label, curve in curves.items()],
                f"From where the running estimate stays there: {method} >: the run ended first.",
                f"progress:{problem}",
            )
        )
    return items


def _cell(curve: pd.DataFrame, column: str) -> str:
    gradients = curve["gradients"].to_numpy()
    cost = cost_to_reach(B2_GOAL, curve[column].to_numpy(), gradients, gradients)
    return f"> {short(gradients[-1])}" if np.isinf(cost) else "≤ " * bool(cost == gradients[0]) + short(cost)
