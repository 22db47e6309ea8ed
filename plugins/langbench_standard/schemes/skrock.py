"""SK-ROCK (Abdulle, Almuslimani and Vilmart, 2018; Pereyra, Vargas Mieles and Zygalakis, 2020)."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Run, Scheme, State, Target

_Chebyshev = tuple[float, float, Array]


class SkRock(Scheme):
    """A Chebyshev recurrence of `stages` gradients, which is stable at about stages^2 times Euler's step."""

    name = "skrock"
    stages: Annotated[int, Field(ge=1, le=1000)] = 5
    damping: Annotated[float, Field(ge=1e-3, le=100)] = 0.05
    orders = (1, 2, 3)
    scratch = 1

    @property
    def bias_constant(self) -> float:  # type: ignore[override]
        """Off a Gaussian, the bias grows with the natural step."""
        return max(1.0, self.stages**2 / 3)

    def _chebyshev(self) -> _Chebyshev:
        """The points w0 and w1 of the recurrence, and T_0 to T_stages at w0."""
        s = self.stages
        angle = math.acosh(w0 := 1 + self.damping / s**2)
        values = np.cosh(np.arange(s + 1) * angle)
        return w0, values.item(s) * math.sinh(angle) / (s * math.sinh(s * angle)), values

    def stability(self, curvature: float) -> float:
        w0, w1, _ = self._chebyshev()
        return 2 * w0 / (w1 * curvature)

    def cost(self, n: int) -> float:
        return self.stages

    def constants(self, run: Run, posterior: Target, step: float) -> _Chebyshev:
        return self._chebyshev()

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, constants: _Chebyshev) -> None:
        (w0, w1, values), x, y, g, before = constants, state.x, state.y, state.g, state.work[0]
        reach = (values.size - 1) * w1 * math.sqrt(2 * h)
        for j in range(x.size):
            before[j], y[j] = x[j], x[j] + reach / 2 * noise[j]
        posterior.gradient(y, g)
        for j in range(x.size):
            x[j] += (reach * noise[j] - w1 * h * g[j]) / w0
        _later_stages(posterior, state, h, constants)


def _later_stages(posterior: Target, state: State, h: float, constants: _Chebyshev) -> None:
    (w0, w1, values), x, g, before = constants, state.x, state.g, state.work[0]
    for k in range(2, values.size):
        ratio = 2 * values[k - 1] / values[k]
        posterior.gradient(x, g)
        for j in range(x.size):
            before[j], x[j] = x[j], before[j] + ratio * (w0 * (x[j] - before[j]) - w1 * h * g[j])
