"""Tamed Euler (Brosse, Durmus, Moulines and Sabanis, 2019)."""

import math

from langbench.plugin import Array, Run, Scheme, State, Target


class TamedEuler(Scheme):
    """x' = x - h g / (1 + h |g|) + sqrt(2h) xi. No gradient can throw it far, at the price of more bias."""

    name = "tamed_euler"
    bias_constant = 2.0

    def stability(self, curvature: float) -> float:
        return math.inf

    def natural_step(self, run: Run) -> float:
        # Beyond 1 / |g|, taming would halve the drift in the bulk of the posterior.
        return 1 / max(run.geometry.fastest, math.sqrt(run.geometry.curvatures.sum()))

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: tuple[()]) -> None:
        x, g = state.x, state.g
        posterior.gradient(x, g)
        largest, square = 1.0, 0.0
        for j in range(x.size):
            largest = max(largest, abs(g[j]))
        for j in range(x.size):
            square += (g[j] / largest) ** 2  # the plain square overflows just where taming is needed
        drift = h / (1 + h * largest * math.sqrt(square))
        for j in range(x.size):
            x[j] += math.sqrt(2 * h) * noise[j] - drift * g[j]
