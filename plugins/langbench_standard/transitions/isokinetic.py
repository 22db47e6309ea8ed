"""What the microcanonical samplers share: motion at unit speed, which the gradient only steers.

The direction u has max(p, 2) components. With one coordinate, the second belongs to an auxiliary one on which the
density is flat, so that its position need not be kept.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from langbench.plugin import Array, ChainState, Positive, Random, Target, Transition

_MCLACHLAN = 0.1931833275037836


class Work(NamedTuple):
    """The direction, room for noise, and a proposal with its gradient."""

    u: Array
    noise: Array
    y: Array
    g: Array


class Isokinetic(Transition):
    """Its `step` and `length` are distances, as published: about sqrt(p) times a Hamiltonian sampler's times."""

    length: Positive | None = None
    integrator: Literal["mclachlan", "leapfrog"] = "mclachlan"

    def least_cost(self) -> int:
        return 2 if self.integrator == "mclachlan" else 1

    def first_step(self, p: int) -> float:
        return self.least_cost() * math.sqrt(p) / 4

    def workspace(self, p: int, rng: np.random.Generator) -> Work:
        u = rng.standard_normal(max(p, 2))
        return Work(u / np.linalg.norm(u), np.empty(u.size), np.empty(p), np.empty(p))

    def constants(self) -> tuple[int, float]:
        return self.least_cost(), self.length or 0.0


def refresh(work: Work, random: Random, kept: float) -> None:
    """Mix the direction with noise. `kept` is about its correlation with the old one, and 0 draws it afresh."""
    u, noise, square = work.u, work.noise, 0.0
    random.normals(noise)
    size = math.sqrt((1 - kept**2) / u.size)
    for j in range(u.size):
        u[j] = (kept * u[j] if kept else 0.0) + size * noise[j]
        square += u[j] ** 2
    _rescale(u, 1 / math.sqrt(square))


def trajectory(posterior: Target, state: ChainState, h: float, count: int, gradients: int) -> tuple[float, float]:
    """Take `count` steps of `gradients` gradients each. Return the proposal's potential and the energy's error."""
    u, _, y, g = state.own
    for j in range(y.size):
        y[j], g[j] = state.x[j], state.g[j]
    outer = h * _MCLACHLAN if gradients == 2 else h / 2
    kinetic = 0.0
    for k in range(count):
        kinetic += _kick(u, g, 2 * outer if k else outer)
        if not math.isfinite(kinetic):
            return posterior.potential_and_gradient(y, g), math.nan  # The potential tells a wall from a divergence.
        _drift(y, u, h / gradients)
        if gradients == 2:
            posterior.gradient(y, g)
            kinetic += _kick(u, g, h - 2 * outer)
            if not math.isfinite(kinetic):
                return posterior.potential_and_gradient(y, g), math.nan
            _drift(y, u, h / 2)
        if k < count - 1:
            posterior.gradient(y, g)
    potential = posterior.potential_and_gradient(y, g)
    return potential, kinetic + _kick(u, g, outer) + potential - state.potential[0]


def _kick(u: Array, g: Array, time: float) -> float:
    """Turn u downhill, exactly, and return the change of kinetic energy: minus the logarithm of the Jacobian."""
    square, along = 0.0, 0.0
    for j in range(g.size):
        square += g[j] ** 2
        along += g[j] * u[j]
    if square == 0:
        return 0.0
    norm = math.sqrt(square)
    cosine, delta = -along / norm, time * norm / (u.size - 1)
    zeta = math.exp(-delta)
    pull, square = (1 - zeta) * (1 + zeta + cosine * (1 - zeta)) / norm, 0.0
    for j in range(g.size):
        u[j] = 2 * zeta * u[j] - pull * g[j]
        square += u[j] ** 2
    if u.size > g.size:
        u[1] *= 2 * zeta
        square += u[1] ** 2
    if not square > 0:
        return math.nan
    # The new length is 1 + cosine + (1 - cosine) zeta^2. Measuring it keeps rounding errors from growing.
    length = math.sqrt(square)
    _rescale(u, 1 / length)
    return (u.size - 1) * (delta + math.log(length / 2))


def _drift(y: Array, u: Array, distance: float) -> None:
    for j in range(y.size):
        y[j] += distance * u[j]


def _rescale(u: Array, factor: float) -> None:
    for j in range(u.size):
        u[j] *= factor
