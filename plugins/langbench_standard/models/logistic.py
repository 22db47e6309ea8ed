"""Logistic noise and its relatives: u(z) = m z^2 / 2 + (a + b) softplus(z) - a z."""

import math
from functools import cache
from typing import ClassVar

import numpy as np

from langbench.plugin import Array, Kernels, LocationModel, NoiseFacts, Positive, sigmoid, softplus
from langbench_standard.models import stored_exponentials
from langbench_standard.models.facts import independent, integrated

Shape = tuple[float, ...]


class _LogisticFamily(LocationModel):
    """`shape` is (a, b, m)."""

    convex = True
    linear_tails: ClassVar[bool] = True

    @staticmethod
    def u(z: float, shape: Shape) -> float:
        a, b, m = shape
        return (m * z / 2 - a) * z + (a + b) * softplus(z)

    @staticmethod
    def du(z: float, shape: Shape) -> float:
        a, b, m = shape
        return m * z + (a + b) * sigmoid(z) - a

    @staticmethod
    def d2u(z: float, shape: Shape) -> float:
        a, b, m = shape
        tail = sigmoid(-abs(z))
        return m + (a + b) * tail * (1 - tail)

    def bounds(self) -> tuple[float, float]:
        a, b, m = self.shape()
        return m, m + (a + b) / 4

    def precompute(self, columns: Array, centre: Array, reach: float) -> stored_exponentials.Stored:
        return stored_exponentials.store_quartics(
            (columns - centre[:, None]) / self.scale, reach / self.scale, self.shape()
        )

    def kernels(self) -> Kernels:
        return _accelerated(super().kernels())


_accelerated = cache(stored_exponentials.accelerate)


class Logistic(_LogisticFamily):
    """Logistic noise: u'(z) = tanh(z / 2)."""

    name = "logistic"

    def shape(self) -> Shape:
        return 1.0, 1.0, 0.0

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        return rng.logistic(size=size)

    def noise_facts(self, p: int) -> NoiseFacts:
        return independent(p, self.scale, 0.0, math.pi**2 / 3, 1 / 3, 4.0)


class SkewLogistic(_LogisticFamily):
    """Logistic noise of type IV, with tails exp(a z) on the left and exp(-b z) on the right."""

    name = "skew_logistic"
    a: Positive = 1.0
    b: Positive = 3.0

    def shape(self) -> Shape:
        return self.a, self.b, 0.0

    def guess(self, data: Array) -> Array:
        # The mode is near the quantile that leaves a share a / (a + b) of the data above it.
        return np.quantile(data, self.b / (self.a + self.b), axis=0, method="lower")

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        def log_gamma(k: float) -> Array:  # Gamma(k) = Gamma(k + 1) U^(1 / k), which cannot underflow in logs
            return np.log(rng.gamma(k + 1, size=size)) - rng.exponential(size=size) / k

        return log_gamma(self.a) - log_gamma(self.b)

    def noise_facts(self, p: int) -> NoiseFacts:
        from scipy.special import digamma, polygamma

        a, b = self.a, self.b
        excess = a + b - 2
        if excess > 0 and excess**2 > abs(a * a - b * b):
            poincare = 4 / (a * a - ((excess + (a * a - b * b) / excess) / 2) ** 2)
        else:
            poincare = 4 / min(a, b) ** 2
        variance = float(polygamma(1, a) + polygamma(1, b))
        return independent(p, self.scale, digamma(a) - digamma(b), variance, a * b / (a + b + 1), poincare)


class GaussLogistic(_LogisticFamily):
    """Logistic noise times a Gaussian of precision m: strongly convex, yet not Gaussian."""

    name = "gauss_logistic"
    linear_tails = False
    m: Positive = 1.0

    def shape(self) -> Shape:
        return 1.0, 1.0, self.m

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        z, missing = np.empty(size), np.ones(size, dtype=bool)
        while count := int(missing.sum()):
            # Propose from the narrower factor and accept by the other, so that over half are accepted at any m.
            if self.m > 0.4:
                z[missing] = proposed = rng.standard_normal(count) / math.sqrt(self.m)
                chance = np.cosh(proposed / 2) ** -2
            else:
                z[missing] = proposed = rng.logistic(size=count)
                chance = np.exp(-self.m * proposed**2 / 2)
            missing[missing] = rng.random(count) > chance
        return z

    def noise_facts(self, p: int) -> NoiseFacts:
        return integrated(self, p)
