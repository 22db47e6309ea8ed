"""What a reference returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from langbench.parts.base import Array
from langbench.parts.observable import Observable
from langbench.parts.potential import Moments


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
    """

    mean: Array
    variance: Array
    error: Array
    variance_error: Array
    method: str
    m4: float
    convex: bool = True
    var_square: Array | None = None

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


def derived(truth: Truth, observable: Observable) -> Truth | None:
    """The observable's moments, where they follow from those of the named values."""
    if observable.evaluate is None:
        return truth
    moments = observable.from_moments(
        Moments(truth.mean, truth.variance, truth.var_square, truth.error, truth.variance_error)
    )
    return replace(Truth.of(moments, truth.method), convex=truth.convex) if moments else None
