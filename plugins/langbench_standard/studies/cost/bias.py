"""How much of a method's error is bias, from the errors of its replicates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from langbench.plugin import Array

BIAS_LEVEL = 0.01
"""The chance of reporting a bias where there is none."""


class BiasVariance(NamedTuple):
    """Where noise could explain the bias it is NaN, and its 95% interval starts at zero."""

    bias: float = math.nan
    variance: float = math.nan
    bias_low: float = math.nan
    bias_high: float = math.nan


def bias_and_variance(errors: Sequence[Array], reference_error: float) -> BiasVariance:
    """The norm of the bias, and the total variance.

    Biases are squared within each data set, since those of different data sets would cancel. The test is Box's: the
    squared mean error over its expectation without bias is near an F law, with the covariance's effective dimension.

    Parameters
    ----------
    errors : sequence of numpy.ndarray
        For each data set, a row for each replicate.
    reference_error : float
        The norm of the reference's own error, which no bias is claimed within.

    Returns
    -------
    BiasVariance
    """
    from scipy.special import fdtri

    if not errors or min(map(len, errors)) < 2:
        return BiasVariance()
    counts, means = np.array([len(rows) for rows in errors]), [rows.mean(axis=0) for rows in errors]
    centred = [rows - rows.mean(axis=0) if np.ptp(rows, axis=0).any() else 0 * rows for rows in errors]
    variances = np.array([(rows**2).sum() for rows in centred]) / (counts - 1)
    observed, noise = float(np.mean([mean @ mean for mean in means])), float((variances / counts).mean())
    threshold, low, high = (3 * reference_error) ** 2, math.sqrt(observed), math.sqrt(observed)
    if 0 < noise < math.inf:
        shares = [rows / math.sqrt(noise * len(errors) * len(rows) * (len(rows) - 1)) for rows in centred]
        dimension = 1 / sum(
            ((rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T) ** 2).sum() for rows in shares
        )
        freedom = counts.min() - 1
        threshold += noise * fdtri(dimension, dimension * freedom, 1 - BIAS_LEVEL)
        along = sum(((rows @ mean) ** 2).sum() for rows, mean in zip(shares, means, strict=True)) / len(errors)
        ends = _bias_interval(observed / noise, along / observed if observed else 0.0, dimension, freedom)
        low, high = (end * math.sqrt(noise) for end in ends)
    high += 2 * reference_error
    if not observed > threshold:
        return BiasVariance(math.nan, float(variances.mean()), 0.0, high)
    value = math.sqrt(observed - noise)
    return BiasVariance(
        value, float(variances.mean()), min(max(low - 2 * reference_error, 0.0), value), max(high, value)
    )


def _bias_interval(observed: float, along: float, dimension: float, freedom: int) -> tuple[float, float]:
    """A 95% interval for the bias b, in units where the mean error has a total variance of one.

    The mean error lies in a ball about the bias, which is sharp in one dimension. In many, it is sharper that its
    `observed` squared norm has the mean b^2 + 1 and the variance 4 b^2 `along` + 2 / `dimension`, where `along` is
    the variance in the direction of the bias.
    """
    from scipy.special import fdtri

    radius, quantile = math.sqrt(fdtri(dimension, dimension * freedom, 0.95)), fdtri(1, freedom, 0.95)
    middle = observed - 1 + 2 * quantile * along
    half = math.sqrt(quantile * (4 * along * max(observed - 1 + quantile * along, 0.0) + 2 / dimension))
    low, high = math.sqrt(max(middle - half, 0.0)), math.sqrt(max(middle + half, half / 2))
    return max(low, math.sqrt(observed) - radius), min(high, math.sqrt(observed) + radius)
