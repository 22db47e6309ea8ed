"""Tests whether draws agree with a truth: each value's mean, spread and quantiles, at one level for all together."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from langbench.parts.base import Array
from langbench.parts.truth import Quantiles, Truth

FALSE_ALARMS = 0.005
"""The share of right samples that may be called biased, whatever the number of values."""
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_BATCHES = 256
"""Autocorrelations are taken between the means of so many batches, so that long chains cost no more than short ones."""
_WINDOW = 3.0
"""Geyer's sum spans about so many autocorrelation times, and has a degree of freedom for each span in the series."""
_REFERENCE_FREEDOM = 31
"""A reference's error may itself rest on as few as 32 batches."""
_LEAST_DIGITS = 6
"""CmdStan writes six. Numbers with fewer are whole or simple, not rounded."""


@dataclass(frozen=True)
class Test:
    """One average of each value's draws, beside the true one."""

    seen: Array
    true: Array
    z: Array
    """The gap in standard errors. It is NaN where there is nothing to test."""
    freedom: Array

    @property
    def p(self) -> Array:
        return 2 * special.stdtr(self.freedom, -np.abs(self.z))


@dataclass(frozen=True)
class Agreement:
    """The fields have one entry for each value."""

    z: Array
    """Of the mean."""
    p: Array
    """The least p-value of its tests, times the number of all tests (Bonferroni). NaN if it has no test."""
    faults: list[str]
    """What that test found."""
    law_b2: Array
    """NaN where the truth has no quantiles."""
    worst: int

    @property
    def failed(self) -> int:
        """How many values are biased."""
        return int((self.p < FALSE_ALARMS).sum())


def agreement(rows: Array, truth: Truth) -> Agreement:
    """Test draws of shape (draws, values), whose chains follow one another."""
    with np.errstate(all="ignore"):
        rounding = _rounding(rows)
        mean, time = _mean_test(rows, truth, rounding)
        if truth.quantiles is None:
            tests, law_b2 = [mean, _variance_test(rows, truth, rounding, time)], np.full(len(time), np.nan)
        else:
            law = _at_levels(truth.quantiles, rounding, truth.variance**0.5)
            tests = [mean, *_share_tests(rows, law, time)]
            law_b2 = _law_b2(np.array([test.seen for test in tests[2:]]), law)
        z, p = np.abs([test.z for test in tests]), np.array([test.p for test in tests])
        # Far in the tail p-values round to zero, and the larger z then decides.
        firsts = np.lexsort((-z, p), axis=0)[0]
        least, largest = (np.take_along_axis(each, firsts[None], axis=0)[0] for each in (p, z))
        faults = [_described(k, tests[k], j, truth) for j, k in enumerate(firsts)]
    corrected = np.minimum(least * np.count_nonzero(~np.isnan(p)), 1)
    return Agreement(mean.z, corrected, faults, law_b2, int(np.lexsort((-largest, least))[0]))


def _mean_test(rows: Array, truth: Truth, rounding: Array) -> tuple[Test, Array]:
    time = _autocorrelation_time(rows)
    error = np.hypot(truth.error, rounding * truth.mean)
    return _test(rows, truth.mean, truth.variance, error, time), time


def _variance_test(rows: Array, truth: Truth, rounding: Array, least_time: Array) -> Test:
    """Without quantiles the spread is judged by squares, whose true variance is theirs scaled to the true mean."""
    squares = (rows - rows.mean(axis=0)) ** 2
    scaled = np.fmax(squares.var(axis=0) / squares.mean(axis=0) ** 2, 2) * truth.variance**2
    error = np.hypot(truth.variance_error, (rounding * truth.mean) ** 2)
    return _test(squares, truth.variance, scaled, error, np.maximum(_autocorrelation_time(squares), least_time))


def _share_tests(rows: Array, law: Quantiles, least_time: Array) -> list[Test]:
    """Test the share of draws outside the central 90%, and then the share at or below each quantile."""

    def test(events: Array, true: Array, error: Array, time: Array) -> Test:
        return _test(events, true, true * (1 - true), error, time)

    below = [rows <= points for points in law.points]
    outside, true = below[0] | ~below[-1], law.probabilities[0] + 1 - law.probabilities[-1]
    # A chain that has missed a tail shows no autocorrelation there, so the slower averages bound it below.
    least_time = np.maximum(_autocorrelation_time(outside), least_time)
    tests = [test(outside, true, np.hypot(law.error[0], law.error[-1]), least_time)]
    for events, true, error in zip(below, law.probabilities, law.error, strict=True):
        tests.append(test(events, true, error, np.maximum(_autocorrelation_time(events), least_time)))
    return tests


def _test(series: Array, true: Array, true_variance: Array, true_error: Array, time: Array) -> Test:
    """Student's test of the mean of each column, whose autocorrelation time is `time`."""
    count, seen = len(series), series.mean(axis=0)
    seen_variance = seen * (1 - seen) if series.dtype == bool else series.var(axis=0)
    # A skewed series that misses its tail has too small a variance, and one that hits it has a skewed mean.
    own = np.maximum(seen_variance, true_variance) * time / count
    freedom = np.maximum(np.minimum(count / time, _BATCHES) / _WINDOW, 1)
    share = np.nan_to_num(own / (own + true_error**2))
    pooled = 1 / (share**2 / freedom + (1 - share) ** 2 / _REFERENCE_FREEDOM)  # Welch and Satterthwaite
    return Test(seen, true, (seen - true) / np.sqrt(own + true_error**2), pooled)


def _autocorrelation_time(series: Array) -> Array:
    """By Geyer's initial positive sequence, on batch means. Chains that disagree count as one that mixes slowly."""
    size = -(-len(series) // _BATCHES)
    batches = series[: len(series) // size * size].reshape(-1, size, series.shape[1]).mean(axis=1)
    count = len(batches)
    spectrum = np.abs(np.fft.rfft(batches - batches.mean(axis=0), 2 * count, axis=0)) ** 2
    covariances = np.fft.irfft(spectrum, axis=0)[: count - count % 2] / count
    pairs = covariances[::2] + covariances[1::2]
    total = 2 * (pairs * np.logical_and.accumulate(pairs > 0)).sum(axis=0) - covariances[0]
    time = size * np.maximum(total, covariances[0]) / series.var(axis=0)
    return np.where(np.isfinite(time) & (time > 0), time, 1.0)


def _rounding(rows: Array) -> Array:
    """The relative error that each value may have from the digits that it was written with."""
    columns = np.abs(rows[:: 1 + len(rows) // 8]).T.tolist()
    decimals = [max(len(f"{x:.12e}"[2:14].rstrip("0")) for x in column) for column in columns]
    return 10.0 ** -np.maximum(decimals, _LEAST_DIGITS - 1)


def _at_levels(quantiles: Quantiles, rounding: Array, sd: Array) -> Quantiles:
    """Those at LEVELS, raised by the rounding, so that a rounded draw of an atom still counts as at or below it."""
    kept = np.isin(Quantiles.levels, LEVELS)
    slack, probabilities = rounding * np.abs(quantiles.points[kept]), quantiles.probabilities[kept]
    error = np.hypot(quantiles.error[kept], np.nan_to_num(slack / sd, posinf=0))
    return Quantiles(quantiles.points[kept] + slack, np.where(probabilities < 1, probabilities, np.nan), error)


def _law_b2(shares: Array, law: Quantiles) -> Array:
    excess = ((shares - law.probabilities) ** 2 - law.error**2) / (law.probabilities * (1 - law.probabilities))
    return (np.nansum(excess, axis=0) / (~np.isnan(excess)).sum(axis=0)).clip(min=0)


def _described(kind: int, test: Test, j: int, truth: Truth) -> str:
    """Say what a test found. `kind` is its place: that of the mean, of the spread, and then of each quantile."""
    seen, true, sd = test.seen[j], test.true[j], truth.variance[j] ** 0.5
    if kind == 0:
        gap = f"{abs(seen - true) / sd:.2g} sd " if sd > 0 else ""
        return f"its mean is {gap}too {'high' if seen > true else 'low'}: {seen:.6g}, for a true {true:.6g}"
    width = f"it is too {'wide' if seen > true else 'narrow'}"
    if truth.quantiles is None:
        return f"{width}: its sd is {seen**0.5:.4g}, for a true {sd:.4g}"
    if kind == 1:
        return f"{width}: {seen:.1%} of its draws are outside the range that holds all but {true:.1%}"
    point = truth.quantiles.points[np.isin(Quantiles.levels, LEVELS)][kind - 2, j]
    if true > 0.5:
        return f"{1 - seen:.1%} of its draws are above {point:.4g}, where {1 - true:.1%} should be"
    return f"{seen:.1%} of its draws are at or below {point:.4g}, where {true:.1%} should be"
