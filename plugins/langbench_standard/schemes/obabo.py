"""The OBABO splitting of kinetic Langevin dynamics (Bussi and Parrinello, 2007)."""

import math

import numpy as np

from langbench.plugin import Array, KineticScheme, Noise, Run, State, Target


class HalfStepNoise(Noise):
    """One normal vector for each half of the step."""

    def width(self, p: int) -> int:
        return 2 * p

    def merge(self, first: Array, second: Array, step: float, rng: np.random.Generator) -> Array:
        p = first.shape[1] // 2
        return np.hstack([first[:, :p] + first[:, p:], second[:, :p] + second[:, p:]]) / math.sqrt(2)


class Obabo(KineticScheme):
    """Half a step of exact friction and noise (O), a leapfrog step (BAB), and the other half."""

    name = "obabo"
    orders = (2, 4)
    gradient_at = "end"
    bias_constant = 0.6

    def stability(self, curvature: float) -> float:
        return 2 / math.sqrt(curvature)

    def noise(self) -> Noise:
        return HalfStepNoise()

    def constants(self, run: Run, posterior: Target, step: float) -> tuple[float, float]:
        return math.exp(-self.drag() * step / 2), math.sqrt(-math.expm1(-self.drag() * step))

    def begin(self, posterior: Target, state: State, rng: np.random.Generator) -> None:
        super().begin(posterior, state, rng)
        posterior.gradient(state.x, state.g)

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: tuple[float, float]) -> None:
        (decay, kick), x, v, g = constants, state.x, state.v, state.g
        for j in range(x.size):
            v[j] = decay * v[j] + kick * noise[j] - h / 2 * g[j]
            x[j] += h * v[j]
        posterior.gradient(x, g)
        for j in range(x.size):
            v[j] = decay * (v[j] - h / 2 * g[j]) + kick * noise[x.size + j]
