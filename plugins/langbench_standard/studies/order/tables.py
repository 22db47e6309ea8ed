"""From stored rows to the tables `runs`, `summary` and `rates` of an order study."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import Array, Interval, power_fit
from langbench_standard.studies.cost.points import ROUNDING, WORST_FIRST

if TYPE_CHECKING:
    import pandas as pd

LEAST_RUNS = 4
NAMES = ["problem", "model", "prior", "n", "p", "method", "scheme"]
RUNS = "dataset step replicate status message estimate limit budget gradients seconds target statistic".split()  # noqa: SIM905
SUMMARY = "step runs status bias bias_low bias_high resolved coupled limit_missed scale".split()  # noqa: SIM905
RATES = ["order", "order_low", "order_high", "points"]
_MARGIN = 2.0
"""A bias is resolved when it is this many half-widths of its interval from zero."""


@dataclass(frozen=True)
class _Reference:
    truth: Array
    error: Array
    scale: float
    judged: Any
    """Selects the values that it has."""


def tables(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    import pandas as pd

    runs = rows.reindex(columns=["task", *NAMES, *RUNS])
    runs = runs[runs["task"] == "run"].drop(columns="task").reset_index(drop=True)
    references = _references(rows, "variance" if (runs["statistic"] == "variance").any() else "mean")
    summary, rates = [], []
    for _, along in runs.groupby(["problem", "method"], sort=False):
        names, points = along[NAMES].iloc[0].to_dict(), list(_points(along, references))
        summary += [names | point for point in points]
        rates.append(names | _rate([point for point in points if point["resolved"]]))
    return {
        "runs": runs,
        "summary": pd.DataFrame(summary, columns=NAMES + SUMMARY),
        "rates": pd.DataFrame(rates, columns=NAMES + RATES),
    }


def bias_norm(strata: Sequence[Array], errors: Sequence[Array]) -> Interval:
    """The norm of the mean of some vectors, less what their noise adds to it.

    Parameters
    ----------
    strata : arrays
        For each data set, one vector a row. The squared norms are averaged over them.
    errors : arrays
        For each, the standard errors of a reference that all its rows share.
    """
    from scipy.special import stdtrit

    if not strata or min(map(len, strata)) < LEAST_RUNS:
        return Interval()
    square = noise = variance = 0.0
    for rows, error in zip(strata, errors, strict=True):
        mean = rows.mean(axis=0)
        square += mean @ mean
        noise += rows.var(axis=0, ddof=1).sum() / len(rows) + error @ error
        variance += (rows @ mean).var(ddof=1) / len(rows) + ((mean * error) ** 2).sum()
    quantile = stdtrit(sum(map(len, strata)) - len(strata), 0.975)
    seen, half = math.sqrt(square), quantile * math.sqrt(variance / square) if square else 0.0
    value, low, high = (math.sqrt(max(max(each, 0) ** 2 - noise, 0)) for each in (seen, seen - half, seen + half))
    return Interval(value, low, max(high, half)).times(len(strata) ** -0.5)


def _resolved(bias: Interval, scale: float) -> bool:
    return bias.value > max(_MARGIN * (bias.value - bias.low), ROUNDING * scale)


def _points(along: pd.DataFrame, references: dict[Any, _Reference]) -> Iterator[dict[str, Any]]:
    """Coupled differences cannot see a bias that stays as the step vanishes, so their limit is checked as well."""
    found = []
    for step, runs in along.groupby("step"):
        statuses = set(runs["status"])
        # If any run diverged, the others are a biased sample.
        kept = runs[(runs["status"] == "ok") & ("diverged" not in statuses)]
        known = [(references[key], at) for key, at in kept.groupby(["problem", "dataset"]) if key in references]
        scale = math.sqrt(np.mean([reference.scale**2 for reference, _ in known])) if known else math.nan
        errors = [reference.error for reference, _ in known]
        estimates = [np.array(at["estimate"].tolist())[:, each.judged] - each.truth for each, at in known]
        direct, coupled, missed = bias_norm(estimates, errors), Interval(), Interval()
        if kept["limit"].notna().all():
            limits = [np.array(at["limit"].tolist())[:, each.judged] - each.truth for each, at in known]
            coupled = bias_norm([a - b for a, b in zip(estimates, limits, strict=True)], [0 * e for e in errors])
            missed = bias_norm(limits, errors)
        point = {"step": step, "runs": len(runs), "status": min(statuses, key=WORST_FIRST.index), "scale": scale}
        found.append((point, direct, coupled, missed))
    limit_missed = any(
        missed.low > max(0.7 * missed.value, coupled.value / 3, ROUNDING * point["scale"])
        for point, _, coupled, missed in found
    )
    for point, direct, coupled, _ in found:
        uses_coupling = not (limit_missed or math.isnan(coupled.value))
        bias = coupled if uses_coupling else direct
        yield point | {
            "bias": bias.value,
            "bias_low": bias.low,
            "bias_high": bias.high,
            "resolved": _resolved(bias, point["scale"]),
            "coupled": uses_coupling,
            "limit_missed": limit_missed,
        }


def _rate(points: Sequence[dict[str, Any]]) -> dict[str, Any]:
    biases = [Interval(point["bias"], point["bias_low"], point["bias_high"]) for point in points]
    fit = power_fit([point["step"] for point in points], [b.value for b in biases], [b.log_error for b in biases])
    return {"order": fit.value, "order_low": fit.low, "order_high": fit.high, "points": len(points)}


def _references(rows: pd.DataFrame, statistic: str) -> dict[Any, _Reference]:
    found = {}
    for row in rows[(rows["task"] == "reference") & (rows["status"] == "ok")].to_dict("records") if len(rows) else ():
        truth, error, variance = (
            np.asarray(row[f"reference_{key}"], float) for key in (statistic, f"{statistic}_error", "variance")
        )
        scale = math.sqrt(variance.sum()) if statistic == "mean" else float(np.linalg.norm(variance))
        judged = np.asarray(row["judged"], int) if np.ndim(row.get("judged")) else slice(None)
        found[row["problem"], row["dataset"]] = _Reference(truth, np.broadcast_to(error, truth.shape), scale, judged)
    return found
