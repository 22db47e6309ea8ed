"""What the runs of a race say of themselves, with no reference: their least ESS, R-hat and divergences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import (
    MOST_R_HAT,
    Array,
    Problem,
    Sample,
    diagnose,
    mean_square_interval,
    select_values,
    too_divergent,
)
from langbench_standard.studies.cost.law.score import LEVELS
from langbench_standard.studies.cost.law.sketch import Sketch

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["least_ess", "least_ess_low", "least_ess_high", "r_hat", "runs_disagree", "too_divergent"]
LEAST_DRAWS = 100
"""Four chains of so many effective draws have the ESS that the tests ask for. Fewer fail R-hat by chance."""
_MOST_DRAWS = 8000
"""Thinning to this many costs a chain of 1,000 effective draws under 1% of them."""
_BATCHES = 50
_SLOWEST = 3
"""The ESS of one value can take as long as a run, so only those that look slowest have theirs computed."""
_FALSE_ALARMS = 0.01
_FREEDOM = 1.5
"""A run's five shares are correlated, and count as at least so many independent ones."""


def least_ess(sample: Sample, problem: Problem) -> float:
    """The least bulk or tail ESS of the judged values. Weighted draws count at most as Kish's number."""
    if len(sample.values) < _BATCHES:
        return 1.0
    count = min(len(sample.values), _MOST_DRAWS) // _BATCHES * _BATCHES
    rows = np.linspace(0, len(sample.values), count, endpoint=False).astype(int)
    values = sample.values[rows][:, select_values(problem.names, problem.values)]
    if not (varies := np.ptp(values, axis=0) > 0).any():
        return 1.0
    values = values[:, varies]
    slowest = values[:, np.argsort(_stickiness(values))[-_SLOWEST:]]
    tests = diagnose(slowest.reshape(2, count // 2, -1), [""] * slowest.shape[1])
    most = math.inf if sample.weights is None else 1 / (sample.weights @ sample.weights)
    return max(float(min(tests.ess_bulk.min(), tests.ess_tail.min(), most)), 1.0)


def _stickiness(values: Array) -> Array:
    """For each value, how much more the batches' shares below its quantiles vary than one draw's would."""
    ordered = np.sort(values, axis=0)
    points = ordered[(LEVELS * len(values)).astype(int)]
    shares = (values.reshape(_BATCHES, -1, 1, values.shape[1]) <= points).mean(axis=1)
    return (shares.var(axis=0) / (LEVELS * (1 - LEVELS))[:, None]).max(axis=0)


def mixing(runs: pd.DataFrame, places: Sequence[int]) -> dict[str, Any]:
    """The COLUMNS of one point, from its stored rows that have draws. `places` are those of the judged values."""
    from scipy.special import chdtri

    b2 = mean_square_interval(1 / runs["least_ess"].to_numpy(float))
    counts = runs[["divergences", "steps", "burn_in_steps"]].astype(float).sum()
    divergent = too_divergent(int(counts["divergences"]), int(counts["steps"] - counts["burn_in_steps"]))
    groups = [each["quantiles"] for _, each in runs.groupby("dataset")]
    between = float(np.mean([_between_runs(group, places) for group in groups]))
    r_hat = math.sqrt(1 + between)
    disagree = r_hat >= MOST_R_HAT and b2.value <= 1 / LEAST_DRAWS
    freedom = _FREEDOM * (len(runs) - len(groups))
    # Autocorrelations miss a dependence that is not between neighbours, as where an ensemble's walkers take turns.
    if freedom and between / b2.value > chdtri(freedom, _FALSE_ALARMS / len(places)) / freedom:
        b2 = b2.times(between / b2.value)
    found = (1 / b2.value, 1 / b2.high, 1 / b2.low, r_hat, disagree, bool(divergent))
    return dict(zip(COLUMNS, found, strict=True))


def _between_runs(stored: Sequence[Any], places: Sequence[int]) -> float:
    """The worst value's law b² about the runs' own quantiles. It is 1 / ESS, and also the square of R-hat less 1."""
    if len(stored) < 2:
        return math.nan
    sketches = [Sketch.load(each, np.array(places)) for each in stored]
    points = np.median([sketch.quantiles(LEVELS) for sketch in sketches], axis=0)
    shares = np.array([sketch.shares_at_most(points)[0] for sketch in sketches])
    between = shares.var(axis=0, ddof=1) / (LEVELS * (1 - LEVELS))[:, None]
    return float(between.mean(axis=0).max())
