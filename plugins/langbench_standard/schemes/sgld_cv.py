"""Stochastic gradient Langevin dynamics with control variates (Baker, Fearnhead, Fox and Nemeth, 2019)."""

import math

import numpy as np

from langbench.plugin import Array, Run, State, Target
from langbench_standard.schemes.sgld import Sgld


class SgldCv(Sgld):
    """Euler with the gradient estimated as minibatch(x) - minibatch(mode) + g(mode), on the same observations."""

    name = "sgld_cv"

    def cost(self, n: int) -> float:
        return 2 * super().cost(n)

    def natural_step(self, run: Run) -> float:
        # What is left of the minibatch's noise grows with the coordinates that a term couples, and not with n.
        coupled = 1 if run.posterior.separable else run.p
        return 1 / (run.geometry.fastest * (1 + coupled / (self.batch or 1)))

    def constants(self, run: Run, posterior: Target, step: float) -> tuple[Array, Array]:
        anchor, slope = run.to_chain(run.mode), np.empty(run.p)
        posterior.gradient(anchor, slope)
        return anchor, slope

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: tuple[Array, Array]) -> None:
        (anchor, slope), x, g, at_anchor = constants, state.x, state.g, state.y
        posterior.minibatch(x, noise[x.size :], g)
        posterior.minibatch(anchor, noise[x.size :], at_anchor)
        for j in range(x.size):
            g[j] += slope[j] - at_anchor[j]
            x[j] += math.sqrt(2 * h) * noise[j] - h * g[j]
