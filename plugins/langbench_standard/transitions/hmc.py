"""Hamiltonian Monte Carlo (Duane, Kennedy, Pendleton and Roweth, 1987; Neal, 2011)."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from langbench.plugin import Array, ChainState, Move, Positive, Random, Target, Transition, Window, metropolis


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
        (leapfrogs, duration), y, v, g, u = constants, state.own[0], state.own[1], state.own[2], random.uniform()
        count, h = (leapfrogs, h * (0.8 + 0.4 * u)) if leapfrogs else (1 + int(min(2 * u * duration / h, 1023)), h)
        random.normals(v)
        error, potential = -state.potential[0], 0.0
        for j in range(y.size):
            y[j], g[j], error = state.x[j], state.g[j], error - v[j] ** 2 / 2
        for k in range(min(count, state.most)):
            for j in range(y.size):
                v[j] -= (h if k else h / 2) * g[j]
                y[j] += h * v[j]
            potential = posterior.potential_and_gradient(y, g)
        for j in range(y.size):
            error += (v[j] - h / 2 * g[j]) ** 2 / 2
        return metropolis(state, random, y, g, potential, error + potential)
