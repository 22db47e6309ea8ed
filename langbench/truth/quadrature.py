"""Gauss-Legendre quadrature of a separable posterior, coordinate by coordinate.

The potential comes from integrating the gradient outwards from the mode. That serves all coordinates with one
evaluation, and keeps its precision where the potential itself is huge, as beside an outlier or at large n.
"""

import numpy as np
from numpy.polynomial import legendre

from langbench.engine.posterior import Posterior
from langbench.errors import Diverged
from langbench.parts.base import Array
from langbench.truth.result import Truth

_NODES, _WEIGHTS = legendre.leggauss(16)
_TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, 15))
_ANTIDERIVATIVE = legendre.legval(_NODES, legendre.legint(_TO_SERIES, lbnd=-1))
_RISE = 50.0
_MOST_PANELS = 20_000


def quadrature(posterior: Posterior, mode: Array, sds: Array) -> Truth:
    """Its error is the change on halving every panel, and no less than rounding."""
    edges = _first_edges(posterior, mode, sds)
    # Rounding the nodes puts a floor under how well a panel's polynomial can fit.
    tolerances = 1e-12 + 30 * np.spacing(np.abs(mode)) / sds + 1e-15 * np.sqrt(posterior.n)
    slopes = _slopes(posterior, mode, edges)
    for _ in range(50):
        rough = [_rough(*each) for each in zip(edges, slopes, tolerances, strict=True)]
        if not any(panels.any() for panels in rough) or max(map(len, edges)) > _MOST_PANELS:
            break
        edges = [_split(cuts, panels) for cuts, panels in zip(edges, rough, strict=True)]
        slopes = _slopes(posterior, mode, edges)
    coarse = np.array([_moments(*each) for each in zip(edges, slopes, strict=True)]).T
    edges = [_split(cuts, slice(None)) for cuts in edges]
    fine = np.array([_moments(*each) for each in zip(edges, _slopes(posterior, mode, edges), strict=True)]).T
    shift, variance, third, fourth = fine
    mean, rounding = mode + shift, np.spacing(np.abs(mode) + sds) + 1e-14 * np.sqrt(variance)
    # The variance of each theta_j^2, in central moments so that a far mean does not cancel.
    m4 = (mean @ mean + variance.sum()) ** 2 + (4 * mean**2 * variance + 4 * mean * third + fourth - variance**2).sum()
    error, variance_error = np.abs(fine - coarse)[:2] + np.array([rounding, rounding * np.sqrt(variance)])
    return Truth(mean, variance, error, variance_error, "quadrature", float(m4))


def extent(posterior: Posterior, mode: Array, sds: Array, side: int, rise: float = _RISE) -> Array:
    """For each coordinate, a distance from the mode on one side at which the potential has risen by `rise`."""
    distance, risen = sds.copy(), np.zeros(posterior.p)
    for _ in range(400):
        if not (short := ~(risen >= rise)).any():
            return distance
        # By convexity, the slope at the near end of a stretch understates the rise along it.
        risen += short * side * posterior.gradient(mode + side * distance) * 0.2 * distance
        distance[short] *= 1.2
    raise Diverged(f"the posterior of {posterior.model} with the prior {posterior.prior} is improper")


def _first_edges(posterior: Posterior, mode: Array, sds: Array) -> list[Array]:
    """As offsets from the mode: about one sd apart, with a cut at the mode and at every kink."""
    edges = []
    ends = zip(extent(posterior, mode, sds, -1), extent(posterior, mode, sds, 1), strict=True)
    for (left, right), kinks in zip(ends, posterior.kinks() - mode[:, None], strict=True):
        even = np.concatenate([np.linspace(-left, 0, 11), np.linspace(0, right, 11)])
        edges.append(np.unique(np.concatenate([even, kinks[(-left < kinks) & (kinks < right)]])))
    return edges


def _nodes(edges: Array) -> Array:
    return edges[:-1, None] + np.diff(edges)[:, None] * (_NODES + 1) / 2


def _slopes(posterior: Posterior, mode: Array, edges: list[Array]) -> list[Array]:
    """Each coordinate's gradient at its own nodes, a panel to a row."""
    counts = [_NODES.size * (len(cuts) - 1) for cuts in edges]
    points = np.tile(mode, (max(counts), 1))
    for j, cuts in enumerate(edges):
        points[: counts[j], j] += _nodes(cuts).ravel()
    gradients = posterior.gradients(points)
    return [gradients[:count, j].reshape(-1, _NODES.size) for j, count in enumerate(counts)]


def _rough(edges: Array, slopes: Array, tolerance: float) -> Array:
    """The panels on which a polynomial does not yet fit the gradient, or the density changes too fast."""
    series = np.abs(slopes @ _TO_SERIES.T) * np.diff(edges)[:, None]
    density = np.exp(-np.maximum(_potential(edges, slopes).min(axis=1), 0))
    return (series[:, -2:].sum(axis=1) * density > tolerance) | ((series[:, 0] > 16) & (density > 1e-16))


def _split(edges: Array, panels: Array | slice) -> Array:
    return np.unique(np.concatenate([edges, ((edges[:-1] + edges[1:]) / 2)[panels]]))


def _potential(edges: Array, slopes: Array) -> Array:
    """Above its value at the mode."""
    halves, middle = np.diff(edges) / 2, int(np.searchsorted(edges, 0.0))
    rises = halves * (slopes @ _WEIGHTS)
    starts = np.concatenate([-np.cumsum(rises[:middle][::-1])[::-1], [0.0], np.cumsum(rises[middle:-1])])
    return starts[:, None] + halves[:, None] * (slopes @ _ANTIDERIVATIVE)


def _moments(edges: Array, slopes: Array) -> Array:
    """The mean's offset from the mode, then the second to fourth central moments."""
    nodes = _nodes(edges).ravel()
    mass = (np.exp(-_potential(edges, slopes)) * _WEIGHTS * np.diff(edges)[:, None]).ravel()
    mass /= mass.sum()
    offsets = nodes - mass @ nodes
    squares = offsets * offsets
    return np.array([nodes, squares, squares * offsets, squares * squares]) @ mass
