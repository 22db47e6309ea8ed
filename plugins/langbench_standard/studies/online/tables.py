"""From stored rows to `runs`, with one row for each run and checkpoint, and `summary`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import mean_square_interval

if TYPE_CHECKING:
    import pandas as pd

NAMES = ["problem", "model", "prior", "n", "p", "method"]
RUN = [*NAMES, "dataset", "replicate", "status", "message"]
POINT = ["observations", "estimate", "squared_error", "reference_error", "terms", "seconds"]
SUMMARY = [*NAMES, "observations", "runs", "rmse", "rmse_low", "rmse_high", "reference_error", "terms", "seconds"]


def tables(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    import pandas as pd

    records: list[Any] = rows.to_dict("records")
    truths = {
        (row["problem"], row["dataset"], point["observations"]): point
        for row in records
        if (row["task"], row["status"]) == ("reference", "ok")
        for point in row["points"]
    }
    judged = [
        {key: row[key] for key in RUN}
        | _judged(point, truths.get((row["problem"], row["dataset"], point.get("observations"))))
        for row in records
        if row["task"] == "track"
        for point in (row["points"] if row["status"] == "ok" else [{}])
    ]
    runs = pd.DataFrame(judged, columns=RUN + POINT).astype({"observations": "Int64"})
    groups = runs.dropna(subset="squared_error").groupby([*NAMES, "observations"], sort=False)
    summary = pd.DataFrame([[*key, *_summarised(group)] for key, group in groups], columns=SUMMARY)
    return {"runs": runs, "summary": summary}


def _judged(point: dict[str, Any], truth: dict[str, Any] | None) -> dict[str, Any]:
    """Errors are in posterior sds, and their squares are averaged over the coordinates."""
    if not truth:
        return point
    sd = np.sqrt(truth["variance"])
    error = (np.array(point["estimate"]) - truth["mean"]) / sd
    return point | {"squared_error": np.mean(error**2), "reference_error": np.sqrt(np.mean((truth["error"] / sd) ** 2))}


def _summarised(runs: pd.DataFrame) -> list[float]:
    """Streams are the independent units where there are several: their replicates share the data."""
    by_stream = runs.groupby("dataset")["squared_error"].mean()
    rmse = mean_square_interval(by_stream if len(by_stream) > 1 else runs["squared_error"]).root()
    cost = runs["terms"].mean(), runs["seconds"].median()
    return [len(runs), rmse.value, rmse.low, rmse.high, runs["reference_error"].max(), *cost]
