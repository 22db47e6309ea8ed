"""Hamiltonian Monte Carlo (Duane, Kennedy, Pendleton and Roweth, 1987; Neal, 2011)."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field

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


class Hmc(Transition):
    """Leapfrog from a fresh momentum for a random time of mean `duration`, or `leapfrogs` steps; accept or reject."""

    name = "hmc"
    leapfrogs: Annotated[int, Field(ge=1, le=10**6)] | None = None
    duration: Positive | None = None

    def tuned(self, window: Window) -> Self:
        return self.model_copy(update={"duration": self.duration or math.pi / 2 * window.longest_sd})

    def workspace(self, p: int, rng: np.random.Generator) -> Array:
        return np.empty((3, p))

    def constants(self) -> tuple[int, float]:
        return self.leapfrogs or 0, self.duration or math.pi / 2

    @staticmethod
    def advance(posterior: Target, state: ChainState, random: Random, h: float, constants: tuple[int, float]) -> Move:
        leapfrogs, duration = constants
        y, v, g = state.own[0], state.own[1], state.own[2]
        # A trajectory of fixed length can resonate with a period of the posterior, so its step or its time is random.
        if leapfrogs:
            count = leapfrogs
            h *= 0.8 + 0.4 * random.uniform()
        else:
            count = 1 + int(min(2 * random.uniform() * duration / h, 1023))
        random.normals(v)
        energy = state.potential[0]
        for j in range(y.size):
            y[j], g[j] = state.x[j], state.g[j]
            energy += v[j] ** 2 / 2
        potential = leapfrog(posterior, y, v, g, h, min(count, state.most))
        error = hamiltonian(-energy, v) + potential
        return metropolis(state, random, y, g, potential, error, energy)
