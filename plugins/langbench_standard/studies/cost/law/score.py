"""The law's b²: the squared error of the share of draws below each true quantile, over that of one exact draw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from langbench.plugin import Array, mean_square_interval
from langbench_standard.studies.cost.law.sketch import Sketch

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_REFERENCE_REACH = 3.84
"""In 95% of references, what their error adds to a score is under this many times its expectation."""


@dataclass(frozen=True)
class TrueLaw:
    """A reference's quantiles of the judged values. Each array has a row for each level and a column for each value."""

    names: Sequence[str]
    places: Array
    """Where the values stand among all the problem's."""
    levels: Array
    points: Array
    probabilities: Array
    error: Array

    @cached_property
    def scored(self) -> TrueLaw:
        """At the levels of the score. A probability of 1 is left out, as NaN: no share can err above it."""
        rows = np.isin(self.levels, LEVELS)
        probabilities = np.where(self.probabilities[rows] < 1, self.probabilities[rows], np.nan)
        return TrueLaw(self.names, self.places, LEVELS, self.points[rows], probabilities, self.error[rows])


@dataclass(frozen=True)
class Scores:
    """How the runs of one point meet the truth. The arrays have the axes run, level and value."""

    sketches: Sequence[Sketch]
    laws: Sequence[TrueLaw]
    shares: Array
    """Of a run's draws, at or below each true quantile."""
    errors: Array
    """Those less the true probabilities, in sds of one exact draw; NaN at a level that is left out."""
    b2: Array
    reference_b2: Array
    """What the reference's own error is expected to add to `b2`."""

    @classmethod
    def of(cls, stored: Sequence[Mapping[str, Any]], laws: Sequence[TrueLaw]) -> Scores:
        laws = [law.scored for law in laws]
        sketches = [Sketch.load(each, law.places) for each, law in zip(stored, laws, strict=True)]
        found = [sketch.shares_at_most(law.points) for sketch, law in zip(sketches, laws, strict=True)]
        shares, unresolved = np.swapaxes(found, 0, 1)
        true, doubt = np.array([law.probabilities for law in laws]), np.array([law.error for law in laws])
        variance = true * (1 - true)
        errors = (shares - true) / np.sqrt(variance)
        return cls(sketches, laws, shares, errors, errors**2 + unresolved / variance, doubt**2 / variance)

    @cached_property
    def by_value(self) -> Array:
        """NaN for a value that has no level to be scored at, as a constant has not."""
        return _mean(self.b2 - self.reference_b2, axis=(0, 1)).clip(min=0)

    @property
    def worst(self) -> int:
        return int(np.nanargmax(self.by_value))

    def columns(self, datasets: Array) -> dict[str, Any]:
        """The columns of `summary`. The interval of the largest b² is that of the worst value."""
        b2, reference = _mean(self.b2, axis=1), _mean(self.reference_b2, axis=(0, 1))
        found: dict[str, Any] = {"worst_value": self.laws[0].names[self.worst]}
        for name, of_runs, added in (
            ("law_b2_avg", _mean(b2, axis=1), _mean(reference)),
            ("law_b2_max", b2[:, self.worst], reference[self.worst]),
        ):
            seen = mean_square_interval(*(of_runs[datasets == dataset] for dataset in np.unique(datasets)))
            ends = np.maximum([seen.value - added, seen.low - _REFERENCE_REACH * added, seen.high], 0).tolist()
            found |= dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))
        return found | {"law_reference_b2": float(reference[self.worst])}


def _mean(numbers: Array, axis: Any = None) -> Any:
    """Of those that are not NaN, and with no warning where all are."""
    with np.errstate(invalid="ignore"):
        return np.nansum(numbers, axis=axis) / (~np.isnan(numbers)).sum(axis=axis)
