"""Random-walk Metropolis, which uses no gradient (Roberts and Rosenthal, 2001)."""

import math

import numpy as np

from langbench.plugin import Array, Noise, Run, Scheme, State, Target, WithUniforms


class RandomWalk(Scheme):
    """Propose y = x + h xi, and accept it with probability exp(W(x) - W(y))."""

    name = "random_walk"
    orders = ()
    best_acceptance = 0.234
    needs_pilot = False

    def stability(self, curvature: float) -> float:
        return math.inf

    def noise(self) -> Noise:
        return WithUniforms()

    def natural_step(self, run: Run) -> float:
        """Return the step that gives a Gaussian of many dimensions the best acceptance rate, 0.234."""
        return 2.38 / math.sqrt(run.geometry.curvatures.sum())

    def relaxation_steps(self, run: Run, step: float, count: float = 1.0) -> float:
        return super().relaxation_steps(run, 0.234 * step**2 / 2, count)

    def begin(self, posterior: Target, state: State, rng: np.random.Generator) -> None:
        state.memory[0] = posterior.potential(state.x)

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: tuple[()]) -> None:
        x, y = state.x, state.y
        for j in range(x.size):
            y[j] = x[j] + h * noise[j]
        potential = posterior.potential(y)
        if math.log(1 - noise[-1]) < state.memory[0] - potential:
            state.memory[0] = potential
            for j in range(x.size):
                x[j] = y[j]
