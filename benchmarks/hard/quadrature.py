"""Adaptive Clenshaw-Curtis quadrature in one and two dimensions, in plain NumPy.

The rule includes each panel's ends, so a wall cannot hide between two panels.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from langbench.plugin import Array

_NODES = np.cos(np.pi * np.arange(16, -1, -1) / 16)
_OFFSETS = np.concatenate([-(4.0 ** np.arange(12, -4, -1)), [0.0], 4.0 ** np.arange(-3, 13)])
_RISE = 45.0
Integrand = Callable[[Array, Array], tuple[Array, Array]]
"""(which integral, t) -> the potential, and for each point a row of values to average."""


def _weights(nodes: Array) -> Array:
    integrals = [0.0 if k % 2 else 2 / (1 - k * k) for k in range(len(nodes))]
    return np.linalg.solve(chebyshev.chebvander(nodes, len(nodes) - 1).T, integrals)


_FINE, _COARSE = _weights(_NODES), _weights(_NODES[::2])


def lowest(potential: Callable[[Array], Array], count: int) -> Array:
    """The minima of `count` functions that each have one, by ternary search."""
    low, high = np.full(count, -18.0), np.full(count, 18.0)
    for _ in range(36):
        left, right = (51 * low + 49 * high) / 100, (49 * low + 51 * high) / 100
        falls = potential(np.sinh(left)) > potential(np.sinh(right))
        low, high = np.where(falls, left, low), np.where(falls, high, right)
    return np.sinh((low + high) / 2)


def _integrate(integrand: Integrand, anchors: Array, tolerance: float) -> tuple[Array, Array]:
    """For each row of anchors, which must include every mode: minus the log of the mass, and the averages."""
    edges = np.sort((anchors[:, :, None] + _OFFSETS).reshape(len(anchors), -1), axis=1)
    owners = np.repeat(np.arange(len(edges)), edges.shape[1]).reshape(edges.shape)
    heights, values = integrand(owners.ravel(), edges.ravel())
    heights = heights.reshape(edges.shape)
    floor = heights.min(axis=1)
    kept = np.minimum(heights[:, :-1], heights[:, 1:]) <= floor[:, None] + _RISE
    owner, low, high = owners[:, 1:][kept], edges[:, :-1][kept], edges[:, 1:][kept]
    mass, sums, rough_mass = np.zeros(len(edges)), np.zeros((len(edges), values.shape[1])), None
    for depth in range(50):
        half = (high - low)[:, None] / 2
        heights, values = integrand(np.repeat(owner, 17), (low[:, None] + half * (_NODES + 1)).ravel())
        density = np.exp(np.minimum(floor[owner, None] - heights.reshape(-1, 17), 300)) * half
        fine = density @ _FINE
        rough_mass = np.bincount(owner, fine, len(edges)) if rough_mass is None else rough_mass
        allowed = (tolerance + 1e-13 * np.abs(floor[owner])) * rough_mass[owner]
        done = ~(np.abs(fine - density[:, ::2] @ _COARSE) > allowed) | (depth == 49)
        np.add.at(mass, owner[done], fine[done])
        np.add.at(sums, owner[done], np.einsum("ik,ikv->iv", density * _FINE, values.reshape(len(half), 17, -1))[done])
        if done.all():
            break
        owner, low, middle, high = np.tile(owner[~done], 2), low[~done], (low + high)[~done] / 2, high[~done]
        low, high = np.append(low, middle), np.append(middle, high)
    mass = np.maximum(mass, 1e-300)
    return floor - np.log(mass), sums / mass[:, None]


def on_a_line(potential: Callable[[Array], Array], anchors: Array) -> tuple[Array, Array]:
    """The mean and sd, each as an array of one number."""
    centre = anchors[np.argmin(potential(anchors))]

    def integrand(_: Array, t: Array) -> tuple[Array, Array]:
        return potential(t), np.column_stack([t - centre, (t - centre) ** 2])

    first, second = _integrate(integrand, anchors[None], 1e-12)[1].T
    return centre + first, np.sqrt(second - first**2)


def on_a_plane(potential: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
    """The means and sds. Each conditional law of the second coordinate, and the first's marginal, has one mode."""

    def modes(u: Array) -> Array:
        return lowest(lambda v: potential(u, v), len(u))

    def marginal(_: Array, u: Array) -> tuple[Array, Array]:
        def conditional(which: Array, v: Array) -> tuple[Array, Array]:
            return potential(u[which], v), np.column_stack([v, v**2])

        heights, moments = _integrate(conditional, modes(u)[:, None], 1e-7)
        return heights, np.column_stack([u, u**2, moments])

    anchor = lowest(lambda u: potential(u, modes(u)), 1)
    first, second = _integrate(marginal, anchor[None], 1e-8)[1].reshape(2, 2).T
    return first, np.sqrt(second - first**2)
