"""Stochastic gradient Langevin dynamics (Welling and Teh, 2011)."""

import math
from typing import Annotated, Any, Self

from pydantic import Field

from langbench.plugin import Array, Noise, Run, Scheme, State, Target, WithUniforms


class Sgld(Scheme):
    """Euler with the gradient estimated from `batch` observations, drawn with replacement; by default sqrt(n)."""

    name = "sgld"
    gradient_at = "start"
    minibatches = True
    batch: Annotated[int, Field(ge=1, le=10**7)] | None = None

    def stability(self, curvature: float) -> float:
        return 2 / curvature

    def tuned(self, run: Run) -> Self:
        return self.model_copy(update={"batch": self.batch or math.ceil(math.sqrt(run.n))})

    def noise(self) -> Noise:
        return WithUniforms(self.batch or 1)

    def uncoupled(self) -> str:
        return "draws a new minibatch at every step"

    def cost(self, n: int) -> float:
        return (self.batch or 1) / n

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: Any) -> None:
        x, g = state.x, state.g
        posterior.minibatch(x, noise[x.size :], g)
        for j in range(x.size):
            x[j] += math.sqrt(2 * h) * noise[j] - h * g[j]
