"""Metropolis-adjusted Langevin trajectories (Riou-Durand and Vogrinc, 2022)."""

import math
from typing import Any, Self

import numpy as np

from langbench.plugin import (
    Array,
    ChainState,
    Move,
    Positive,
    Random,
    Target,
    Transition,
    Window,
    hamiltonian,
    leapfrog,
    metropolis,
)


class Malt(Transition):
    """Kinetic Langevin dynamics from a fresh velocity for a time `duration`; accept or reject the whole trajectory.

    Only the leapfrog steps' errors of energy count. The friction is by default 0.8 / `duration`.
    """

    name = "malt"
    differs_from_paper = "it aims at an acceptance of 0.9, and its duration and friction come from the warm-up's sds."
    target_acceptance = 0.9
    duration: Positive | None = None
    friction: Positive | None = None

    def tuned(self, window: Window) -> Self:
        return self.model_copy(update={"duration": self.duration or 1.5 * window.slow_sd})

    def workspace(self, p: int, rng: np.random.Generator) -> Array:
        return np.empty((4, p))

    def constants(self) -> tuple[float, float]:
        duration = self.duration or 1.5
        return duration, self.friction or 0.8 / duration

    @staticmethod
    def advance(posterior: Target, state: ChainState, random: Random, h: float, constants: Any) -> Move:
        duration, friction = constants
        y, v, g, noise = state.own[0], state.own[1], state.own[2], state.own[3]
        count = min(max(int(min(duration / h, 1023) + random.uniform()), 1), state.most)
        decay, kick = math.exp(-friction * h), math.sqrt(-math.expm1(-2 * friction * h))
        for j in range(y.size):
            y[j], g[j], v[j] = state.x[j], state.g[j], 0.0
        kinetic, potential, energy = 0.0, 0.0, 0.0
        for k in range(count):
            random.normals(noise)
            for j in range(y.size):
                v[j] = decay * v[j] + kick * noise[j] if k else noise[j]
                kinetic -= v[j] ** 2 / 2
            if k == 0:
                energy = state.potential[0] - kinetic
            potential = leapfrog(posterior, y, v, g, h)
            kinetic = hamiltonian(kinetic, v)
            if not kinetic + potential - state.potential[0] < 1000:
                break
        return metropolis(state, random, y, g, potential, kinetic + potential - state.potential[0], energy)
