"""What the microcanonical samplers share: motion at unit speed, which the gradient only steers.

The direction u has max(p, 2) components. With one coordinate, the second belongs to an auxiliary one on which the
density is flat, so that its position need not be kept.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from langbench.plugin import Array, ChainState, Positive, Random, Target, Transition, exp, log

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
    """Mix the direction with noise. `kept` is about its correlation with the old one, and 0 draws it afresh.

    The next kick brings its length back to 1.
    """
    u, noise = work.u, work.noise
    random.normals(noise)
    size = math.sqrt((1 - kept**2) / u.size)
    for j in range(u.size):
        u[j] = (kept * u[j] if kept else 0.0) + size * noise[j]


def trajectory(posterior: Target, state: ChainState, h: float, count: int, gradients: int) -> tuple[float, float]:
    """Take `count` steps of `gradients` gradients each. Return the proposal's potential and the energy's error."""
    u, _, y, g = state.own
    for j in range(y.size):
        y[j], g[j] = state.x[j], state.g[j]
    outer, last = h * _MCLACHLAN if gradients == 2 else h / 2, count * gradients
    kinetic = potential = 0.0
    for k in range(last + 1):
        # The outer kicks between two steps are merged, and no drift follows the last kick.
        time = outer if k in (0, last) else h - 2 * outer if gradients == 2 and k % 2 else 2 * outer
        kinetic += _kick_and_drift(y, u, g, time, h / gradients if k < last else 0.0)
        if k < last and not math.isfinite(kinetic):
            return posterior.potential_and_gradient(y, g), math.nan  # The potential tells a wall from a divergence.
        if k < last - 1:
            posterior.gradient(y, g)
        elif k < last:
            potential = posterior.potential_and_gradient(y, g)
    return potential, kinetic + potential - state.potential[0]


def _kick_and_drift(y: Array, u: Array, g: Array, time: float, distance: float) -> float:
    """Turn u downhill, exactly, and move y along it. Return the change of kinetic energy: minus the log Jacobian.

    u is measured on the way, and leaves with length 1, so rounding errors do not grow. If the result is not finite,
    neither vector is changed.
    """
    square = along = speed = 0.0
    for j in range(g.size):
        square += g[j] ** 2
        along += g[j] * u[j]
        speed += u[j] ** 2
    if u.size > g.size:
        speed += u[1] ** 2
    norm, slowness = math.sqrt(square), 1 / math.sqrt(speed)
    per_norm = 1 / norm if square else 0.0
    cosine, delta = -along * slowness * per_norm, time / (u.size - 1) * norm
    zeta = exp(-delta)
    length = 1 + cosine + (1 - cosine) * zeta**2
    if not (length > 0 and delta < math.inf):
        return math.nan
    kept, pull = 2 * zeta * slowness / length, (1 - zeta) * (1 + zeta + cosine * (1 - zeta)) * per_norm / length
    for j in range(g.size):
        u[j] = kept * u[j] - pull * g[j]
        y[j] += distance * u[j]
    if u.size > g.size:
        u[1] *= kept
    return (u.size - 1) * (delta + log(length / 2))
