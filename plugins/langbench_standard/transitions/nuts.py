"""The No-U-Turn sampler (Hoffman and Gelman, 2014), in its multinomial form (Betancourt, 2017)."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from langbench.plugin import Array, ChainState, Move, Random, Target, Transition, leapfrog


class _Tree(NamedTuple):
    """A trajectory whose points are numbered from its far end, 0, to the end that grows."""

    y: Array
    v: Array
    g: Array
    """The position, momentum and gradient at the growing end."""
    far_y: Array
    far_g: Array
    rho: Array
    """The sum of the momenta."""
    pick_y: Array
    pick_g: Array
    """The candidate from the newest subtree."""
    momenta: Array
    sums: Array
    previous: Array
    """Row k of these three is of the latest point whose number ends in exactly k zero bits, and row 0 of point 0:
    its momentum, the sum of the momenta before it, and the momentum just before it."""
    spare: Array
    """Room for a leaf to work in."""


def no_u_turn(leaf: Callable[..., tuple[float, int]]) -> Callable[..., Move]:
    """Make the kernel that grows its tree by `leaf(posterior, state, potential, h, most, constants)`.

    That moves the tree's growing end, whose potential it is given, by at most `most` gradients. It returns the new
    potential and its cost. An infinite potential ends the trajectory, and NaN makes it a divergence too.
    """

    def advance(posterior: Target, state: ChainState, random: Random, h: float, constants: Any) -> Move:
        most_points, leaf_constants = constants
        tree = state.own
        start = _start_tree(tree, state, random)
        # Weights are relative to the energy `floor`, which is lowered before they can overflow.
        floor, total, points, accepted = start, 1.0, 1, 0.0
        potential = far_potential = state.potential[0]
        left = state.most
        while points < most_points and points <= left:
            if random.uniform() < 0.5:
                _reverse(tree)
                potential, far_potential = far_potential, potential
            weight, threshold, picked, turned = 0.0, 0.0, 0.0, 0
            for i in range(points, 2 * points):
                row = _zero_bits(i)
                if row:
                    _copy(tree.v, tree.rho, tree.previous[row], tree.sums[row])
                potential, cost = leaf(posterior, state, potential, h, left, leaf_constants)
                left -= cost
                energy = potential + _add_momentum(tree, row)
                if not -math.inf < energy < start + 1000:
                    return Move(accepted / i, potential != math.inf, energy=start)
                if energy < floor - 200:
                    shrink, floor = math.exp(energy - floor), energy
                    total, weight, threshold = total * shrink, weight * shrink, threshold * shrink
                share = math.exp(floor - energy)
                accepted += min(share, 1.0) if floor == start else math.exp(min(start - energy, 0.0))
                weight += share
                # This keeps each point with probability share / weight, and draws a uniform only when it keeps one.
                if weight >= threshold:
                    threshold, picked = weight / random.uniform(), potential
                    _copy(tree.y, tree.g, tree.pick_y, tree.pick_g)
                turned = _turning_stretch(tree, i)
                if 0 < turned <= points:
                    return Move(accepted / i, energy=start)
            if weight >= total or random.uniform() * total < weight:
                state.potential[0] = picked
                _copy(tree.pick_y, tree.pick_g, state.x, state.g)
            total, points = total + weight, 2 * points
            if turned:
                break
        return Move(accepted / (points - 1), energy=start)

    return advance


def _leapfrog_leaf(
    posterior: Target, state: ChainState, potential: float, h: float, most: int, constants: tuple[()]
) -> tuple[float, int]:
    return leapfrog(posterior, state.own.y, state.own.v, state.own.g, h), 1


class Nuts(Transition):
    """Double a trajectory, forwards or backwards at random, until it turns back; draw a point by its weight exp(-H).

    A stretch with summed momentum rho turns unless rho . v > 0 at both its ends. A subtree that turns or diverges is
    discarded. Otherwise its candidate is taken with probability min(1, its weight / the old tree's).
    """

    name = "nuts"
    max_depth: Annotated[int, Field(ge=1, le=20)] = 10

    advance = staticmethod(no_u_turn(_leapfrog_leaf))

    def workspace(self, p: int, rng: np.random.Generator) -> _Tree:
        return _Tree._make([*np.zeros((8, p)), *np.zeros((3, self.max_depth, p)), np.zeros((3, p))])

    def constants(self) -> tuple[int, Any]:
        return 2**self.max_depth, ()


def _start_tree(tree: _Tree, state: ChainState, random: Random) -> float:
    """Start a trajectory of one point, and return its energy."""
    random.normals(tree.v)
    _copy(state.x, state.g, tree.y, tree.g)
    _copy(state.x, state.g, tree.far_y, tree.far_g)
    kinetic = 0.0
    for j in range(tree.v.size):
        tree.rho[j] = tree.momenta[0, j] = tree.v[j]
        kinetic += tree.v[j] ** 2
    return state.potential[0] + kinetic / 2


def _reverse(tree: _Tree) -> None:
    """Let the other end grow, by running time backwards."""
    for j in range(tree.y.size):
        tree.y[j], tree.far_y[j] = tree.far_y[j], tree.y[j]
        tree.g[j], tree.far_g[j] = tree.far_g[j], tree.g[j]
        tree.v[j], tree.momenta[0, j] = -tree.momenta[0, j], -tree.v[j]
        tree.rho[j] = -tree.rho[j]


def _add_momentum(tree: _Tree, row: int) -> float:
    """Record the momentum of a new point, and return its kinetic energy."""
    v, rho, square = tree.v, tree.rho, 0.0
    for j in range(v.size):
        rho[j] += v[j]
        square += v[j] ** 2
        if row:
            tree.momenta[row, j] = v[j]
    return square / 2


def _turning_stretch(tree: _Tree, i: int) -> int:
    """The length of the shortest subtree that ends at point i and turns; 0 if none does.

    Each half is also tested with the adjacent point of the other, or a tree could run on for many periods.
    """
    v, rho, half, middle = tree.v, tree.rho, 1, 0
    while (i + 1) % (2 * half) == 0:
        row = _zero_bits(i + 1 - 2 * half)
        first, before = tree.momenta[row], tree.sums[row]
        a = b = c = d = e = f = 0.0
        for j in range(v.size):
            a += (rho[j] - before[j]) * first[j]
            b += (rho[j] - before[j]) * v[j]
        if middle:
            left, right, between = tree.previous[middle], tree.momenta[middle], tree.sums[middle]
            for j in range(v.size):
                early, late = between[j] + right[j] - before[j], rho[j] - between[j] + left[j]
                c, d, e, f = c + early * first[j], d + early * right[j], e + late * left[j], f + late * v[j]
        if not (a > 0 and b > 0 and (not middle or (c > 0 and d > 0 and e > 0 and f > 0))):
            return 2 * half
        half, middle = 2 * half, middle + 1
    return 0


def _zero_bits(i: int) -> int:
    """Count the trailing zero bits of i. For 0 itself the count is 0."""
    count = 0
    while i and not i >> count & 1:
        count += 1
    return count


def _copy(first: Array, second: Array, first_to: Array, second_to: Array) -> None:
    for j in range(first.size):
        first_to[j], second_to[j] = first[j], second[j]
