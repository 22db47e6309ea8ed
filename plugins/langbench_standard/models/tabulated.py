"""A Chebyshev table in place of a separable model's sum over the data, so that a step costs the same at any n."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from langbench.plugin import Array, Kernels, Model, NoiseFacts, Posterior, Prior, Unfit
from langbench_standard.models.lanes import WIDTH, load, splat, store
from langbench_standard.priors.product import Flat

_SPAN = 10.0
"""The table covers the mode plus and minus this many sd."""
_TOLERANCE = 1e-12
"""The error allowed, as a share of the gradient's largest size on the table."""
_DEGREES = (16, 32, 64, 128, 256)
_CHECKS = np.array([-0.83, 0.11, 0.57])


class _Table(NamedTuple):
    """Rows of coefficients, lowest degree first, padded to whole vectors of coordinates."""

    exact_data: Any
    """What the exact model prepared, for points outside the table."""
    centre: Array
    inverse_radius: Array
    slopes: Array
    values: Array
    offset: float
    work: Array


class Tabulated(Model):
    """The same posterior, with each coordinate's likelihood read from a table that every run builds and pays for.

    Outside the table the exact sum takes over. A step counts as one gradient, though it takes far less time.
    """

    name = "tabulated"
    model: Model

    @property
    def exact(self) -> Model:
        return self.model.exact

    @property
    def separable(self) -> bool:
        return self.model.separable

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return self.model.smooth

    @property
    def compiled(self) -> bool:  # type: ignore[override]
        return self.model.compiled

    @property
    def regression(self) -> bool:  # type: ignore[override]
        return self.model.regression

    def kernels(self) -> Kernels:
        return replace(self.model.kernels(), add_term=None)

    def prepare(self, data: Array) -> Any:
        return self.model.prepare(data)

    def dimension(self, data: Array) -> int:
        return self.model.dimension(data)

    def check_data(self, data: Array, prior: Prior) -> None:
        self.model.check_data(data, prior)

    def guess(self, data: Array) -> Array:
        return self.model.guess(data)

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        return self.model.simulate(rng, theta, n)

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        return self.model.curvature_bounds(data)

    def noise_facts(self, p: int) -> NoiseFacts | None:
        return self.model.noise_facts(p)

    def specialise(self, posterior: Posterior) -> Posterior:
        if not (self.separable and self.smooth) or self.model.kinks(posterior.data[:1]).size:
            cause = "has kinks" if self.separable else "is not separable"
            raise Unfit(f"tabulated needs a smooth, separable model; {self.model} {cause}. Use {self.model} alone.")
        mode, hessian = posterior.mode()
        radius, likelihood = _SPAN / np.sqrt(hessian), posterior.with_prior(Flat())
        slopes = _fit(likelihood, mode, radius)
        if slopes is None:
            raise Unfit(f"no table of degree {_DEGREES[-1]} matches the gradient of {self.model}. Use it alone.")
        values = chebyshev.chebint(slopes) * radius  # zero at the mode
        padding = ((0, 0), (0, -posterior.p % WIDTH))
        slopes, values, work = (np.pad(rows, padding) for rows in (slopes, values, np.zeros((1, posterior.p))))
        table = _Table(posterior.prepared, mode, 1 / radius, slopes, values, likelihood.potential(mode), work[0])
        return posterior.with_model(_BuiltTable(model=self.model), table)


class _BuiltTable(Tabulated):
    """The model once its table is built."""

    def kernels(self) -> Kernels:
        return _table_kernels(self.model.kernels())


def _fit(likelihood: Posterior, centre: Array, radius: Array) -> Array | None:
    """The lowest of the degrees that matches the gradient at points that were not fitted; None if none does."""
    if not np.isfinite(radius).all():
        return None

    def sample(x: Array) -> tuple[Array, Array]:
        points = centre + np.outer(x, radius)
        return (points - centre) / radius, likelihood.gradients(points)  # the nodes as they were rounded

    checks, expected = sample(_CHECKS)
    for degree in _DEGREES:
        nodes, gradients = sample(chebyshev.chebpts2(degree + 1))
        series = np.linalg.solve(chebyshev.chebvander(nodes.T, degree), gradients.T[:, :, None])[:, :, 0].T
        allowed = _TOLERANCE * np.abs(gradients).max(axis=0)
        tails = np.cumsum(np.abs(series[::-1]), axis=0)[::-1]
        series = series[: max(2, int(np.any(~(tails <= allowed), axis=1).sum()))]
        errors = np.abs(chebyshev.chebval(checks, series, tensor=False) - expected)
        if len(series) < degree and np.all(errors <= 2 * allowed):
            return series
    return None


def _evaluate(theta: Array, table: _Table, series: Array) -> bool:
    """Clenshaw's recurrence, into `table.work`. False if theta is outside the table."""
    work, outside = table.work, 0
    for j in range(theta.size):
        work[j] = (theta[j] - table.centre[j]) * table.inverse_radius[j]
        outside += not abs(work[j]) <= 1
    for j in range(0, work.size, WIDTH):
        x = load(work, j)
        twice, later, latest = x * 2.0, splat(0.0), splat(0.0)
        for k in range(len(series) - 1, 0, -1):
            later, latest = latest, twice * latest + (load(series[k], j) - later)
        store(work, j, x * latest + (load(series[0], j) - later))
    return outside == 0


@lru_cache(maxsize=64)
def _table_kernels(exact: Kernels) -> Kernels:
    exact_value, exact_slope = exact.potential, exact.gradient

    def value(theta: Array, table: _Table) -> float:
        if not _evaluate(theta, table, table.values):
            return exact_value(theta, table.exact_data)
        total = 0.0
        for j in range(theta.size):
            total += table.work[j]
        return table.offset + total

    def slope(theta: Array, table: _Table, out: Array) -> None:
        if not _evaluate(theta, table, table.slopes):
            exact_slope(theta, table.exact_data, out)
            return
        for j in range(theta.size):
            out[j] = table.work[j]

    return Kernels(value, slope)
