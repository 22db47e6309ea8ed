"""Microcanonical Langevin Monte Carlo (Robnik, De Luca, Silverstein and Seljak, 2023; Robnik and Seljak, 2024)."""

import math
from typing import Any, Self

from langbench.plugin import ChainState, Move, Positive, Random, Target, Window
from langbench_standard.transitions.isokinetic import Isokinetic, glide, refresh

_CLIP = 20.0
"""Tuning counts a squared error of the energy as at most this many times the wanted one."""


class Mclmc(Isokinetic):
    """Move at unit speed in a direction that noise renews over a distance `length`. Its bias does not fall.

    The step is tuned until the energy's error has the variance `energy_variance` for each dimension. The bias goes as
    the cube root of that.
    """

    name = "mclmc"
    adjusted = False
    target_acceptance = 1 - 1 / _CLIP
    steps_per_draw = 10
    energy_variance: Positive = 5e-4

    def tuned(self, window: Window) -> Self:
        length = math.sqrt(window.draws.shape[1]) * window.slow_sd**1.5
        return self.model_copy(update={"length": self.length or length})

    def constants(self) -> Any:
        return *super().constants(), self.energy_variance

    @staticmethod
    def advance(posterior: Target, state: ChainState, random: Random, h: float, constants: Any) -> Move:
        (gradients, length, variance), work, d = constants, state.own, state.own.u.size
        refresh(work, random, math.exp(-h / (length or math.sqrt(d))))
        potential, error = glide(posterior, state, h, 1, gradients)
        if not -math.inf < error < 1000:
            refresh(work, random, 0.0)
            return Move(0.0, potential != math.inf, 1.0)
        state.potential[0] = potential
        for j in range(state.x.size):
            state.x[j], state.g[j] = work.y[j], work.g[j]
        return Move(1 - error**2 / (d * variance * _CLIP), False, 1.0)
