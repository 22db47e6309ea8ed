"""Euler with a decreasing step (Lamberton and Pagès, 2002)."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Run
from langbench_standard.schemes.euler import Euler


class DecreasingEuler(Euler):
    """h_k = step * min(1, (hold / k)^(1/3)). It is consistent, and needs no budget in advance."""

    name = "decreasing_euler"
    hold: Annotated[float, Field(gt=0)] | None = None

    def uncoupled(self) -> str:
        return "has no fixed step to halve"

    def tuned(self, run: Run) -> Self:
        if self.step:
            return self.model_copy(update={"hold": self.hold or 1.0})
        # The best fixed step falls like steps^(-1/3). Ending at 0.6 times it balances the larger steps before.
        natural = self.natural_step(run)
        bias = max(run.expected_bias(self, natural), 1e-100)
        variance = run.geometry.diffusion_variance(run.target) * run.estimator.variance_factor(run)
        return self.model_copy(
            update={"step": natural, "hold": self.hold or 0.6**3 * variance / (2 * natural * bias**2)}
        )

    def schedule(self, step: float, first: int, count: int) -> Array:
        return step * np.minimum(1.0, np.cbrt((self.hold or 1.0) / np.arange(first + 1, first + count + 1)))

    def relaxation_steps(self, run: Run, step: float, count: float = 1.0) -> float:
        fixed, hold = super().relaxation_steps(run, step, count), self.hold or 1.0
        return fixed if fixed < hold else hold * ((2 * fixed / hold + 1) / 3) ** 1.5
