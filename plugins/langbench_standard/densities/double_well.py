"""A product of tilted double wells."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Density, Moments


def _masses(points: int) -> tuple[Array, Array]:
    """A grid that covers one coordinate's law, and the probability around each of its points."""
    grid = np.linspace(-3.5, 3.5, points)
    mass = np.exp(-((grid**2 - 1) ** 2) - grid / 4)
    return grid, mass / mass.sum()


class DoubleWell(Density):
    """The potential is the sum of (x^2 - 1)^2 + x / 4. It is hard for its 2^p modes and its ever steeper walls."""

    name = "double_well"
    p: Annotated[int, Field(ge=1, le=10**5)] = 10

    @property
    def separable(self) -> bool:
        return True

    def dimension(self, data: Any) -> int:
        return self.p

    @staticmethod
    def potential_and_gradient(x: Array, prepared: tuple[()], out: Array) -> float:
        total = 0.0
        for j in range(x.size):
            off = x[j] ** 2 - 1
            total += off**2 + x[j] / 4
            out[j] = 4 * x[j] * off + 0.25
        return total

    def moments(self, data: Any) -> Moments:
        grid, mass = _masses(1001)
        first, second, fourth = (np.full(self.p, mass @ grid**power) for power in (1, 2, 4))
        return Moments(first, second - first**2, fourth - second**2, 1e-14, 1e-14)

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        grid, mass = _masses(20_001)
        return np.interp(rng.random((count, self.p)), np.cumsum(mass) - mass / 2, grid)
