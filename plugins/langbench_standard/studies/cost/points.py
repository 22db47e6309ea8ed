"""A point of a cost curve: what the runs of one method at one budget say."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from langbench.plugin import Array, Interval, mean_square_interval, median_interval
from langbench_standard.studies.cost.bias import bias_and_variance
from langbench_standard.studies.cost.law.diagnosis import diagnosis
from langbench_standard.studies.cost.law.score import Scores, TrueLaw

REFERENCE_MARGIN = 10
"""An RMSE under this many times the reference's own error is limited by it."""
ROUNDING = 1e-12
"""No reference is trusted to less than this share of the posterior's sd."""
B2_GOAL = 0.01
"""The b² that papers on samplers ask for: about that of a hundred independent draws."""
LARGE_PART = 0.25
"""A law's score is limited by the reference if that adds over this share of it, before it is subtracted."""
LEAST_FOR_A_MEDIAN = 4
BY_VALUE = ("name", "estimate", "truth", "b2", "law_b2")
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
    """The least and the greatest of the single values' variances, over the posterior's."""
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
    gives_draws: bool = True
    mean_is_mode: bool = False
    message: str = ""
    """That of the first run with the point's status."""
    judge: str = "mean"
    """This field and those after it are columns only where the law is judged."""
    law_b2_avg: float = math.nan
    law_b2_avg_low: float = math.nan
    law_b2_avg_high: float = math.nan
    law_b2_max: float = math.nan
    law_b2_max_low: float = math.nan
    law_b2_max_high: float = math.nan
    law_reference_b2: float = math.nan
    """What the reference's error adds to the worst value's score, and is subtracted from it."""
    worst_value: str | None = None
    diagnosis: str | None = None
    excess_variance: float = math.nan
    excess_value: str | None = None
    """The greatest ratio of a value's variance to the truth that heavy tails cannot explain, and that value."""

    @property
    def error(self) -> Interval:
        return Interval(self.rmse, self.rmse_low, self.rmse_high)

    @property
    def relative_error(self) -> Interval:
        return self.error.times(1 / self.scale) if self.scale > 0 else Interval()

    @property
    def law_error(self) -> Interval:
        return Interval(self.law_b2_max, self.law_b2_max_low, self.law_b2_max_high)

    @property
    def law_limited(self) -> bool:
        return self.law_reference_b2 > LARGE_PART * (self.law_b2_max + self.law_reference_b2)

    @property
    def mostly_missing(self) -> bool:
        """The runs that are left may then be the lucky ones."""
        return 2 * self.failures > self.runs

    @property
    def ranked(self) -> bool:
        return math.isfinite(self.rmse) and not self.trivial and not self.mostly_missing


def summarise(runs: Mapping[str, Any]) -> tuple[Point, dict[str, Array]]:
    """A row of `summary`, and the columns of its rows in `by_value`.

    `runs` holds an array for each column of the runs table, and `error`: each estimate less its reference.
    """
    statuses = set(runs["status"])
    status, ok = min(statuses, key=WORST_FIRST.index), runs["status"] == "ok"
    # If any run diverged, the others are a biased sample and would understate the error.
    usable = ok & ("diverged" not in statuses)
    judged = usable & ~np.isnan(runs["squared_error"])
    strata = [judged & (runs["dataset"] == dataset) for dataset in np.unique(runs["dataset"][judged])]
    rmse = mean_square_interval(*(runs["squared_error"][stratum] for stratum in strata)).root()
    scale, floor = (math.sqrt(_mean(runs[key] ** 2)) for key in ("scale", "reference_error"))
    floor = max(floor, ROUNDING * scale)
    errors = [runs["error"][stratum] for stratum in strata]
    variances = [runs["variances_of_f"][stratum][0] for stratum in strata]
    b2, b2_by_value = _standardised(errors, variances, math.sqrt(_mean(runs["reference_b2"])))
    seconds, gradients = median_interval(runs["seconds"][ok]), _mean(runs["gradients"][ok])
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = 1 / (b2.get("b2_avg", math.nan) * np.array([gradients, seconds.value]))
    spreads = np.array([_mean(column) for column in runs["spreads"].T if not np.isnan(column).all()] or [math.nan])
    point = Point(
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
        status=status,
        message="" if status == "ok" else str(runs["message"][runs["status"] == status][0]),
        scale=scale,
        reference_error=floor,
        statistical_accuracy=_mean(runs["statistical_accuracy"]),
        limited=rmse.value < REFERENCE_MARGIN * floor,
        trivial=bool(runs["trivial"].any()),
        interpreted=bool(runs["interpreted"][ok].any()),
        spread_min=float(spreads.min()),
        spread_max=float(spreads.max()),
        acceptance=_mean(runs["acceptance"][ok]),
        divergences=_mean(runs["divergences"][ok]),
        **b2,
        ess_per_gradient=float(ess[0]),
        ess_per_second=float(ess[1]),
        gives_draws=bool(runs["gives_draws"][ok].all()),
        mean_is_mode=all(each is True for each in runs["mean_is_mode"]),
    )
    by_value = _by_value(runs, judged, b2_by_value)
    return _with_law(point, by_value, runs, usable) if runs["judge"][0] == "law" else (point, by_value)


def _by_value(runs: Mapping[str, Any], judged: Array, b2: Array | float) -> dict[str, Array]:
    """Over several data sets, the estimate and the truth are means."""
    known = np.array([isinstance(truth, np.ndarray) for truth in runs["truth"]])
    rows = np.flatnonzero(judged if judged.any() else known)
    names = runs["outputs"][rows[0]] if rows.size else []
    truth = np.mean(runs["truth"][rows].tolist(), axis=0) if rows.size else np.empty(0)
    blank = np.full(len(names), math.nan)
    estimate = truth + runs["error"][judged].mean(axis=0) if judged.any() else blank
    return dict(zip(BY_VALUE, (np.array(names, object), estimate, truth, np.fmax(blank, b2), blank), strict=True))


def _with_law(
    point: Point, by_value: dict[str, Array], runs: Mapping[str, Any], usable: Array
) -> tuple[Point, dict[str, Array]]:
    point = replace(point, judge="law", **_excess_variance(runs, usable))
    scored = usable & np.array([isinstance(law, TrueLaw) for law in runs["law"]])
    # A method that gave draws only when they looked good would be judged on those alone.
    if not (point.gives_draws and scored.any()):
        return point, by_value
    scores = Scores.of(runs["quantiles"][scored], runs["law"][scored])
    point = replace(point, **scores.columns(runs["dataset"][scored]))
    reason = diagnosis(scores) if point.law_b2_max > B2_GOAL else None
    of_name = dict(zip(scores.laws[0].names, scores.by_value, strict=True))
    names = list(dict.fromkeys([*by_value["name"], *of_name]))
    numbers = {key: np.append(by_value[key], [math.nan] * (len(names) - len(by_value[key]))) for key in BY_VALUE[1:]}
    numbers["law_b2"] = np.array([of_name.get(name, math.nan) for name in names])
    point = replace(point, diagnosis=reason, limited=point.limited or point.law_limited)
    return point, {"name": np.array(names, object), **numbers}


def _excess_variance(runs: Mapping[str, Any], usable: Array) -> dict[str, Any]:
    """Under heavy tails one far draw makes a run's variance huge, so there only the median over runs is evidence."""
    rows = np.flatnonzero(usable & ~np.isnan(runs["spreads"]).all(axis=1))
    if not rows.size:
        return {}
    spreads = runs["spreads"][rows]
    typical = np.median(spreads, axis=0) if rows.size >= LEAST_FOR_A_MEDIAN else math.nan
    sure = np.nan_to_num(np.where(runs["steady"][rows[0]], spreads.mean(axis=0), typical))
    return {"excess_variance": float(sure.max()) or math.nan, "excess_value": runs["outputs"][rows[0]][sure.argmax()]}


def _standardised(
    errors: Sequence[Array], variances: Sequence[Array], reference_error: float
) -> tuple[dict[str, Any], Array | float]:
    """The columns on b², which is squared error over variance, and each value's. One that does not vary has none."""
    if not errors or not (varies := np.all(np.greater(variances, 0), axis=0)).any():
        return {}, math.nan
    scaled = [rows[:, varies] / np.sqrt(each[varies]) for rows, each in zip(errors, variances, strict=True)]
    average, count = mean_square_interval(*((rows**2).mean(axis=1) for rows in scaled)), int(varies.sum())
    by_value = np.full(varies.size, math.nan)
    by_value[varies] = np.mean([(rows**2).mean(axis=0) for rows in scaled], axis=0)
    return {
        "b2_avg": average.value,
        "b2_avg_low": average.low,
        "b2_avg_high": average.high,
        "b2_max": float(by_value[varies].max()),
        "b2_bias": bias_and_variance(scaled, reference_error * math.sqrt(count)).bias ** 2 / count,
    }, by_value


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else math.nan
