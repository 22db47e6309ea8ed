"""Gaussian noise, with correlation and unequal scales on request."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Kernels, Model, NoiseFacts, Positive


class _Data(NamedTuple):
    diagonal: Array
    """The diagonal of the noise's precision, which is tridiagonal."""
    off_diagonal: Array
    """It is empty without correlation."""
    centre: Array
    residual: Array
    """The precision times the sum of X - centre: what rounding leaves of the sample mean."""
    n: int


class Gaussian(Model):
    """Noise with covariance d_j d_k rho^|j - k|, where the d_j^2 fall from scale^2 by a factor `condition` in all."""

    name = "gaussian"
    convex = True
    scale: Positive = 1.0
    rho: Annotated[float, Field(gt=-1, lt=1)] = 0.0
    condition: Annotated[float, Field(ge=1)] = 1.0

    @property
    def separable(self) -> bool:
        return self.rho == 0

    def kernels(self) -> Kernels:
        return Kernels(_potential, _gradient, hessian=_hessian, add_term=_add_term)

    def guess(self, data: Array) -> Array:
        return data.mean(axis=0)

    def prepare(self, data: Array) -> _Data:
        (n, p), centre = data.shape, self.guess(data)
        sds, neighbours = self._sds(p), np.minimum(np.arange(p), 1) + np.minimum(np.arange(p), 1)[::-1]
        diagonal = (1 + (neighbours - 1) * self.rho**2) / ((1 - self.rho**2) * sds**2)
        off_diagonal = -self.rho / ((1 - self.rho**2) * sds[1:] * sds[:-1]) if self.rho else np.empty(0)
        prepared = _Data(diagonal, off_diagonal, centre, np.zeros(p), n)
        _add_term((data - centre).sum(axis=0), prepared, np.zeros(p), 1.0, prepared.residual)
        return prepared

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        z = rng.standard_normal((n, len(theta)))
        for j in range(1, len(theta) if self.rho else 0):
            z[:, j] = self.rho * z[:, j - 1] + np.sqrt(1 - self.rho**2) * z[:, j]
        return theta + z * self._sds(len(theta))

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        variances = np.linalg.eigvalsh(self._covariance(data.shape[1]))
        return len(data) / variances[-1], len(data) / variances[0]

    def quadratic(self, data: Array) -> tuple[Array, Array, Array]:
        prepared, p = self.prepare(data), data.shape[1]
        _hessian(prepared.centre, prepared, precision := np.empty(p if self.separable else p * p))
        return precision if self.separable else precision.reshape(p, p), prepared.centre, prepared.residual

    def noise_facts(self, p: int) -> NoiseFacts:
        covariance = self._covariance(p)
        return NoiseFacts(0.0, covariance, np.linalg.inv(covariance), float(np.linalg.eigvalsh(covariance)[-1]))

    def _sds(self, p: int) -> Array:
        return self.scale * self.condition ** -np.linspace(0, 0.5, p)

    def _covariance(self, p: int) -> Array:
        return np.outer(self._sds(p), self._sds(p)) * self.rho ** np.abs(np.arange(p) - np.arange(p)[:, None])


def _add_term(theta: Array, data: _Data, row: Array, weight: float, out: Array) -> None:
    for j in range(theta.size):
        out[j] += weight * data.diagonal[j] * (theta[j] - row[j])
    for j in range(data.off_diagonal.size):
        out[j] += weight * data.off_diagonal[j] * (theta[j + 1] - row[j + 1])
    for j in range(data.off_diagonal.size):
        out[j + 1] += weight * data.off_diagonal[j] * (theta[j] - row[j])


def _gradient(theta: Array, data: _Data, out: Array) -> None:
    for j in range(theta.size):
        out[j] = -data.residual[j]
    _add_term(theta, data, data.centre, float(data.n), out)


def _potential(theta: Array, data: _Data) -> float:
    total = 0.0
    for j in range(theta.size):
        offset = theta[j] - data.centre[j]
        total += offset * (data.n * data.diagonal[j] * offset / 2 - data.residual[j])
    for j in range(data.off_diagonal.size):
        total += data.n * data.off_diagonal[j] * (theta[j] - data.centre[j]) * (theta[j + 1] - data.centre[j + 1])
    return total


def _hessian(theta: Array, data: _Data, out: Array) -> None:
    p = theta.size
    stride = 1 if out.size == p else p + 1
    out[:] = 0.0
    for j in range(p):
        out[j * stride] = data.n * data.diagonal[j]
    for j in range(data.off_diagonal.size):
        out[j * stride + 1] = out[j * stride + p] = data.n * data.off_diagonal[j]
