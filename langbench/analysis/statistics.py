"""Estimates with 95% intervals. SciPy is imported on use, because plugins import this module at start-up."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

TAIL = 0.025
NORMAL_QUANTILE = 1.959963984540054


@dataclass(frozen=True)
class Interval:
    """A value and its 95% interval. NaN stands for what the data cannot give.

    Parameters
    ----------
    value : float
        The estimate.
    low, high : float
        The ends of the interval.
    """

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def times(self, factor: float) -> Interval:
        """Change the unit.

        Parameters
        ----------
        factor : float
            A positive number.

        Returns
        -------
        Interval
            The value and both ends, multiplied by the factor.
        """
        return Interval(self.value * factor, self.low * factor, self.high * factor)

    def root(self) -> Interval:
        """Take square roots, as from a mean square to an RMSE.

        Returns
        -------
        Interval
            The roots of the value and of both ends.
        """
        return Interval(math.sqrt(self.value), math.sqrt(self.low), math.sqrt(self.high))

    @property
    def log_error(self) -> float:
        """The standard error of log(value) that the interval's width implies."""
        return math.log(self.high / self.low) / (2 * NORMAL_QUANTILE) if self.low > 0 else math.nan


def mean_interval(values: ArrayLike) -> Interval:
    """Estimate a mean.

    Parameters
    ----------
    values : array_like
        Independent observations.

    Returns
    -------
    Interval
        The mean, with Student's interval.
    """
    from scipy.special import stdtrit

    sample = np.asarray(values, dtype=float)
    if sample.size < 2:
        return Interval(*sample.tolist())
    mean = float(sample.mean())
    half = float(stdtrit(sample.size - 1, 1 - TAIL) * sample.std(ddof=1)) / math.sqrt(sample.size)
    return Interval(mean, mean - half, mean + half)


def proportion_interval(successes: int, trials: int) -> Interval:
    """Estimate a probability.

    Parameters
    ----------
    successes, trials : int
        The counts.

    Returns
    -------
    Interval
        The proportion, with the exact interval of Clopper and Pearson.
    """
    from scipy.stats import binomtest

    low, high = binomtest(int(successes), int(trials)).proportion_ci()
    return Interval(successes / trials, float(low), float(high))


def median_interval(values: ArrayLike) -> Interval:
    """Estimate a median.

    With under six values even the extremes miss it too often, so they are widened to Student's interval of the
    logarithms.

    Parameters
    ----------
    values : array_like
        Positive observations, such as times.

    Returns
    -------
    Interval
        The median, between two order statistics.
    """
    from scipy.special import bdtrik, stdtrit

    sample = np.sort(np.asarray(values, dtype=float))
    n = sample.size
    if n < 2:
        return Interval(*sample.tolist())
    median = float(sample[n // 2] + sample[(n - 1) // 2]) / 2
    if 0.5**n <= TAIL:
        outside = int(bdtrik(TAIL, n, 0.5))
        return Interval(median, float(sample[outside]), float(sample[-1 - outside]))
    logs = np.log(np.maximum(sample, np.finfo(float).tiny))
    half = stdtrit(n - 1, 1 - TAIL) * logs.std(ddof=1) / math.sqrt(n)
    with np.errstate(over="ignore"):
        low, high = np.exp([logs.mean() - half, logs.mean() + half])
    return Interval(median, float(min(low, sample[0])), float(max(high, sample[-1])))


def mean_square_interval(*strata: ArrayLike) -> Interval:
    """Estimate a mean squared error.

    Squares are too skewed for Student's interval, so their mean is taken to follow a gamma law.

    Parameters
    ----------
    *strata : array_like
        The squared errors of each stratum, such as a data set. The strata are held fixed and weigh the same.

    Returns
    -------
    Interval
        The mean square. Its `root()` is the RMSE.
    """
    from scipy.special import gammaincinv

    mean, shape = gamma_fit([np.asarray(stratum, dtype=float) for stratum in strata], TAIL)
    if math.isinf(shape):
        return Interval(mean, mean, mean)
    low, high = mean * shape / gammaincinv(shape, [1 - TAIL, TAIL])
    return Interval(mean, float(low), float(high))


def gamma_fit(strata: Sequence[np.ndarray], tail: float) -> tuple[float, float]:
    """The mean of squares and the shape of its gamma law, made small enough to be trusted as far out as `tail`.

    The shape is infinite where nothing varies, and NaN where a stratum has one value.
    """
    from scipy.special import ndtri, stdtrit

    if not strata or min(map(len, strata)) == 0:
        return math.nan, math.nan
    counts = np.array([len(stratum) for stratum in strata])
    means = np.array([stratum.mean() for stratum in strata])
    mean = float(means.mean())
    if counts.min() < 2 or not math.isfinite(mean):
        return mean, math.nan
    if all(stratum.min() == stratum.max() for stratum in strata):
        return mean, math.inf
    total = means.sum()
    weights = (means / total) ** 2 / counts
    observed = sum((stratum / total).var(ddof=1) / stratum.size for stratum in strata)
    freedom = weights.sum() ** 2 / (weights**2 / (counts - 1)).sum()
    # A small sample understates its own variance, and more so the more skewed it is. The allowance for that stops at
    # the relative variance 2, which no squared norm of a Gaussian vector exceeds.
    allowance = (stdtrit(freedom, tail) / ndtri(tail)) ** 2 * (1 + 3 * observed / weights.sum() / freedom)
    return mean, float(1 / max(observed, min(allowance * observed, 2 * weights.sum())))


def power_fit(x: Collection[float], y: Collection[float], log_errors: Collection[float] | None = None) -> Interval:
    """Fit the power k in y = c x^k, by least squares on the logarithms.

    Parameters
    ----------
    x, y : collection of float
        Independent, positive points.
    log_errors : collection of float, optional
        The standard errors of log y. The interval is widened where the points stray from the line by more than these
        allow. Without them it rests on the residuals alone, and needs three points.

    Returns
    -------
    Interval
        The power k.
    """
    from scipy.special import stdtrit

    u, v = np.log(np.fromiter(x, float)), np.log(np.fromiter(y, float))
    if u.size < 2 or np.ptp(u) == 0:
        return Interval()
    u, v = u - u.mean(), v - v.mean()
    slope = float(u @ v / (u @ u))
    scatter = math.sqrt(((v - slope * u) ** 2).sum() / (u.size - 2) / (u @ u)) if u.size > 2 else 0.0
    noise = math.nan if log_errors is None else float(np.linalg.norm(u * np.fromiter(log_errors, float)) / (u @ u))
    half = (
        float(stdtrit(u.size - 2, 1 - TAIL)) * scatter if math.isnan(noise) else NORMAL_QUANTILE * max(noise, scatter)
    )
    return Interval(slope, slope - half, slope + half)
