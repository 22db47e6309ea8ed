"""Neal's funnel (2003)."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Density, Moments, indexed


class Funnel(Density):
    """v ~ N(0, 3), then each x ~ N(0, exp(v / 2)). It is hard because no one step suits both its neck and its mouth."""

    name = "funnel"
    p: Annotated[int, Field(ge=2, le=10**5)] = 10

    def dimension(self, data: Any) -> int:
        return self.p

    def names(self, data: Any) -> list[str]:
        return ["v", *indexed("x", self.p - 1)]

    @staticmethod
    def potential_and_gradient(x: Array, prepared: tuple[()], out: Array) -> float:
        v, precision, squares = x[0], math.exp(-x[0]), 0.0
        for j in range(x.size - 1):
            out[j + 1] = precision * x[j + 1]
            squares += x[j + 1] * out[j + 1]
        out[0] = v / 9 + (x.size - 1 - squares) / 2
        return v**2 / 18 + ((x.size - 1) * v + squares) / 2

    def moments(self, data: Any) -> Moments:
        rest = np.ones(self.p - 1)
        variance, var_square = math.exp(4.5), 3 * math.exp(18) - math.exp(9)
        return Moments(np.zeros(self.p), np.append(9, variance * rest), np.append(162, var_square * rest))

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        v = 3 * rng.standard_normal((count, 1))
        return np.hstack([v, np.exp(v / 2) * rng.standard_normal((count, self.p - 1))])
