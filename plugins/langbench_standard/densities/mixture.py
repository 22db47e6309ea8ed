"""Two Gaussian modes."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Density, Moments


class _Modes(NamedTuple):
    gap: float
    precision: float
    near_depth: float
    far_depth: float
    """Each mode's own potential at its centre."""


class Mixture(Density):
    """weight N(0, I) + (1 - weight) N(gap, sd^2 I). It is hard because a chain seldom crosses between the modes."""

    name = "mixture"
    p: Annotated[int, Field(ge=1, le=10**5)] = 2
    gap: Annotated[float, Field(ge=-1e6, le=1e6)] = 4.0
    weight: Annotated[float, Field(gt=0, lt=1)] = 0.5
    sd: Annotated[float, Field(ge=1e-6, le=1e6)] = 1.0

    def dimension(self, data: Any) -> int:
        return self.p

    def prepare(self, data: Any) -> _Modes:
        far_depth = self.p * math.log(self.sd) - math.log(2 * (1 - self.weight))
        return _Modes(self.gap, self.sd**-2, -math.log(2 * self.weight), far_depth)

    @staticmethod
    def potential_and_gradient(x: Array, modes: _Modes, out: Array) -> float:
        gap, near, far = modes.gap, 0.0, 0.0
        for j in range(x.size):
            near += x[j] ** 2 / 2
            far += (x[j] - gap) ** 2 / 2
        near += modes.near_depth
        far = far * modes.precision + modes.far_depth
        odds = math.exp(-abs(near - far))
        share = (odds if near < far else 1.0) / (1 + odds)
        stiffness = share * modes.precision
        for j in range(x.size):
            out[j] = x[j] - stiffness * gap
        if modes.precision != 1:
            for j in range(x.size):
                out[j] += (stiffness - share) * x[j]
        return min(near, far) - math.log1p(odds)

    def moments(self, data: Any) -> Moments:
        near, far, square, variance = self.weight, 1 - self.weight, self.gap**2, self.sd**2
        # Each variance is the mean of those within the modes, plus that between them.
        of_value = near + far * variance + near * far * square
        of_square = 2 * near + 2 * far * variance * (variance + 2 * square) + near * far * (square + variance - 1) ** 2
        return Moments(np.full(self.p, far * self.gap), np.full(self.p, of_value), np.full(self.p, of_square))

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        z = rng.standard_normal((count, self.p))
        far = rng.integers(2**32, size=(count, 1)) >= self.weight * 2**32
        return np.where(far, self.gap + self.sd * z, z)

    def log_z(self, data: Any) -> float:
        return math.log(2) + self.p / 2 * math.log(2 * math.pi)
