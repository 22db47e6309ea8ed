"""Least squares with a known noise scale."""

from typing import NamedTuple

import numpy as np

from langbench.plugin import Array, Kernels, Positive
from langbench_standard.models.regression import Regression, score


class _Data(NamedTuple):
    precision: Array
    centre: Array
    """The least-squares fit. Expanding about it keeps a large response from cancelling."""
    residual: Array
    inverse_variance: float


class LinearRegression(Regression):
    """y = a . theta + scale * N(0, 1). The data enter through sums, so a gradient costs p^2 at any n."""

    name = "linear_regression"
    scale: Positive = 1.0

    def kernels(self) -> Kernels:
        return Kernels(_value, _slope, hessian=_curvature, add_term=_add_term)

    def guess(self, data: Array) -> Array:
        largest = np.maximum(np.abs(data[:, :-1]).max(axis=0), 1e-300)
        return np.linalg.lstsq(data[:, :-1] / largest, data[:, -1], rcond=1e-7)[0] / largest

    def prepare(self, data: Array) -> _Data:
        return _Data(*self.quadratic(data), self.scale**-2)

    def quadratic(self, data: Array) -> tuple[Array, Array, Array]:
        design, centre = data[:, :-1] / self.scale, self.guess(data)
        return design.T @ design, centre, design.T @ (data[:, -1] - data[:, :-1] @ centre) / self.scale

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        design = rng.standard_normal((n, len(theta)))
        return np.column_stack([design, design @ theta + self.scale * rng.standard_normal(n)])

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        values = np.linalg.eigvalsh(self.quadratic(data)[0])
        return max(0.0, values[0]), values[-1]


def _pull(theta: Array, data: _Data, j: int) -> float:
    total = 0.0
    for k in range(theta.size):
        total += data.precision[j, k] * (theta[k] - data.centre[k])
    return total


def _value(theta: Array, data: _Data) -> float:
    total = 0.0
    for j in range(theta.size):
        total += (theta[j] - data.centre[j]) * (_pull(theta, data, j) / 2 - data.residual[j])
    return total


def _slope(theta: Array, data: _Data, out: Array) -> None:
    for j in range(theta.size):
        out[j] = _pull(theta, data, j) - data.residual[j]


def _curvature(theta: Array, data: _Data, out: Array) -> None:
    for k in range(out.size):
        out[k] = data.precision[k // theta.size, k % theta.size]


def _add_term(theta: Array, data: _Data, row: Array, weight: float, out: Array) -> None:
    factor = weight * data.inverse_variance * (score(theta, row) - row[-1])
    for j in range(theta.size):
        out[j] += factor * row[j]
