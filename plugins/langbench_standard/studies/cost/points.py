"""A point of a cost curve: what the runs of one method at one budget say."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from langbench.plugin import Array, Interval, mean_square_interval, median_interval

REFERENCE_MARGIN = 10
"""An RMSE under this many times the reference's own error is limited by it."""
ROUNDING = 1e-12
"""No reference is trusted to less than this share of the posterior's sd."""
BIAS_LEVEL = 0.01
"""The chance of reporting a bias where there is none."""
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

    @property
    def error(self) -> Interval:
        return Interval(self.rmse, self.rmse_low, self.rmse_high)

    @property
    def ranked(self) -> bool:
        return math.isfinite(self.rmse) and not self.trivial


def summarise(runs: Mapping[str, Any]) -> Point:
    """`runs` holds an array for each column of the runs table, and `error`: each estimate less its reference."""
    statuses = set(runs["status"])
    ok = runs["status"] == "ok"
    # The runs that survive beside a diverged one are the lucky ones, and would flatter the method.
    judged = ok & ~np.isnan(runs["squared_error"]) & ("diverged" not in statuses)
    strata = [judged & (runs["dataset"] == dataset) for dataset in np.unique(runs["dataset"][judged])]
    rmse = mean_square_interval(*(runs["squared_error"][stratum] for stratum in strata)).root()
    scale, floor = (math.sqrt(_mean(runs[key] ** 2)) for key in ("scale", "reference_error"))
    floor = max(floor, ROUNDING * scale)
    bias, variance = bias_and_variance([np.array(list(runs["error"][stratum])) for stratum in strata], floor)
    seconds = median_interval(runs["seconds"][ok])
    spreads = [each for each in runs["spreads"][ok] if each is not None and each.size]
    by_value = np.mean(spreads, axis=0) if len({each.size for each in spreads}) == 1 else np.array([math.nan])
    return Point(
        budget=int(runs["budget"][0]),
        runs=ok.size,
        failures=int(ok.size - ok.sum()),
        rmse=rmse.value,
        rmse_low=rmse.low,
        rmse_high=rmse.high,
        bias=bias,
        variance=variance,
        spread=_mean(runs["spread"][ok]),
        gradients=_mean(runs["gradients"][ok]),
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
    )


def bias_and_variance(errors: Sequence[Array], reference_error: float) -> tuple[float, float]:
    """The norm of the bias, NaN where noise could explain it, and the total variance, from each data set's errors.

    Biases are squared within each data set, since those of different data sets would cancel. The test is Box's: the
    squared mean error over its expectation without bias is near an F law, with the covariance's effective dimension.
    """
    from scipy.special import fdtri

    if not errors or min(map(len, errors)) < 2:
        return math.nan, math.nan
    counts = np.array([len(rows) for rows in errors])
    centred = [rows - rows.mean(axis=0) if np.ptp(rows, axis=0).any() else 0 * rows for rows in errors]
    variances = np.array([(rows**2).sum() for rows in centred]) / (counts - 1)
    observed = float(np.mean([(rows.mean(axis=0) ** 2).sum() for rows in errors]))
    noise = float((variances / counts).mean())
    threshold = (3 * reference_error) ** 2
    if 0 < noise < math.inf:
        shares = [rows / math.sqrt(noise * len(errors) * len(rows) * (len(rows) - 1)) for rows in centred]
        dimension = 1 / sum(
            ((rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T) ** 2).sum() for rows in shares
        )
        threshold += noise * fdtri(dimension, dimension * (counts.min() - 1), 1 - BIAS_LEVEL)
    return math.sqrt(observed - noise) if observed > threshold else math.nan, float(variances.mean())


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else math.nan
