"""The stored references of a study, cut down to the values that are judged, in the form that runs are joined to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import Array
from langbench_standard.studies.cost.law.score import TrueLaw

if TYPE_CHECKING:
    import pandas as pd

AT_THE_MODE = 0.01
"""A mean equals the mode if each value is within this many sds of it, or within three of the reference's errors."""
LIGHT_TAILS = 0.35
"""A value has light tails if its sd is under this share of its 90% range. That of a normal law is 0.30."""
PRECISE_VARIANCE = 0.1


@dataclass(frozen=True)
class _Reference:
    """The arrays have an entry for each judged output of the target. Without `truth`, no error can be measured."""

    reference_method: str
    data_hash: str | None
    law: TrueLaw | None
    true_log_z: float
    judged: Any = None
    """Their places among all the outputs; None if they are all judged, in order."""
    outputs: Any = None
    """Their names."""
    truth: Array | None = None
    variances: Array | None = None
    variances_of_f: Array | None = None
    steady: Array | None = None
    """Whether the variance is well determined: the reference has it precisely, and far draws make little of it."""
    reference_b2: float = math.nan
    reference_error: float = math.nan
    posterior_variance: float = math.nan
    scale: float = math.nan
    statistical_accuracy: float = math.nan
    mean_is_mode: bool = False


def references(rows: pd.DataFrame, statistic: str) -> pd.DataFrame:
    """A row for each problem and data set that has a reference."""
    import pandas as pd

    keys = rows.reindex(columns=["task", "status", "problem", "dataset"])
    wanted = (keys["task"] == "reference") & (keys["status"] == "ok")
    stored = (
        {key: value for key, value in row.items() if isinstance(value, list | dict | np.ndarray) or pd.notna(value)}
        for row in rows[wanted].to_dict("records")
    )
    found = [_reference(row, statistic) for row in stored]
    columns = {
        field.name: np.fromiter(
            (getattr(each, field.name) for each in found), float if field.type == "float" else object
        )
        for field in fields(_Reference)
    }
    return pd.DataFrame(columns, index=pd.MultiIndex.from_frame(keys.loc[wanted, ["problem", "dataset"]]))


def _reference(row: Mapping[Any, Any], statistic: str) -> _Reference:
    law = _law(row)
    shared = row["reference_method"], row.get("data_hash"), law, row.get("reference_log_z", math.nan)
    keys = (statistic, f"{statistic}_error", "variance", "variance_error")
    moments = np.array(np.broadcast_arrays(*(row[f"reference_{key}"] for key in keys)), float)
    places = np.asarray(row.get("judged", range(moments.shape[1])), int)
    names = row.get("outputs", row.get("names", ()))
    if len(names) <= places.max():  # An earlier release did not store the names of a target's outputs.
        names = [str(place + 1) for place in range(places.max() + 1)]
    kept = np.isfinite(moments).all(axis=0)
    if "values" in row and row.get("elementwise", True):
        kept &= np.isin(np.take(row["names"], places), row["values"])
    truth, error, variances, variance_error = moments[:, kept]
    if not variances.any():
        return _Reference(*shared, scale=0.0 if kept.any() else math.nan)
    outputs, varies = [names[place] for place in places[kept]], variances > 0
    # A reference has no fourth moments, so the error of a variance is scaled as it would be under a Gaussian law.
    of_f = variances if statistic == "mean" else 2 * variances**2
    ranges = (
        dict(zip(law.names, np.ptp(law.scored.points, axis=0), strict=True)) if law and "outputs" not in row else {}
    )
    light = np.sqrt(variances) < LIGHT_TAILS * np.array([ranges.get(name, math.nan) for name in outputs])
    mode = np.take(row["reference_mode"], places[kept]) if "reference_mode" in row and statistic == "mean" else math.nan
    return _Reference(
        *shared,
        judged=places[kept] if "judged" in row or not kept.all() else None,
        outputs=outputs,
        truth=truth,
        variances=variances,
        variances_of_f=of_f,
        steady=light & (variance_error < PRECISE_VARIANCE * variances),
        reference_b2=float(np.mean(error[varies] ** 2 / of_f[varies])),
        reference_error=float(np.linalg.norm(error)),
        posterior_variance=float(variances.sum()),
        scale=math.sqrt(variances.sum()) if statistic == "mean" else float(np.linalg.norm(variances)),
        statistical_accuracy=row.get("statistical_accuracy", math.nan) if statistic == "mean" else math.nan,
        mean_is_mode=bool((np.abs(mode - truth) <= np.maximum(AT_THE_MODE * np.sqrt(variances), 3 * error)).all()),
    )


def _law(row: Mapping[Any, Any]) -> TrueLaw | None:
    """None unless some judged value has a quantile to be scored at."""
    if (stored := row.get("reference_quantiles")) is None:
        return None
    names = np.take(row["names"], stored["places"])
    kept = np.isin(names, row.get("values", names))
    arrays = (np.array(stored[key], float)[:, kept] for key in ("points", "probabilities", "error"))
    law = TrueLaw(names[kept].tolist(), np.array(stored["places"])[kept], np.array(stored["levels"]), *arrays)
    return None if np.isnan(law.scored.probabilities).all() else law
