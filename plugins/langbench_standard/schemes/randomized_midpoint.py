"""The randomized midpoint scheme (Shen and Lee, 2019; He, Balasubramanian and Erdogdu, 2020)."""

import math

import numpy as np

from langbench.plugin import Array, Noise, Scheme, State, Target


class MidpointNoise(Noise):
    """A Brownian motion over unit time at a uniform time alpha and at 1, then alpha."""

    def width(self, p: int) -> int:
        return 2 * p + 1

    def shape(self, normals: Array, rng: np.random.Generator) -> Array:
        p, alpha = normals.shape[1] // 2, rng.random((len(normals), 1))
        normals[:, :p] *= np.sqrt(alpha)
        normals[:, p:-1] = normals[:, :p] + np.sqrt(1 - alpha) * normals[:, p:-1]
        normals[:, -1:] = alpha
        return normals

    def merge(self, first: Array, second: Array, step: float, rng: np.random.Generator) -> Array:
        # A fair coin picks the fine step whose midpoint the coarse step uses.
        p, early = first.shape[1] // 2, rng.random((len(first), 1)) < 0.5
        middle = np.where(early, first[:, :p], first[:, p:-1] + second[:, :p]) * math.sqrt(0.5)
        end = (first[:, p:-1] + second[:, p:-1]) * math.sqrt(0.5)
        return np.hstack([middle, end, np.where(early, first[:, -1:], 1 + second[:, -1:]) / 2])


class RandomizedMidpoint(Scheme):
    """y = x - alpha h g(x) + sqrt(2) B(alpha h), then x' = x - h g(y) + sqrt(2) B(h)"""

    name = "randomized_midpoint"
    orders = (2, 3)
    gradient_at = "y"
    bias_constant = 1.5

    def stability(self, curvature: float) -> float:
        return 1.596071637983 / curvature  # the root of 1 - z + z^2 / 2 - z^3 / 6

    def noise(self) -> Noise:
        return MidpointNoise()

    def cost(self, n: int) -> float:
        return 2.0

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: tuple[()]) -> None:
        x, y, g, p = state.x, state.y, state.g, state.x.size
        posterior.gradient(x, g)
        for j in range(p):
            y[j] = x[j] + math.sqrt(2 * h) * noise[j] - noise[-1] * h * g[j]
        posterior.gradient(y, g)
        for j in range(p):
            x[j] += math.sqrt(2 * h) * noise[p + j] - h * g[j]
