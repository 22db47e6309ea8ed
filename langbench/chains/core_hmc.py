"""The core's own sampler, for the warm-up of an integrator and for references. It shares no code with any plugin."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from langbench.parts.base import Array
from langbench.parts.scheme import Target
from langbench.parts.transition import ChainState, Move, Random, Transition, hamiltonian, leapfrog


class _Workspace(NamedTuple):
    y: Array
    v: Array
    slope: Array
    time: Array
    """The longest duration of a trajectory."""


class CoreHmc(Transition):
    """Hamiltonian Monte Carlo with a random step and a random duration. With one leapfrog step it is MALA.

    The warm-up lengthens the duration until three trajectories in ten turn back. An occasional short step lets the
    chain enter, and leave, a corner that is too steep for the usual one.
    """

    name: ClassVar[str] = "the warm-up"
    leapfrogs: int = 4096

    def workspace(self, p: int, rng: np.random.Generator) -> _Workspace:
        return _Workspace(np.empty(p), np.empty(p), np.empty(p), np.array([2.0]))

    def constants(self) -> Any:
        return self.leapfrogs

    @staticmethod
    def advance(posterior: Target, state: ChainState, random: Random, step: float, most: int) -> Move:
        x, (y, v, slope, time) = state.x, state.own
        h = step * random.uniform() ** 0.3
        count = math.ceil(min(random.uniform() * time[0] / h + 1e-9, most, state.most))
        random.normals(v)
        for j in range(x.size):
            y[j], slope[j] = x[j], state.g[j]
        before = hamiltonian(state.potential[0], v)
        potential, error = 0.0, 0.0
        for _ in range(count):
            potential = leapfrog(posterior, y, v, slope, h)
            error = hamiltonian(potential - before, v)
            if not abs(error) < 1000:
                break
        # Far from the bulk the energy can fall by any amount, and the warm-up takes such a move.
        if not (abs(error) < 1000 or (state.adapting and -math.inf < error < 0)):
            if state.adapting and count > 1:
                time[0] *= 0.97
            return Move(0.0, math.isfinite(potential) and count > 1, energy=before)
        if state.adapting:
            outward = 0.0
            for j in range(x.size):
                outward += (y[j] - x[j]) * v[j]
            time[0] = min(max(time[0] * (1.06 if outward > 0 else 0.87), step), most * step)
        acceptance = math.exp(min(0.0, -error))
        if random.uniform() < acceptance:
            state.potential[0] = potential
            for j in range(x.size):
                x[j], state.g[j] = y[j], slope[j]
        return Move(acceptance, energy=before)
