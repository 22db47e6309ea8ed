"""The warm-up of a run: where its chains start, their metric, and the scales that they are tuned by.

Laplace's approximation at the mode is one warm-up, and adaptation from draws is the other. The second is used
where the first finds no mode or does not fit. Both are charged to the run.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from langbench.chains.transitions import TransitionChain
from langbench.errors import Diverged
from langbench.parts.base import Array
from langbench.target.factors import inverse_root
from langbench.target.metric import Dense, Diagonal, Metric
from langbench.target.mode import search_mode
from langbench.target.posterior import Posterior
from langbench.warmup.geometry import Geometry, measure_geometry
from langbench.warmup.window import largest_variance
from langbench.warmup.windows import Draws

_SEARCH_SHARE = 0.1
"""The largest share of the budget to spend on a mode search that might fail."""
_LEAST_SEARCH, _MOST_SEARCH = 30, 1e5
"""The gradients for that search. Fewer find no mode, and more are not worth the chance that it does not fit."""
_MOST_LAPLACE_P = 500
"""Past this, a dense metric costs more at each step than most gradients do."""
_FIT_POINTS = 8
_MOST_NONLINEAR_SHARE = 0.1
"""The share of the gradient's variance under Laplace's approximation that may be nonlinear."""
_PROBES, _PROBE_STEPS = 4, 4


@dataclass(frozen=True)
class WarmUp:
    """Where chains start, the middle of the posterior, and a metric. It has either a `geometry` or `draws`."""

    start: Array
    centre: Array
    metric: Metric
    geometry: Geometry | None = None
    draws: Draws | None = None


def laplace(mode: Array, geometry: Geometry) -> WarmUp:
    """Laplace's approximation, from the geometry around a mode."""
    return WarmUp(mode, mode, metric_of(mode, geometry), geometry)


def adaptation(chain: TransitionChain, draws: Draws) -> WarmUp:
    """What a chain has learnt from these draws of its own."""
    return WarmUp(chain.positions()[0], draws.points.mean(axis=0), chain.metric, draws=draws)


def metric_of(centre: Array, geometry: Geometry) -> Metric:
    """The coordinates along a geometry's axes, in units of its sds."""
    if geometry.axes is None:
        return Diagonal(centre, geometry.sds)
    root, sds = geometry.axes * geometry.sds, geometry.sds
    # Rounding leaves the axes orthogonal only beside the longest, which matters once the sds differ widely.
    return Dense(centre, root, (geometry.axes / sds).T if sds.min() > 1e-5 * sds.max() else inverse_root(root))


def laplace_if_it_fits(posterior: Posterior, rng: np.random.Generator) -> WarmUp | None:
    """Of a posterior that is not convex. None if no mode is found cheaply, or the gradient is far from linear."""
    spare = min(_SEARCH_SHARE * posterior.meter.remaining, _MOST_SEARCH) - 2 * posterior.hessian_cost - 2 * _FIT_POINTS
    if spare < _LEAST_SEARCH or posterior.p > _MOST_LAPLACE_P:
        return None
    try:
        mode, hessian = search_mode(posterior, int(min(spare, 100 + 20 * posterior.p)))
        found = laplace(mode, measure_geometry(posterior, mode, hessian))
    except Diverged:
        return None
    z = rng.standard_normal((_FIT_POINTS, posterior.p))
    z = np.vstack([z, -z]) * 1.5
    slopes = found.metric.gradient_to_z(posterior.gradients(found.metric.to_x(z)))
    return found if ((slopes - z) ** 2).sum() < _MOST_NONLINEAR_SHARE * (z**2).sum() else None


def learnt_geometry(posterior: Posterior, draws: Draws, metric: Metric) -> Geometry:
    """The slowest curvature is one over the largest variance, and the fastest is the steepest that a draw met."""
    points, gradients = draws.points, draws.gradients
    z, slopes = metric.to_z(points), metric.gradient_to_z(gradients)
    variances, steepness = z.var(axis=0), slopes.var(axis=0)
    if not variances.all():
        raise Diverged(f"the warm-up on {posterior.model} did not move")
    curvatures = 1 / variances
    curvatures[variances.argmax()] = 1 / largest_variance(z)
    steepness = np.maximum(steepness, curvatures)
    steepest = _steepest(posterior, metric, points, slopes)
    steepness[steepness.argmax()] = max(steepness.max(), largest_variance(slopes), steepest)
    linear = 1 / (points.var(axis=0) * gradients.var(axis=0)).clip(1.0)
    skewness = np.full(len(variances), math.sqrt(3 * (1 - linear.mean())))
    return Geometry(curvatures, points.std(axis=0), steepness / curvatures, skewness, None)


def _steepest(posterior: Posterior, metric: Metric, points: Array, slopes: Array) -> float:
    """The largest local curvature at the few draws with the largest gradients, by power iteration."""
    steepest, reach = 0.0, 0.3 / math.sqrt(max(slopes.var(axis=0).max(), 1e-300))
    chosen = np.unique(-np.linalg.norm(slopes, axis=1), return_index=True)[1][:_PROBES]
    z, slopes = metric.to_z(points[chosen]), slopes[chosen]
    directions, sizes = slopes, np.linalg.norm(slopes, axis=1)
    for _ in range(_PROBE_STEPS):
        if not (going := (sizes > 0) & (sizes < math.inf)).all():
            z, slopes, directions, sizes = z[going], slopes[going], directions[going], sizes[going]
        ahead = posterior.gradients(metric.to_x(z - reach * directions / sizes[:, None]))
        directions = (slopes - metric.gradient_to_z(ahead)) / reach
        sizes = np.linalg.norm(directions, axis=1)
        steepest = max([steepest, *filter(math.isfinite, sizes.tolist())])
    return steepest
