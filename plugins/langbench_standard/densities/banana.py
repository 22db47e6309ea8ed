"""The twisted Gaussian of Haario, Saksman and Tamminen (1999)."""

from typing import Any

import numpy as np

from langbench.plugin import Array, Density, Moments, Positive


class Banana(Density):
    """x1 ~ N(0, 10) and x2 ~ N(bend (x1^2 - 100), 1). It is hard because no one metric fits its thin, curved ridge."""

    name = "banana"
    bend: Positive = 0.03

    def dimension(self, data: Any) -> int:
        return 2

    def prepare(self, data: Any) -> tuple[float]:
        return (self.bend,)

    @staticmethod
    def potential_and_gradient(x: Array, prepared: tuple[float], out: Array) -> float:
        off = x[1] - prepared[0] * (x[0] ** 2 - 100)
        out[0], out[1] = x[0] / 100 - 2 * prepared[0] * x[0] * off, off
        return x[0] ** 2 / 200 + off**2 / 2

    def moments(self, data: Any) -> Moments:
        # x2 is c (z^2 - 1) plus a standard normal, where z^2 - 1 has the second and fourth moments 2 and 60.
        c = 100 * self.bend
        second, fourth = 1 + 2 * c**2, 3 + 12 * c**2 + 60 * c**4
        return Moments(np.zeros(2), np.array([100, second]), np.array([2e4, fourth - second**2]))

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        first, second = rng.standard_normal((2, count))
        return np.column_stack([10 * first, 100 * self.bend * (first**2 - 1) + second])
