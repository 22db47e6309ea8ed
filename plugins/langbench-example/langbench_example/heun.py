"""The stochastic Heun scheme: the trapezoid rule on the drift, with an Euler step to predict the far end."""

import math

from langbench.plugin import Array, Scheme, State, Target


class Heun(Scheme):
    """y = x - h g(x) + sqrt(2h) xi, then x' = x - h (g(x) + g(y)) / 2 + sqrt(2h) xi"""

    name = "heun"
    orders = (2, 3)
    scratch = 1

    def stability(self, curvature: float) -> float:
        return 2 / curvature

    def cost(self, n: int) -> float:
        return 2

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: tuple[()]) -> None:
        x, y, g, gy = state.x, state.y, state.g, state.work[0]
        posterior.gradient(x, g)
        for j in range(x.size):
            y[j] = x[j] + math.sqrt(2 * h) * noise[j] - h * g[j]
        posterior.gradient(y, gy)
        for j in range(x.size):
            x[j] = y[j] + h * (g[j] - gy[j]) / 2
