"""Tests whether draws agree with a truth: each value's mean, spread and quantiles, at one level for all together."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from langbench.parts.base import Array
from langbench.parts.truth import Quantiles, Truth

FALSE_ALARMS = 0.005
"""The share of right samples that may be called biased, whatever the number of values."""
_TESTED = np.flatnonzero(np.isin(Quantiles.levels, [0.05, 0.25, 0.5, 0.75, 0.95]))
"""The places of the levels of the law's b²."""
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
    time: Array
    """The autocorrelation time that was allowed for."""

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
        mean = _test(rows, truth.mean, truth.variance, np.hypot(truth.error, rounding * truth.mean))
        # A chain that has missed a tail shows no autocorrelation there, so each test allows for the earlier ones'.
        if truth.quantiles is None:
            tests, law_b2 = [mean, _variance_test(rows, truth, rounding, mean.time)], np.full(rows.shape[1], np.nan)
        else:
            law = _raised(truth.quantiles, rounding, truth.variance**0.5)
            spread = _spread_test(rows, law, mean.time)
            shares = _share_tests(rows, law, spread.time)
            tests, law_b2 = [mean, spread, *shares], _law_b2(shares, law)
        z, p = np.abs([test.z for test in tests]), np.array([test.p for test in tests])
        # Far in the tail p-values round to zero, and the larger z then decides.
        firsts = np.lexsort((-z, p), axis=0)[0]
        least, largest = (np.take_along_axis(each, firsts[None], axis=0)[0] for each in (p, z))
        faults = [_described(tests, k, j, truth) for j, k in enumerate(firsts)]
    corrected = np.minimum(least * np.count_nonzero(~np.isnan(p)), 1)
    return Agreement(mean.z, corrected, faults, law_b2, int(np.lexsort((-largest, least))[0]))


def _variance_test(rows: Array, truth: Truth, rounding: Array, least_time: Array) -> Test:
    """Without quantiles the spread is judged by squares, whose true variance is theirs scaled to the true mean."""
    squares = (rows - rows.mean(axis=0)) ** 2
    scaled = np.fmax(squares.var(axis=0) / squares.mean(axis=0) ** 2, 2) * truth.variance**2
    error = np.hypot(truth.variance_error, (rounding * truth.mean) ** 2)
    return _test(squares, truth.variance, scaled, error, least_time)


def _spread_test(rows: Array, law: Quantiles, least_time: Array) -> Test:
    """Test the squared normal score of each draw's place among the true quantiles, which no tail can blow up."""
    edges = np.r_[0, Quantiles.levels, 1]
    scores = special.ndtri((edges[1:] + edges[:-1]) / 2) ** 2
    series = np.array([scores[np.searchsorted(*pair)] for pair in zip(law.points.T, rows.T, strict=True)]).T
    masses = np.diff(law.probabilities, axis=0, prepend=0, append=1)
    true = scores @ masses
    variance = scores**2 @ masses - true**2
    # The reference counts as the number of independent draws that would give its quantiles their errors.
    error = np.sqrt(variance * np.nan_to_num(_mean(law.error**2 / _binomial_variance(law))))
    return _test(series, true, variance, error, least_time)


def _share_tests(rows: Array, law: Quantiles, least_time: Array) -> list[Test]:
    """Test the share of draws at or below each tested quantile."""
    variances = _binomial_variance(law)
    return [_test(rows <= law.points[k], law.probabilities[k], variances[k], law.error[k], least_time) for k in _TESTED]


def _test(series: Array, true: Array, true_variance: Array, true_error: Array, least_time: Array | float = 0) -> Test:
    """Student's test of the mean of each column."""
    count, seen, time = len(series), series.mean(axis=0), np.maximum(_autocorrelation_time(series), least_time)
    seen_variance = seen * (1 - seen) if series.dtype == bool else series.var(axis=0)
    # A skewed series that misses its tail has too small a variance, and one that hits it has a skewed mean.
    own = np.maximum(seen_variance, true_variance) * time / count
    freedom = np.maximum(np.minimum(count / time, _BATCHES) / _WINDOW, 1)
    share = np.nan_to_num(own / (own + true_error**2))
    pooled = 1 / (share**2 / freedom + (1 - share) ** 2 / _REFERENCE_FREEDOM)  # Welch and Satterthwaite
    return Test(seen, true, (seen - true) / np.sqrt(own + true_error**2), pooled, time)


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
    return np.where(np.isfinite(time) & (time > 0) & (series != series[0]).any(axis=0), time, 1.0)


def _rounding(rows: Array) -> Array:
    """The relative error that each value may have from the digits that it was written with."""
    columns = np.abs(rows[:: 1 + len(rows) // 8]).T.tolist()
    decimals = [max(len(f"{x:.12e}"[2:14].rstrip("0")) for x in column) for column in columns]
    return 10.0 ** -np.maximum(decimals, _LEAST_DIGITS - 1)


def _raised(law: Quantiles, rounding: Array, sd: Array) -> Quantiles:
    """Raise the points by the rounding, so that a rounded draw of an atom still counts as at or below it."""
    slack = rounding * np.abs(law.points)
    return Quantiles(law.points + slack, law.probabilities, np.hypot(law.error, np.nan_to_num(slack / sd, posinf=0)))


def _binomial_variance(law: Quantiles) -> Array:
    """NaN at a probability of 1, where no share can err upwards."""
    return np.where(law.probabilities < 1, law.probabilities * (1 - law.probabilities), np.nan)


def _law_b2(shares: list[Test], law: Quantiles) -> Array:
    excess = np.array([test.seen - test.true for test in shares]) ** 2 - law.error[_TESTED] ** 2
    return _mean(excess / _binomial_variance(law)[_TESTED]).clip(min=0)


def _mean(rows: Array) -> Array:
    """Of each column's numbers that are not NaN, and with no warning where all are."""
    return np.nansum(rows, axis=0) / (~np.isnan(rows)).sum(axis=0)


def _described(tests: list[Test], kind: int, j: int, truth: Truth) -> str:
    """Say what a test found. `kind` is its place: that of the mean, of the spread, and then of each quantile."""
    seen, true, sd = tests[kind].seen[j], tests[kind].true[j], truth.variance[j] ** 0.5
    if kind == 0:
        gap = f"{abs(seen - true) / sd:.2g} sd " if sd > 0 else ""
        return f"its mean is {gap}too {'high' if seen > true else 'low'}: {seen:.6g}, for a true {true:.6g}"
    width = f"it is too {'wide' if seen > true else 'narrow'}"
    if truth.quantiles is None:
        return f"{width}: its sd is {seen**0.5:.4g}, for a true {sd:.4g}"
    if kind == 1:
        seen, true = tests[-1].seen[j] - tests[2].seen[j], tests[-1].true[j] - tests[2].true[j]
        return f"{width}: {seen:.1%} of its draws are in the central range that should hold {true:.0%}"
    point = truth.quantiles.points[_TESTED[kind - 2], j]
    if true > 0.5:
        return f"{1 - seen:.1%} of its draws are above {point:.4g}, where {1 - true:.1%} should be"
    return f"{seen:.1%} of its draws are at or below {point:.4g}, where {true:.1%} should be"
