"""Independent copies of Rosenbrock's valley."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Density, Moments, indexed


class Rosenbrock(Density):
    """p / 2 pairs x ~ N(1, 1), y ~ N(x^2, sqrt(0.1)). It is hard because each valley narrows as it climbs."""

    name = "rosenbrock"
    p: Annotated[int, Field(ge=2, le=10**5, multiple_of=2)] = 36

    def dimension(self, data: Any) -> int:
        return self.p

    def names(self, data: Any) -> list[str]:
        return [*indexed("x", self.p // 2), *indexed("y", self.p // 2)]

    @staticmethod
    def potential_and_gradient(x: Array, prepared: tuple[()], out: Array) -> float:
        pairs, total = x.size // 2, 0.0
        y, of_y = x[pairs:], out[pairs:]
        for j in range(pairs):
            off = y[j] - x[j] ** 2
            total += (x[j] - 1) ** 2 + 10 * off**2
            out[j], of_y[j] = x[j] - 1 - 20 * x[j] * off, 10 * off
        return total / 2

    def moments(self, data: Any) -> Moments:
        # The second, fourth and eighth moments of N(1, 1) are 2, 10 and 764.
        fourth = 764 + 6 * 10 * 0.1 + 3 * 0.1**2
        return Moments(*np.repeat([[1, 2], [1, 6.1], [6, fourth - 10.1**2]], self.p // 2, axis=1))

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        first, second = rng.standard_normal((2, count, self.p // 2))
        return np.hstack([1 + first, (1 + first) ** 2 + 0.1**0.5 * second])
