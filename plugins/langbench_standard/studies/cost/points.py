"""A point of a cost curve: what the runs of one method at one budget say."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from langbench.plugin import Array, Interval, mean_square_interval, median_interval
from langbench_standard.studies.cost.bias import bias_and_variance

REFERENCE_MARGIN = 10
"""An RMSE under this many times the reference's own error is limited by it."""
ROUNDING = 1e-12
"""No reference is trusted to less than this share of the posterior's sd."""
B2_GOAL = 0.01
"""The b² that papers on samplers ask for: about that of a hundred independent draws."""
WORST_FIRST = ("diverged", "failed", "timeout", "skipped", "ok")


@dataclass(frozen=True)
class Point:
    """A row of `summary`, after the columns that name its problem and method. NaN is null."""

    budget: int
    runs: int
    failures: int
    rmse: float
    rmse_low: float
    rmse_high: float
    bias: float
    variance: float
    spread: float
    gradients: float
    seconds: float
    seconds_low: float
    seconds_high: float
    step: float
    status: str
    scale: float
    reference_error: float
    statistical_accuracy: float
    limited: bool
    trivial: bool
    interpreted: bool
    spread_min: float = math.nan
    spread_max: float = math.nan
    """The least and the greatest spread of a single value."""
    acceptance: float = math.nan
    divergences: float = math.nan
    """The mean for a run."""
    bias_low: float = math.nan
    bias_high: float = math.nan
    b2_avg: float = math.nan
    b2_avg_low: float = math.nan
    b2_avg_high: float = math.nan
    b2_max: float = math.nan
    b2_bias: float = math.nan
    """The part of `b2_avg` that is bias; NaN where noise could explain it."""
    ess_per_gradient: float = math.nan
    ess_per_second: float = math.nan

    @property
    def error(self) -> Interval:
        return Interval(self.rmse, self.rmse_low, self.rmse_high)

    @property
    def ranked(self) -> bool:
        """Where most runs are missing, the rest may be the lucky ones."""
        return math.isfinite(self.rmse) and not self.trivial and 2 * self.failures <= self.runs


def summarise(runs: Mapping[str, Any]) -> Point:
    """`runs` holds an array for each column of the runs table, and `error`: each estimate less its reference."""
    statuses = set(runs["status"])
    ok = runs["status"] == "ok"
    # If any run diverged, the others are a biased sample and would understate the error.
    judged = ok & ~np.isnan(runs["squared_error"]) & ("diverged" not in statuses)
    strata = [judged & (runs["dataset"] == dataset) for dataset in np.unique(runs["dataset"][judged])]
    rmse = mean_square_interval(*(runs["squared_error"][stratum] for stratum in strata)).root()
    scale, floor = (math.sqrt(_mean(runs[key] ** 2)) for key in ("scale", "reference_error"))
    floor = max(floor, ROUNDING * scale)
    errors = [runs["error"][stratum] for stratum in strata]
    variances = [runs["variances_of_f"][stratum][0] for stratum in strata]
    b2 = _standardised(errors, variances, math.sqrt(_mean(runs["reference_b2"])))
    seconds, gradients = median_interval(runs["seconds"][ok]), _mean(runs["gradients"][ok])
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = 1 / (b2.get("b2_avg", math.nan) * np.array([gradients, seconds.value]))
    by_value = np.array([_mean(column) for column in runs["spreads"].T if not np.isnan(column).all()] or [math.nan])
    return Point(
        budget=int(runs["budget"][0]),
        runs=ok.size,
        failures=int(ok.size - ok.sum()),
        rmse=rmse.value,
        rmse_low=rmse.low,
        rmse_high=rmse.high,
        **bias_and_variance(errors, floor)._asdict(),
        spread=_mean(runs["spread"][ok]),
        gradients=gradients,
        seconds=seconds.value,
        seconds_low=seconds.low,
        seconds_high=seconds.high,
        step=median_interval(runs["step"][ok]).value,
        status=min(statuses, key=WORST_FIRST.index),
        scale=scale,
        reference_error=floor,
        statistical_accuracy=_mean(runs["statistical_accuracy"]),
        limited=rmse.value < REFERENCE_MARGIN * floor,
        trivial=bool(runs["trivial"].any()),
        interpreted=bool(runs["interpreted"][ok].any()),
        spread_min=float(by_value.min()),
        spread_max=float(by_value.max()),
        acceptance=_mean(runs["acceptance"][ok]),
        divergences=_mean(runs["divergences"][ok]),
        **b2,
        ess_per_gradient=float(ess[0]),
        ess_per_second=float(ess[1]),
    )


def _standardised(errors: Sequence[Array], variances: Sequence[Array], reference_error: float) -> dict[str, float]:
    """The columns on b², a value's squared error over its variance. A value that does not vary is left out."""
    if not errors or not (varies := np.all(np.greater(variances, 0), axis=0)).any():
        return {}
    scaled = [rows[:, varies] / np.sqrt(each[varies]) for rows, each in zip(errors, variances, strict=True)]
    average, count = mean_square_interval(*((rows**2).mean(axis=1) for rows in scaled)), int(varies.sum())
    return {
        "b2_avg": average.value,
        "b2_avg_low": average.low,
        "b2_avg_high": average.high,
        "b2_max": float(np.mean([(rows**2).mean(axis=0) for rows in scaled], axis=0).max()),
        "b2_bias": bias_and_variance(scaled, reference_error * math.sqrt(count)).bias ** 2 / count,
    }


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else math.nan
