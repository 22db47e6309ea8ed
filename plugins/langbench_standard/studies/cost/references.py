"""The stored references of a study, in the form that its runs are joined to."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def references(rows: pd.DataFrame, statistic: str) -> pd.DataFrame:
    """A row for each problem and data set that has a reference."""
    wanted = [f"reference_{statistic}", f"reference_{statistic}_error", "reference_variance"]
    kept = ["reference_method", "statistical_accuracy", "data_hash", "judged"]
    found = rows.reindex(columns=list(dict.fromkeys(["task", "status", "problem", "dataset", *wanted, *kept])))
    found = found[(found["task"] == "reference") & (found["status"] == "ok")].set_index(["problem", "dataset"])
    truths, errors, variances = ([np.asarray(value, float) for value in found[key]] for key in wanted)
    total = np.array([variance.sum() for variance in variances], float)
    # A reference has no fourth moments, so the error of a variance is scaled as it would be under a Gaussian law.
    of_f = variances if statistic == "mean" else [2 * each**2 for each in variances]
    reference_b2 = [np.mean(e[v > 0] ** 2 / v[v > 0]) if v.any() else 0 for e, v in zip(errors, of_f, strict=True)]
    return found[kept].assign(
        variances_of_f=_objects(of_f),
        reference_b2=np.array(reference_b2, float),
        truth=_objects(truths),
        variances=_objects(variances),
        reference_error=np.array([np.linalg.norm(error) for error in errors], float),
        posterior_variance=total,
        scale=np.sqrt(total) if statistic == "mean" else np.array([np.linalg.norm(each) for each in variances], float),
        statistical_accuracy=found["statistical_accuracy"].astype(float) if statistic == "mean" else math.nan,
    )


def _objects(values: list[Any]) -> Any:
    return np.fromiter(values, object, len(values))
