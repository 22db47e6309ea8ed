"""Noise that is Gaussian near zero and has exponential tails."""

import math

import numpy as np

from langbench.plugin import Array, LocationModel, NoiseFacts, Positive, rsqrt
from langbench_standard.models.facts import integrated

Shape = tuple[float, ...]

_FAR = 1e150
"""z is clipped here, where u' is constant to rounding and z^2 is still finite."""


class PseudoHuber(LocationModel):
    """u(z) = delta sqrt(delta^2 + z^2)"""

    name = "pseudo_huber"
    convex = True
    linear_tails = True
    delta: Positive = 1.0

    @staticmethod
    def u(z: float, shape: Shape) -> float:
        near = min(abs(z), _FAR)
        square = shape[0] ** 2 + near * near
        return shape[0] * max(square * rsqrt(square), abs(z))

    @staticmethod
    def du(z: float, shape: Shape) -> float:
        z = min(max(z, -_FAR), _FAR)
        return shape[0] * z * rsqrt(shape[0] ** 2 + z * z)

    @staticmethod
    def d2u(z: float, shape: Shape) -> float:
        z = min(abs(z), _FAR)
        return (shape[0] * rsqrt(shape[0] ** 2 + z * z)) ** 3

    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        from scipy.stats import geninvgauss

        return np.sqrt(geninvgauss.rvs(1, self.delta**2, size=size, random_state=rng)) * rng.standard_normal(size)

    def noise_facts(self, p: int) -> NoiseFacts:
        return integrated(self, p)


class Huber(LocationModel):
    """u(z) = z^2 / 2 within delta of zero, and linear beyond."""

    name = "huber"
    convex = True
    linear_tails = True
    delta: Positive = 1.0

    @staticmethod
    def u(z: float, shape: Shape) -> float:
        inner = min(abs(z), shape[0])
        return inner * (abs(z) - inner / 2)

    @staticmethod
    def du(z: float, shape: Shape) -> float:
        return min(max(z, -shape[0]), shape[0])

    @staticmethod
    def d2u(z: float, shape: Shape) -> float:
        return 1.0 if abs(z) <= shape[0] else 0.0

    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def corners(self) -> tuple[float, ...]:
        return -self.delta, self.delta

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        from scipy.stats import truncnorm

        delta = self.delta
        core, tails = math.sqrt(2 * math.pi) * math.erf(delta / math.sqrt(2)), 2 * math.exp(-(delta**2) / 2) / delta
        inside = truncnorm.rvs(-delta, delta, size=size, random_state=rng)
        outside = rng.choice([-1.0, 1.0], size) * (delta + rng.exponential(size=size) / delta)
        return np.where(rng.random(size) < core / (core + tails), inside, outside)

    def noise_facts(self, p: int) -> NoiseFacts:
        return integrated(self, p)
