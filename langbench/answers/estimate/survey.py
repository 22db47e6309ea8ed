"""A first look at a posterior with an unbiased chain: its sds, and a better geometry where the mode's misleads."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from langbench.answers.estimate.budget import Budget
from langbench.answers.estimate.rounds import Recipe, Rounds, first_round
from langbench.harness.run import Run
from langbench.parts.base import Array
from langbench.target.factors import principal_axes
from langbench.target.observed import Observed
from langbench.warmup.geometry import Geometry
from langbench.warmup.warm_up import laplace

_SD_ERROR = 0.015
_MOST_MISMATCH = 1.5
_RIDGE_CONDITION = 100.0


def survey(run: Run, limits: Budget, choose: Callable[[Run], Recipe], most: float) -> Rounds:
    """Estimate the sds with an unbiased chain, in at most `most` gradients and about a quarter of the time."""
    unbiased = choose(run)
    end, gradients = limits.spent + most, first_round(run)
    while True:
        with limits.meter.allowing(min(gradients, end - limits.spent, run.remaining)):
            sd, error = _estimate_sds(run, unbiased)
        ratios = sd / np.sqrt(run.geometry.variances)
        if misled := ratios.max() > _MOST_MISMATCH:
            run = run.after(laplace(run.mode, _stretched(run.geometry, ratios)))
            unbiased = choose(run)
        else:
            gradients *= min(max(2.0, 2 * (error / _SD_ERROR) ** 2), 16.0)
        late = limits.seconds * gradients / limits.spent > limits.max_seconds / 4
        if (not misled and (error < _SD_ERROR or late)) or end - limits.spent < first_round(run):
            return Rounds(run, limits, unbiased, sd)


def _estimate_sds(run: Run, unbiased: Recipe) -> tuple[Array, float]:
    """The sds, and the worst of their relative errors."""
    for_variance = replace(run.setup, observed=Observed(run.posterior, "variance"))
    outcome = run.derived(for_variance, unbiased.estimator).call(unbiased.method)
    assert outcome.variance is not None and outcome.error is not None
    variance = np.where(outcome.variance > outcome.error, outcome.variance, run.geometry.variances)
    return np.sqrt(variance), float((outcome.error / variance).max() / 2)


def _stretched(geometry: Geometry, ratios: Array) -> Geometry:
    """Return the geometry with each coordinate's sd multiplied by its ratio."""
    if geometry.axes is None:
        axes, sds = None, geometry.sds * ratios
    else:
        axes, sds = principal_axes(_stretched_root(geometry.axes * geometry.sds, ratios))
    return replace(geometry, axes=axes, sds=sds, curvatures=sds**-2)


def _stretched_root(root: Array, ratios: Array) -> Array:
    """Scaling each row would tilt a narrow ridge off itself. There, the root is stretched along each row in turn."""
    sds = np.linalg.norm(root, axis=1)
    if np.linalg.cond(root / sds[:, None]) < _RIDGE_CONDITION:
        return ratios[:, None] * root
    for j in np.argsort(ratios):
        along = root[j] / (size := np.linalg.norm(root[j]))
        root = root + (ratios[j] * sds[j] / size - 1) * np.outer(root @ along, along)
    return root
