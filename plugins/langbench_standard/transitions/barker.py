"""The Barker proposal (Livingstone and Zanella, 2022), with the two-humped noise of Vogrinc and the same (2023)."""

import math

import numpy as np

from langbench.plugin import Array, ChainState, Move, Random, Target, Transition, metropolis, sigmoid, softplus


class Barker(Transition):
    """Move each coordinate by about h, downhill more often than uphill; accept or reject.

    The gradient picks only the signs, so a huge one does no harm.
    """

    name = "barker"
    target_acceptance = 0.574
    steps_per_draw = 10

    def first_step(self, p: int) -> float:
        return p ** (-1 / 6)

    def workspace(self, p: int, rng: np.random.Generator) -> Array:
        return np.empty((4, p))

    @staticmethod
    def advance(posterior: Target, state: ChainState, random: Random, h: float, constants: tuple[()]) -> Move:
        y, g, w, uniforms = state.own[0], state.own[1], state.own[2], state.own[3]
        random.normals(w)
        for j in range(y.size):
            uniforms[j] = random.uniform()
        for j in range(y.size):
            size = h * (math.sqrt(0.99) + 0.1 * w[j])
            w[j] = size if uniforms[j] < sigmoid(-size * state.g[j]) else -size
            y[j] = state.x[j] + w[j]
        potential = posterior.potential_and_gradient(y, g)
        error = potential - state.potential[0]
        for j in range(y.size):
            error += softplus(-w[j] * g[j]) - softplus(w[j] * state.g[j])
        # A proposal far up a steep wall is an ordinary rejection: there is no trajectory that could diverge.
        return Move(metropolis(state, random, y, g, potential, error).acceptance)
