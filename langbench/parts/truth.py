"""What a reference returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from langbench.parts.base import Array
from langbench.parts.observable import Observable
from langbench.parts.potential import Moments

_BATCHES = 32
"""About how many batches chains are cut into: enough to measure an error, and each still long."""


@dataclass(frozen=True)
class Quantiles:
    """The marginal laws of the named values. Each array has a row for each level, and a column for each value.

    Parameters
    ----------
    points : ndarray
        The quantiles. They are NaN for a value that is ever NaN.
    probabilities : ndarray
        The true probability at or below each point. That is about its level, unless the point is an atom.
    error : ndarray
        The standard error of each probability.

    Attributes
    ----------
    levels : ndarray
        0.01, 0.025, then 0.05 to 0.95 in steps of 0.05, then 0.975 and 0.99.
    """

    points: Array
    probabilities: Array
    error: Array
    levels: ClassVar[Array] = np.array([1, 2.5, *range(5, 100, 5), 97.5, 99]) / 100

    @classmethod
    def of(cls, points: Array, error: Array | float = 0.0) -> Quantiles:
        """Make the quantiles of a continuous law.

        Parameters
        ----------
        points : ndarray
            The quantiles at `levels`, of shape (levels, values).
        error : ndarray or float
            How far the probability below each may be from its level.

        Returns
        -------
        Quantiles
            Its probabilities are the levels.
        """
        return cls(points, np.zeros_like(points) + cls.levels[:, None], np.zeros_like(points) + error)

    @classmethod
    def from_draws(cls, draws: Array, weights: Array | None = None) -> Quantiles:
        """Estimate quantiles from draws.

        Parameters
        ----------
        draws : ndarray
            Independent draws, of shape (draws, values); or independent chains, of shape (chains, draws, values).
        weights : ndarray, optional
            A weight for each draw, in the shape of `draws` without its last axis. They need not sum to 1.

        Returns
        -------
        Quantiles
            The error is that of independent draws or, if it is larger, what the chains and their batches show.
        """
        rows = draws.reshape(-1, draws.shape[-1])
        share = np.full(len(rows), 1 / len(rows)) if weights is None else np.ravel(weights) / np.sum(weights)
        chains = len(draws) if draws.ndim == 3 else 0
        found = np.full((3, cls.levels.size, rows.shape[1]), np.nan)
        for j in range(rows.shape[1]):
            column = np.where(share > 0, rows[:, j], 0.0)
            if not np.isnan(column).any():
                uneven = None if weights is None else share  # Equal weights are far faster left out.
                points = np.quantile(column, cls.levels, weights=uneven, method="inverted_cdf")
                found[..., j] = points, *_probabilities(np.searchsorted(points, column), share, chains)
        return cls(*found)


def _probabilities(cells: Array, share: Array, chains: int) -> tuple[Array, Array]:
    """The share of draws at or below each quantile, and its error. `cells` counts the quantiles below each draw."""
    width = Quantiles.levels.size + 1

    def below(weights: Array, groups: int) -> Array:
        """For equal stretches of the draws, the weight at or below each quantile, and last the whole weight."""
        places = np.arange(cells.size) * groups // cells.size * width + cells
        return np.bincount(places, weights, groups * width).reshape(groups, width).cumsum(axis=1)

    (mass,), (squares,) = below(share, 1), below(share**2, 1)
    probabilities = mass / mass[-1]
    variance = squares * (1 - probabilities) ** 2 + (squares[-1] - squares) * probabilities**2
    # Between whole chains the error is right however slowly they mix, and between batches it is less noisy.
    for groups in {chains, chains * math.ceil(_BATCHES / max(chains, 1))} - {0, 1}:
        sums = below(share, groups)
        deviations = sums - sums[:, -1:] * probabilities
        variance = np.maximum(variance, (deviations**2).sum(axis=0) * groups / (groups - 1))
    return probabilities[:-1], np.sqrt(variance[:-1])


@dataclass(frozen=True)
class Truth:
    """A posterior's moments. The arrays have one entry for each named value, or for each output of an observable.

    Parameters
    ----------
    mean, variance : ndarray
        The posterior means and variances.
    error, variance_error : ndarray
        The errors of those. They are standard errors where the method is random.
    method : str
        How they were computed, such as "quadrature".
    m4 : float
        E |theta|^4, or NaN where the source does not give it.
    convex : bool
        Whether the potential is declared convex, or a probe found it so.
    var_square : ndarray, optional
        The variance of each value's square, where the source gives it.
    quantiles : Quantiles, optional
        Those of the named values, whatever the observable, if they were asked for and a source gives them.
    log_z : float, optional
        The logarithm of the integral of exp(-potential), where the density declares it.
    doubts : tuple of str
        Sentences that name the values whose moments are NaN, with the cause, and those that never changed.
    """

    mean: Array
    variance: Array
    error: Array
    variance_error: Array
    method: str
    m4: float
    convex: bool = True
    var_square: Array | None = None
    quantiles: Quantiles | None = None
    log_z: float | None = None
    doubts: tuple[str, ...] = ()

    @classmethod
    def of(cls, moments: Moments, method: str) -> Truth:
        """Make a reference from known moments.

        Parameters
        ----------
        moments : Moments
            The moments.
        method : str
            What to call their source.

        Returns
        -------
        Truth
            Its errors are no less than the rounding of the moments.
        """
        mean, variance = np.array(moments.mean, dtype=float), np.array(moments.variance, dtype=float)
        error = np.maximum(moments.error, np.spacing(np.abs(mean) + np.sqrt(variance)))
        squares = None if moments.var_square is None else np.array(moments.var_square, dtype=float)
        variance_error = np.maximum(moments.variance_error, np.spacing(variance))
        return cls(mean, variance, error, variance_error, method, math.nan, var_square=squares)


def narrowed(truth: Truth, places: Array) -> Truth:
    """The truth about some of the named values."""
    keys = ("mean", "variance", "error", "variance_error", "var_square")
    changes = {key: numbers[places] for key in keys if (numbers := getattr(truth, key)) is not None}
    if law := truth.quantiles:
        changes["quantiles"] = Quantiles(law.points[:, places], law.probabilities[:, places], law.error[:, places])
    return replace(truth, m4=math.nan, **changes)


def derived(truth: Truth, observable: Observable) -> Truth | None:
    """The observable's moments, where they follow from those of the named values."""
    if observable.evaluate is None:
        return truth
    moments = observable.from_moments(
        Moments(truth.mean, truth.variance, truth.var_square, truth.error, truth.variance_error)
    )
    if not moments:
        return None
    return replace(Truth.of(moments, truth.method), convex=truth.convex, quantiles=truth.quantiles)
