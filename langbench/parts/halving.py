"""A leapfrog step that is halved where the posterior is stiff, and stays reversible.

It is the macro step of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025).
"""

import math

from langbench.parts.base import Array
from langbench.parts.scheme import Target
from langbench.parts.transition import DIVERGENCE, hamiltonian, leapfrog


def halving_leapfrog(
    posterior: Target,
    point: tuple[Array, Array, Array],
    potential: float,
    h: float,
    tolerance: float,
    halvings: int,
    most: int,
    spare: Array,
) -> tuple[float, int]:
    """In a kernel: move for a time h by 1, 2, 4, ... leapfrog steps, the fewest that keep the energy.

    The move fails if the way back would take fewer. Where it succeeds it is reversible and keeps volume, as one
    leapfrog step does, so a sampler stays exact if it treats a failure as a point of no density.

    Parameters
    ----------
    posterior : Target
        The posterior.
    point : tuple of ndarray
        The position, the momentum and the gradient. They are moved in place, and mean nothing after a failure.
    potential : float
        The potential at the position.
    h : float
        The time.
    tolerance : float
        The most that the energies at the two ends may differ by.
    halvings : int
        The most times that the step is halved.
    most : int
        The most gradients to take. The move fails if it might need more.
    spare : ndarray
        Room to work in, of shape (3, p).

    Returns
    -------
    potential : float
        That at the end. After a failure it is infinite; or NaN, for a divergence, if even the shortest step failed.
    gradients : int
        The number that were taken.
    """
    other = spare[0], spare[1], spare[2]
    energy = hamiltonian(potential, point[1])
    _copy(point, other, 1.0)
    spent = 0
    for level in range(halvings + 1):
        if spent + 2 * (1 << level) - 1 > most:  # This attempt, and all the coarser ones back.
            return math.inf, spent
        if level:
            _copy(other, point, 1.0)
        potential, error, cost = _attempt(posterior, point, energy, h, 1 << level)
        spent += cost
        # No step gets through a wall, and to try them all would cost 2^halvings gradients at every visit.
        if potential == math.inf:
            return math.inf, spent
        if abs(error) <= tolerance:
            for coarser in range(level):
                _copy(point, other, -1.0)
                back, back_error, cost = _attempt(posterior, other, energy + error, h, 1 << coarser)
                spent += cost
                if back == math.inf or abs(back_error) <= tolerance:
                    return math.inf, spent
            return potential, spent
    return math.nan, spent


def _attempt(
    posterior: Target, point: tuple[Array, Array, Array], energy: float, time: float, steps: int
) -> tuple[float, float, int]:
    """Return the potential at the end, the energy's error and the cost. The error is NaN if the steps blew up."""
    y, v, g = point
    potential = reached = lowest = highest = energy
    for k in range(steps):
        potential = leapfrog(posterior, y, v, g, time / steps)
        reached = hamiltonian(potential, v)
        lowest, highest = min(lowest, reached), max(highest, reached)
        # The range is the same from either end. The distance from the start is not, and would bias the sampler.
        if math.isnan(reached) or highest - lowest > DIVERGENCE:
            return potential, math.nan, k + 1
    return potential, reached - energy, steps


def _copy(point: tuple[Array, Array, Array], to: tuple[Array, Array, Array], direction: float) -> None:
    for j in range(point[0].size):
        to[0][j], to[1][j], to[2][j] = point[0][j], direction * point[1][j], point[2][j]
