"""The core's own sampler, for the warm-up of an integrator and for references. It shares no code with any plugin."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from langbench.parts.base import Array
from langbench.parts.halving import halving_leapfrog
from langbench.parts.scheme import Target
from langbench.parts.transition import DIVERGENCE, ChainState, Move, Random, Transition, hamiltonian, leapfrog

_TOLERANCE = 0.5
"""The most that a halved step may change the energy by, as in the published WALNUTS."""
_LONGEST_ORBIT = 10.0
"""Orbits last from one step to this many tuned durations, evenly in the logarithm: a funnel has no one time scale."""
_MOST_LOG_WEIGHT = 600.0
"""A sum of such weights does not overflow."""


class _Workspace(NamedTuple):
    y: Array
    v: Array
    slope: Array
    time: Array
    """The longest duration of a trajectory."""
    spare: Array


def _random_step(random: Random, step: float) -> float:
    return step * random.uniform() ** 0.3


def _trajectory(posterior: Target, state: ChainState, random: Random, step: float, most: int) -> Move:
    x = state.x
    y, v, slope, time, _ = state.own
    h = _random_step(random, step)
    count = math.ceil(min(random.uniform() * time[0] / h + 1e-9, most, state.most))
    random.normals(v)
    for j in range(x.size):
        y[j], slope[j] = x[j], state.g[j]
    before = hamiltonian(state.potential[0], v)
    potential, error = 0.0, 0.0
    for _step in range(count):
        potential = leapfrog(posterior, y, v, slope, h)
        error = hamiltonian(potential - before, v)
        if not abs(error) < DIVERGENCE:
            break
    # Far from the bulk the energy can fall by any amount, and the warm-up takes such a move.
    if not (abs(error) < DIVERGENCE or (state.adapting and -math.inf < error < 0)):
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


def _halving_orbit(posterior: Target, state: ChainState, random: Random, step: float, constants: Any) -> Move:
    most, halvings = constants
    if state.adapting:
        return _trajectory(posterior, state, random, step, most)
    y, v, slope, time, spare = state.own
    x, momentum, gradient = spare[3], spare[4], spare[5]
    h = _random_step(random, step)
    count = math.ceil(min(max(_LONGEST_ORBIT * time[0] / h, 2.0) ** random.uniform(), most))
    forwards = int(random.uniform() * (count + 1))
    random.normals(momentum)
    for j in range(x.size):
        x[j], gradient[j] = state.x[j], state.g[j]
    start = state.potential[0]
    before = hamiltonian(start, momentum)
    total, accepted, left, divergent = 1.0, 0.0, state.most, False
    for direction, steps in ((1.0, forwards), (-1.0, count - forwards)):
        potential = start
        for j in range(x.size):
            y[j], v[j], slope[j] = x[j], direction * momentum[j], gradient[j]
        for _ in range(steps):
            potential, cost = halving_leapfrog(
                posterior, (y, v, slope), potential, h, _TOLERANCE, halvings, left, spare
            )
            left -= cost
            if not math.isfinite(potential):
                divergent |= potential != math.inf
                break
            weight = math.exp(min(before - hamiltonian(potential, v), _MOST_LOG_WEIGHT))
            total += weight
            accepted += min(weight, 1.0)
            if random.uniform() * total < weight:
                state.potential[0] = potential
                for j in range(x.size):
                    state.x[j], state.g[j] = y[j], slope[j]
    return Move(accepted / count, divergent, energy=before)


class CoreHmc(Transition):
    """Hamiltonian Monte Carlo with a random step and a random duration. With one leapfrog step it is MALA.

    The warm-up lengthens the duration until three trajectories in ten turn back. An occasional short step lets the
    chain enter, and leave, a corner that is too steep for the usual one.
    """

    name: ClassVar[str] = "the warm-up"
    leapfrogs: int = 4096

    advance: ClassVar[Any] = staticmethod(_trajectory)

    def workspace(self, p: int, rng: np.random.Generator) -> _Workspace:
        return _Workspace(np.empty(p), np.empty(p), np.empty(p), np.array([2.0]), np.empty((6, p)))

    def constants(self) -> Any:
        return self.leapfrogs


class HalvingHmc(CoreHmc):
    """The same warm-up, and then steps that halve themselves where the posterior is stiff, as in a funnel's neck.

    Such a step often fails there, and to reject the whole trajectory for that would waste most of the work. So an orbit
    is laid at random around the start and cut where a step fails, and a point is drawn from it by its weight exp(-H).
    A warm chain of `CoreHmc` may change to this one.
    """

    halvings: int = 10

    advance: ClassVar[Any] = staticmethod(_halving_orbit)

    def constants(self) -> Any:
        return self.leapfrogs, self.halvings
