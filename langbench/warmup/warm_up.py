"""The warm-up of a run: where its chains start, their metric, and the scales that they are tuned by.

Laplace's approximation at the mode is one warm-up, and adaptation from draws is the other. The second is used
where the first finds no mode or does not fit. Both are charged to the run.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Protocol

import numpy as np

from langbench.chains.core_hmc import CoreHmc
from langbench.chains.transitions import TransitionChain
from langbench.errors import Diverged
from langbench.parts.base import Array
from langbench.parts.transition import largest_variance
from langbench.target.factors import inverse_root
from langbench.target.metric import IDENTITY, Dense, Diagonal, Metric
from langbench.target.mode import find_mode, search_mode
from langbench.target.posterior import Posterior
from langbench.warmup.adaptation import Draws, Schedule, adapt, first_point
from langbench.warmup.geometry import Geometry, measure_geometry
from langbench.warmup.metric_fit import MetricKind

_SEARCH_SHARE = 0.1
"""The largest share of the budget to spend on a mode search that might fail."""
_FIT_POINTS = 8
_MOST_NONLINEAR_SHARE = 0.1
"""The share of the gradient's variance under Laplace's approximation that may be nonlinear."""
_PROBES, _PROBE_STEPS = 4, 4


class WarmUp(Protocol):
    @property
    def start(self) -> Array: ...

    @property
    def centre(self) -> Array: ...

    @property
    def metric(self) -> Metric: ...

    @property
    def draws(self) -> Draws | None: ...

    def geometry(self, whitened: bool) -> Geometry:
        """The geometry under `metric` if `whitened`, and otherwise in the density's own coordinates."""


def warm_up(posterior: Posterior, rng: np.random.Generator, convex: bool) -> WarmUp:
    """Use Laplace's approximation where a mode is found and it fits, and otherwise adapt from draws."""
    if convex:
        return Laplace(posterior)
    budget = posterior.meter.remaining
    if (laplace := _laplace_if_it_fits(posterior, rng)) is not None:
        return laplace
    kind: MetricKind = "low_rank" if posterior.p <= 100 else "diagonal"
    return Learnt.from_chain(posterior, rng, first_point(posterior, rng), Schedule.within(budget), kind)


class Laplace:
    """The mode and the curvature around it. Each is found, and paid for, when it is first needed."""

    draws = None

    def __init__(self, posterior: Posterior, found: tuple[Array, Array] | None = None) -> None:
        self._posterior, self.found = posterior, found

    @property
    def centre(self) -> Array:
        if self.found is None:
            self.found = find_mode(self._posterior)
        return self.found[0]

    @property
    def start(self) -> Array:
        return self.centre

    @cached_property
    def _geometry(self) -> Geometry:
        mode = self.centre
        assert self.found is not None
        return measure_geometry(self._posterior, mode, self.found[1])

    def geometry(self, whitened: bool) -> Geometry:
        return self._geometry.whitened() if whitened else self._geometry

    @property
    def metric(self) -> Metric:
        return metric_of(self.centre, self._geometry)


def metric_of(centre: Array, geometry: Geometry) -> Metric:
    """The coordinates along a geometry's axes, in units of its sds."""
    if geometry.axes is None:
        return Diagonal(centre, geometry.sds)
    root, sds = geometry.axes * geometry.sds, geometry.sds
    # Rounding leaves the axes orthogonal only beside the longest, which matters once the sds differ widely.
    return Dense(centre, root, (geometry.axes / sds).T if sds.min() > 1e-5 * sds.max() else inverse_root(root))


def _laplace_if_it_fits(posterior: Posterior, rng: np.random.Generator) -> Laplace | None:
    spare = min(_SEARCH_SHARE * posterior.meter.remaining, 1e5) - 2 * posterior.hessian_cost - 2 * _FIT_POINTS
    if spare < 30 or posterior.p > 500:
        return None
    try:
        laplace = Laplace(posterior, search_mode(posterior, int(min(spare, 100 + 20 * posterior.p))))
        metric = laplace.metric
    except Diverged:
        return None
    z = rng.standard_normal((_FIT_POINTS, posterior.p))
    z = np.vstack([z, -z]) * 1.5
    slopes = metric.gradient_to_z(posterior.gradients(metric.to_x(z)))
    return laplace if ((slopes - z) ** 2).sum() < _MOST_NONLINEAR_SHARE * (z**2).sum() else None


class Learnt:
    """A warm-up whose start, metric and geometry are learnt from a chain's own draws."""

    def __init__(self, posterior: Posterior, start: Array, metric: Metric, draws: Draws) -> None:
        self._posterior, self.start, self.metric, self.draws = posterior, start, metric, draws
        self.centre = draws.points.mean(axis=0)
        self._geometries: dict[bool, Geometry] = {}

    @classmethod
    def from_chain(
        cls, posterior: Posterior, rng: np.random.Generator, start: Array, schedule: Schedule, kind: MetricKind
    ) -> Learnt:
        """Warm up with the core's own sampler, which unlike an integrator is stable at any step."""
        chain = TransitionChain(posterior, CoreHmc(), start, rng)
        draws = adapt(chain, schedule, kind)
        return cls(posterior, chain.positions()[0], chain.metric, draws)

    def geometry(self, whitened: bool) -> Geometry:
        if whitened not in self._geometries:
            self._geometries[whitened] = self._measure(self.metric if whitened else IDENTITY)
        return self._geometries[whitened]

    def _measure(self, metric: Metric) -> Geometry:
        """The slowest curvature is one over the largest variance, and the fastest is the steepest that a draw met."""
        points, gradients = self.draws.points, self.draws.gradients
        z, slopes = metric.to_z(points), metric.gradient_to_z(gradients)
        variances, steepness = z.var(axis=0), slopes.var(axis=0)
        if not variances.all():
            raise Diverged(f"the warm-up on {self._posterior.model} did not move")
        curvatures = 1 / variances
        curvatures[variances.argmax()] = 1 / largest_variance(z)
        steepness = np.maximum(steepness, curvatures)
        steepness[steepness.argmax()] = max(steepness.max(), largest_variance(slopes), self._steepest(metric, slopes))
        linear = 1 / (points.var(axis=0) * gradients.var(axis=0)).clip(1.0)
        skewness = np.full(len(variances), math.sqrt(3 * (1 - linear.mean())))
        return Geometry(curvatures, points.std(axis=0), steepness / curvatures, skewness, None)

    def _steepest(self, metric: Metric, slopes: Array) -> float:
        """The largest local curvature at the few draws with the largest gradients, by power iteration."""
        steepest, norms = 0.0, np.linalg.norm(slopes, axis=1)
        reach = 0.3 / math.sqrt(max(slopes.var(axis=0).max(), 1e-300))
        for k in np.unique(-norms, return_index=True)[1][:_PROBES]:
            z, direction = metric.to_z(self.draws.points[k]), slopes[k]
            for _ in range(_PROBE_STEPS):
                if not 0 < (size := float(np.linalg.norm(direction))) < math.inf:
                    break
                ahead = self._posterior.gradient(metric.to_x(z - reach * direction / size))
                direction = (slopes[k] - metric.gradient_to_z(ahead)) / reach
                steepest = float(np.fmax(steepest, np.nan_to_num(np.linalg.norm(direction), posinf=0.0)))
        return steepest
