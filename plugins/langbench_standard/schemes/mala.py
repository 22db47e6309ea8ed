"""The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996)."""

import math

import numpy as np

from langbench.plugin import Array, Noise, Run, Scheme, State, Target, WithUniforms


class Mala(Scheme):
    """Propose an Euler step, and accept it with the Metropolis-Hastings probability.

    y = x - h g(x) + sqrt(2h) xi, and the log of the ratio is W(x) - W(y) + |xi|^2 / 2 - |x - y + h g(y)|^2 / (4h).
    """

    name = "mala"
    orders = ()
    gradient_at = "end"
    best_acceptance = 0.574
    needs_pilot = False
    scratch = 1

    def stability(self, curvature: float) -> float:
        return math.inf

    def noise(self) -> Noise:
        return WithUniforms()

    def natural_step(self, run: Run) -> float:
        """Return the step that gives a Gaussian of many dimensions the best acceptance rate, 0.574."""
        curvatures = run.geometry.curvatures * run.geometry.steepening
        return 1.36 / (run.geometry.fastest * float(((curvatures / run.geometry.fastest) ** 3).sum()) ** (1 / 3))

    def relaxation_steps(self, run: Run, step: float, count: float = 1.0) -> float:
        return super().relaxation_steps(run, step, count) / 0.574

    def begin(self, posterior: Target, state: State, rng: np.random.Generator) -> None:
        state.memory[0] = posterior.potential_and_gradient(state.x, state.g)

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: tuple[()]) -> None:
        x, g, y, gy = state.x, state.g, state.y, state.work[0]
        for j in range(x.size):
            y[j] = x[j] + math.sqrt(2 * h) * noise[j] - h * g[j]
        potential = posterior.potential_and_gradient(y, gy)
        log_ratio = state.memory[0] - potential
        for j in range(x.size):
            log_ratio += noise[j] ** 2 / 2 - (x[j] - y[j] + h * gy[j]) ** 2 / (4 * h)
        if log_ratio > 0 or math.log(1 - noise[-1]) < log_ratio:
            state.memory[0] = potential
            for j in range(x.size):
                x[j], g[j] = y[j], gy[j]
