"""From stored rows to the tables `runs`, `summary` and `rates` of an order study."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import Array, Interval, power_fit
from langbench_standard.studies.cost.bias import bias_and_variance
from langbench_standard.studies.cost.points import ROUNDING, WORST_FIRST
from langbench_standard.studies.cost.references import references

if TYPE_CHECKING:
    import pandas as pd

LEAST_RUNS = 4
NAMES = ["problem", "model", "prior", "n", "p", "method", "scheme"]
RUNS = "dataset step replicate status message estimate limit budget gradients seconds target statistic".split()  # noqa: SIM905
SUMMARY = "step runs status bias bias_low bias_high resolved coupled limit_missed scale".split()  # noqa: SIM905
RATES = ["order", "order_low", "order_high", "points"]
_MARGIN = 2.0
"""A bias is resolved when it is this many half-widths of its interval from zero."""


def tables(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    import pandas as pd

    runs = rows.reindex(columns=["task", *NAMES, *RUNS])
    runs = runs[runs["task"] == "run"].drop(columns="task").reset_index(drop=True)
    truths = references(rows, "variance" if (runs["statistic"] == "variance").any() else "mean")
    truths = truths[truths["scale"] > 0]
    summary, rates = [], []
    for _, along in runs.groupby(["problem", "method"], sort=False):
        names, points = along[NAMES].iloc[0].to_dict(), list(_points(along, truths))
        summary += [names | point for point in points]
        rates.append(names | _rate([point for point in points if point["resolved"]]))
    return {
        "runs": runs,
        "summary": pd.DataFrame(summary, columns=NAMES + SUMMARY),
        "rates": pd.DataFrame(rates, columns=NAMES + RATES),
    }


def bias_norm(errors: Sequence[Array], reference_error: float) -> Interval:
    """The norm of the bias, from each data set's errors. It is zero where noise could explain them."""
    if not errors or min(map(len, errors)) < LEAST_RUNS:
        return Interval()
    found = bias_and_variance(errors, reference_error)
    return Interval(0.0 if math.isnan(found.bias) else found.bias, found.bias_low, found.bias_high)


def _errors(vectors: pd.Series, reference: Any) -> Array:
    judged = np.asarray(reference["judged"], int) if np.ndim(reference["judged"]) else slice(None)
    return np.array(vectors.tolist())[:, judged] - reference["truth"]


def _resolved(bias: Interval, scale: float) -> bool:
    return bias.value > max(_MARGIN * (bias.value - bias.low), ROUNDING * scale)


def _points(along: pd.DataFrame, truths: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Coupled differences cannot see a bias that stays as the step vanishes, so their limit is checked as well."""
    found = []
    for step, runs in along.groupby("step"):
        statuses = set(runs["status"])
        # If any run diverged, the others are a biased sample.
        kept = runs[(runs["status"] == "ok") & ("diverged" not in statuses)]
        known = [(truths.loc[key], at) for key, at in kept.groupby(["problem", "dataset"]) if key in truths.index]
        scale, error = (
            math.sqrt(np.mean([each[key] ** 2 for each, _ in known] or math.nan))
            for key in ("scale", "reference_error")
        )
        estimates = [_errors(at["estimate"], each) for each, at in known]
        direct, coupled, missed = bias_norm(estimates, error), Interval(), Interval()
        if kept["limit"].notna().all():
            limits = [_errors(at["limit"], each) for each, at in known]
            coupled = bias_norm([a - b for a, b in zip(estimates, limits, strict=True)], 0.0)
            missed = bias_norm(limits, error)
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
