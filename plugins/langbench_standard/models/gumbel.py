"""Gumbel noise, whose gradient grows exponentially on one side."""

import math
from dataclasses import replace

import numpy as np

from langbench.plugin import Array, Kernels, LocationData, LocationModel, NoiseFacts, exp
from langbench_standard.models.facts import independent


class Gumbel(LocationModel):
    """u(z) = z + exp(-z). The data enter through one sum for each coordinate, so a gradient costs the same at any n."""

    name = "gumbel"
    convex = True

    @staticmethod
    def u(z: float, shape: tuple[()]) -> float:
        return z + exp(-z)

    @staticmethod
    def du(z: float, shape: tuple[()]) -> float:
        return 1 - exp(-z)

    def guess(self, data: Array) -> Array:
        least = data.min(axis=0)
        return least - self.scale * np.log(np.exp((least - data) / self.scale).mean(axis=0))

    def precompute(self, columns: Array, centre: Array, reach: float) -> Array:
        return np.log(np.exp((centre[:, None] - columns) / self.scale).mean(axis=1))

    def kernels(self) -> Kernels:
        return replace(super().kernels(), potential=_potential, gradient=_gradient, hessian=_hessian)

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        return rng.gumbel(size=size)

    def noise_facts(self, p: int) -> NoiseFacts:
        return independent(p, self.scale, np.euler_gamma, math.pi**2 / 6, 1.0, 4.0)


def _log_mean(theta: Array, data: LocationData, j: int) -> float:
    """Return the log of the mean of exp(-z) over the observations."""
    return (theta[j] - data.centre[j]) * data.inverse_scale + data.extra[j]


def _potential(theta: Array, data: LocationData) -> float:
    total = 0.0
    for j in range(theta.size):
        total += exp(_log_mean(theta, data, j)) - _log_mean(theta, data, j)
    return data.columns.shape[1] * total


def _gradient(theta: Array, data: LocationData, out: Array) -> None:
    for j in range(theta.size):
        out[j] = data.columns.shape[1] * data.inverse_scale * (exp(_log_mean(theta, data, j)) - 1)


def _hessian(theta: Array, data: LocationData, out: Array) -> None:
    for j in range(theta.size):
        out[j] = data.columns.shape[1] * data.inverse_scale**2 * exp(_log_mean(theta, data, j))
