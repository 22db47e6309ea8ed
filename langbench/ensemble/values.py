"""What can be wrong with one named value while its chains are sound. Such a value is named, and blocks no other."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from langbench.errors import NoReference
from langbench.parts.base import Array
from langbench.parts.truth import Truth
from langbench.wording import shorten

ROUNDING = 4e-15
"""A value that varies by less than this share of its size is a constant, as the diagonal of L L' is."""
_MOST_VARIANCE_ERROR, _SETTLED_VARIANCE_ERROR = 0.4, 0.1
"""Between these relative errors a variance may seem settled by chance, so the tail decides."""
_TAIL_SHARE = 0.03
NO_MEAN_TAIL, _EARLY_TAIL = 0.8, 0.5
"""A Cauchy law has an index of 1, and a lognormal one 0.4 sigma. Short chains have yet to see how far a tail goes."""
_LISTED = 8


def tail_indices(draws: Array) -> Array:
    """Hill's estimate of k for each column, where the chance to be over x from the median falls as x^(-1/k)."""
    count = math.ceil(_TAIL_SHARE * len(draws)) + 1
    farthest = np.partition(np.abs(draws - np.median(draws, axis=0)), -count, axis=0)[-count:]
    return np.nan_to_num(np.log(farthest[1:] / farthest[0]).mean(axis=0), posinf=0.0)


def unsettled(truth: Truth, draws: Array | None, long: bool) -> Array:
    """For each value, whether its moments rest on a handful of draws. These have the shape (modes, draws, values)."""
    errors = np.divide(truth.variance_error, truth.variance, out=np.zeros_like(truth.mean), where=truth.variance > 0)
    found, unsure = errors > _MOST_VARIANCE_ERROR, errors > _SETTLED_VARIANCE_ERROR
    for mode in () if draws is None else draws:
        found[unsure] |= tail_indices(mode[:, unsure]) > (NO_MEAN_TAIL if long else _EARLY_TAIL)
    return found


def with_exact_constants(truth: Truth) -> Truth:
    constant = np.sqrt(truth.variance) <= ROUNDING * np.abs(truth.mean)
    return _overwritten(truth, constant & np.isfinite(truth.mean), ("variance", "error", "variance_error"), 0.0)


def with_doubts(truth: Truth, names: Sequence[str], heavy: Array, overflows: Array, draws: int) -> Truth:
    """Make NaN of the moments that cannot be given, and say why. `overflows` marks the values that were infinite."""
    undefined = np.isnan(truth.mean) & ~overflows
    overflows = ~np.isfinite(truth.variance) & ~undefined
    doubts = [*not_finite(names, undefined, overflows), *no_mean(names, heavy)]
    if (constant := truth.variance == 0).any():
        doubts += [f"{listed(names, constant)} never changed in {draws:,} draws: a rarer change would be missed"]
    keys = ("mean", "variance", "error", "variance_error")
    return replace(_overwritten(truth, undefined | overflows | heavy, keys, math.nan), doubts=tuple(doubts))


def not_finite(names: Sequence[str], undefined: Array, overflows: Array) -> list[str]:
    """A sentence on the values that are NaN, and one on those that overflow, where there are any."""
    causes = ((undefined, "is NaN"), (overflows, "overflows"))
    return [
        f"there is no mean of {listed(names, which)}: {'each' if which.sum() > 1 else 'it'} {cause} at some draws"
        for which, cause in causes
        if which.any()
    ]


def no_mean(names: Sequence[str], heavy: Array) -> list[str]:
    if not heavy.any():
        return []
    return [f"{listed(names, heavy)} may have no mean: a few far draws make up the variance, which did not settle"]


def require_a_value(truth: Truth) -> Truth:
    if np.isnan(truth.mean).all():
        raise NoReference("; ".join(truth.doubts))
    return truth


def listed(names: Sequence[str], which: Array) -> str:
    places = np.flatnonzero(which)
    more = f" and {places.size - _LISTED:,} more" * (places.size > _LISTED)
    return ", ".join(shorten(names[place]) for place in places[:_LISTED]) + more


def _overwritten(truth: Truth, which: Array, keys: Sequence[str], number: float) -> Truth:
    changes: dict = {key: np.where(which, number, getattr(truth, key)) for key in keys}
    return replace(truth, **changes)
