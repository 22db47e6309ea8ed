"""Two Gaussian modes."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Density, Moments


class Mixture(Density):
    """N(0, I) / 2 + N(gap, I) / 2. It is hard because a chain seldom crosses between modes gap sqrt(p) sds apart."""

    name = "mixture"
    p: Annotated[int, Field(ge=1, le=10**5)] = 2
    gap: Annotated[float, Field(ge=-1e6, le=1e6)] = 4.0

    def dimension(self, data: Any) -> int:
        return self.p

    def prepare(self, data: Any) -> tuple[float]:
        return (self.gap,)

    @staticmethod
    def potential_and_gradient(x: Array, prepared: tuple[float], out: Array) -> float:
        gap, near, far = prepared[0], 0.0, 0.0
        for j in range(x.size):
            near += x[j] ** 2 / 2
            far += (x[j] - gap) ** 2 / 2
        odds = math.exp(-abs(near - far))
        share = (odds if near < far else 1.0) / (1 + odds)
        for j in range(x.size):
            out[j] = x[j] - share * gap
        return min(near, far) - math.log1p(odds)

    def moments(self, data: Any) -> Moments:
        each, square = np.ones(self.p), self.gap**2
        return Moments(self.gap / 2 * each, (1 + square / 4) * each, (2 + 2 * square + square**2 / 4) * each)

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        return rng.standard_normal((count, self.p)) + self.gap * rng.integers(2, size=(count, 1))
