"""Spherical noise with exponential tails: not separable, and wider as p grows."""

import math
from typing import NamedTuple

import numpy as np

from langbench.plugin import Array, Kernels, Model, NoiseFacts, Positive


class _Data(NamedTuple):
    columns: Array
    inverse_scale: float
    centre: Array
    radii: Array
    """Each observation's U at theta = centre."""
    work: Array


class Radial(Model):
    """U(z) = sqrt(1 + |z|^2), with z = (x - theta) / scale."""

    name = "radial"
    convex = True
    scale: Positive = 1.0

    def kernels(self) -> Kernels:
        return Kernels(_potential, _gradient, hessian=_hessian, add_term=_add_term)

    def guess(self, data: Array) -> Array:
        return np.quantile(data, 0.5, axis=0, method="lower")

    def prepare(self, data: Array) -> _Data:
        centre = self.guess(data)
        radii = np.sqrt(1 + (((data - centre) / self.scale) ** 2).sum(axis=1))
        return _Data(np.ascontiguousarray(data.T), 1 / self.scale, centre, radii, np.empty(len(data)))

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        from scipy.stats import geninvgauss

        mixing = geninvgauss.rvs((len(theta) + 1) / 2, 1, size=(n, 1), random_state=rng)
        return theta + self.scale * np.sqrt(mixing) * rng.standard_normal((n, len(theta)))

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        return 0.0, len(data) / self.scale**2

    def noise_facts(self, p: int) -> NoiseFacts:
        from scipy.integrate import quad

        def density(r: float) -> float:  # of the radius, scaled to about 1 at its peak
            return math.exp((p - 1) * math.log(r / p) + p - math.hypot(1, r))

        weights = (lambda r: 1.0, lambda r: r * r, lambda r: r * r / (1 + r * r))
        mass, squares, slopes = (quad(lambda r, f=f: f(r) * density(r), 0, 3 * p + 80, points=[p])[0] for f in weights)
        variance, information = squares / mass / p * self.scale**2, slopes / mass / p / self.scale**2
        # For p = 1 this is pseudo-Huber noise; above, the bound for any spherical log-concave law.
        poincare = variance * p / (p - 1) if p > 1 else 4 * self.scale**2
        return NoiseFacts(0.0, variance * np.eye(p), information * np.eye(p), poincare)


def _inverse_radii(theta: Array, data: _Data) -> Array:
    work = data.work
    work[:] = 1.0
    for j in range(theta.size):
        t = theta[j]
        for i in range(work.size):
            work[i] += ((data.columns[j, i] - t) * data.inverse_scale) ** 2
    for i in range(work.size):
        work[i] = 1 / math.sqrt(work[i]) if work[i] < math.inf else math.nan
    return work


def _potential(theta: Array, data: _Data) -> float:
    # U - U_centre = (U^2 - U_centre^2) / (U + U_centre), which an outlier cannot swamp.
    weights, total = _inverse_radii(theta, data), 0.0
    for i in range(weights.size):
        weights[i] = weights[i] / (1 + weights[i] * data.radii[i])
    for j in range(theta.size):
        t, centre, part = theta[j], data.centre[j], 0.0
        for i in range(weights.size):
            part += weights[i] * ((data.columns[j, i] - t) + (data.columns[j, i] - centre))
        total += (centre - t) * part
    return total * data.inverse_scale**2


def _gradient(theta: Array, data: _Data, out: Array) -> None:
    weights = _inverse_radii(theta, data)
    for j in range(theta.size):
        t, total = theta[j], 0.0
        for i in range(weights.size):
            total += weights[i] * (t - data.columns[j, i])
        out[j] = total * data.inverse_scale**2


def _hessian(theta: Array, data: _Data, out: Array) -> None:
    weights, p, precision = _inverse_radii(theta, data), theta.size, data.inverse_scale**2
    for j in range(p):
        for k in range(j + 1):
            total = 0.0
            for i in range(weights.size):
                outer = (data.columns[j, i] - theta[j]) * (data.columns[k, i] - theta[k]) * precision
                total += weights[i] * ((j == k) - outer * weights[i] ** 2)
            out[j * p + k] = out[k * p + j] = total * precision


def _add_term(theta: Array, data: _Data, row: Array, weight: float, out: Array) -> None:
    square = 1.0
    for j in range(theta.size):
        square += ((row[j] - theta[j]) * data.inverse_scale) ** 2
    factor = weight * data.inverse_scale**2 / math.sqrt(square) if square < math.inf else math.nan
    for j in range(theta.size):
        out[j] += factor * (theta[j] - row[j])
