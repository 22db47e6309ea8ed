"""The scheme of Leimkuhler and Matthews (2013): second order at Euler's cost."""

import math

import numpy as np

from langbench.plugin import Array, Scheme, State, Target


class LeimkuhlerMatthews(Scheme):
    """x' = x - h g(x) + sqrt(h / 2) (xi + xi'), where each xi serves in two steps."""

    name = "leimkuhler_matthews"
    orders = (2, 3)
    gradient_at = "start"
    bias_constant = 0.03

    def stability(self, curvature: float) -> float:
        return 2 / curvature

    def begin(self, posterior: Target, state: State, rng: np.random.Generator) -> None:
        rng.standard_normal(out=state.v)

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: tuple[()]) -> None:
        x, g, previous = state.x, state.g, state.v
        posterior.gradient(x, g)
        for j in range(x.size):
            x[j] += math.sqrt(h / 2) * (previous[j] + noise[j]) - h * g[j]
            previous[j] = noise[j]
