"""Piecewise polynomials of a separable posterior's gradient, for each coordinate. Edges are offsets from the mode.

The potential comes from integrating the gradient outwards from the mode. That serves all coordinates with one
evaluation, and keeps its precision where the potential itself is huge, as beside an outlier or at large n.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from langbench.parts.base import Array
from langbench.target.posterior import Posterior

NODES, WEIGHTS = legendre.leggauss(16)
_TO_SERIES = np.linalg.inv(legendre.legvander(NODES, 15))
_MOST_PANELS = 20_000
_MOST_TERMS = 1e8
"""The most kinks times the operations of a gradient."""
_FEWEST_KINKS = 120
_KINK_RANGE = 20.0
"""When kinks are thinned, only those within this many sd of the mode are kept."""
UNRESOLVED = 3e-3
"""The error in the potential that is allowed on a panel with kinks inside it."""


class Jumps(NamedTuple):
    """Where one coordinate's gradient jumps, and by how much."""

    places: Array
    sizes: Array


def cuts_at_kinks(posterior: Posterior, mode: Array, sds: Array) -> tuple[list[Array], Array]:
    """For each coordinate, the kinks at which to cut, as offsets; and whether some were left out.

    The bulk holds about sqrt(n) kinks, so a panel for each would cost n^1.5. So many kinks are each slight, and evenly
    spaced quantiles of them serve. Those keep every kink that many tied rows share.
    """
    most, cuts, thinned = int(max(_FEWEST_KINKS, _MOST_TERMS / posterior.terms)), [], np.zeros(posterior.p, bool)
    for j, own in enumerate(posterior.kinks() - mode[:, None]):
        near = np.sort(own[np.abs(own) < _KINK_RANGE * sds[j]])
        thinned[j] = np.count_nonzero(np.diff(near)) > most
        cuts.append(np.unique(near[:: near.size // most] if thinned[j] else own))
    return cuts, thinned


def nodes(edges: Array) -> Array:
    """Return the quadrature nodes, one panel to a row."""
    return edges[:-1, None] + np.diff(edges)[:, None] * (NODES + 1) / 2


def split(edges: Array, panels: Array | slice) -> Array:
    return np.unique(np.concatenate([edges, ((edges[:-1] + edges[1:]) / 2)[panels]]))


def slopes_at(posterior: Posterior, mode: Array, edges: list[Array]) -> list[Array]:
    """Each coordinate's gradient at its own nodes."""
    return _gradients(posterior, mode, [nodes(cuts) for cuts in edges])


def jumps_at(posterior: Posterior, mode: Array, edges: list[Array], kinks: list[Array]) -> list[Jumps]:
    """For each coordinate, the jumps of its gradient at those kinks that are among its edges."""
    places = [np.intersect1d(*pair) for pair in zip(edges, kinks, strict=True)]
    sides = [
        own[:, None] + np.outer(np.spacing(abs(centre) + np.abs(own) + 1e-100), [-4, 4])
        for centre, own in zip(mode, places, strict=True)
    ]
    slopes = _gradients(posterior, mode, sides)
    return [Jumps(own, slope[:, 1] - slope[:, 0]) for own, slope in zip(places, slopes, strict=True)]


def _gradients(posterior: Posterior, mode: Array, offsets: list[Array]) -> list[Array]:
    """Each coordinate's gradient at its own offsets, in their shape."""
    points = np.tile(mode, (max(1, *(own.size for own in offsets)), 1))
    for j, own in enumerate(offsets):
        points[: own.size, j] += own.ravel()
    gradients = posterior.gradients(points)
    return [gradients[: own.size, j].reshape(own.shape) for j, own in enumerate(offsets)]


def refine(
    posterior: Posterior, mode: Array, edges: list[Array], rough: Callable[[int, Array, Array], Array]
) -> tuple[list[Array], list[Array]]:
    """The edges and slopes after halving, again and again, the panels that rough(j, edges, slopes) marks."""
    slopes = slopes_at(posterior, mode, edges)
    for _ in range(50):
        marked = [rough(j, *each) for j, each in enumerate(zip(edges, slopes, strict=True))]
        if not any(panels.any() for panels in marked) or max(map(len, edges)) > _MOST_PANELS:
            break
        edges = [split(cuts, panels) for cuts, panels in zip(edges, marked, strict=True)]
        slopes = slopes_at(posterior, mode, edges)
    return edges, slopes


def fit_error(edges: Array, slopes: Array, known: Jumps) -> Array:
    """About how far each panel's polynomial is from the gradient."""
    series = _TO_SERIES @ slopes.T
    # A wall between the outermost nodes of two panels shows only as a jump where they meet, beyond any kink's own.
    starts, ends = legendre.legval([-1, 1], series).T
    expected = np.zeros(len(edges))
    expected[np.searchsorted(edges, known.places)] = known.sizes
    jumps = np.pad(np.abs(starts[1:] - ends[:-1] - expected[1:-1]), 1) / 100
    return np.abs(series[-2:]).sum(axis=0) + jumps[:-1] + jumps[1:]


def integrate(edges: Array, slopes: Array) -> Array:
    """Legendre series of the potential above its value at the mode, a panel to a column."""
    series = legendre.legint(_TO_SERIES @ slopes.T, lbnd=-1) * np.diff(edges) / 2
    rises, middle = series.sum(axis=0), int(np.searchsorted(edges, 0.0))
    series[0] += np.concatenate([-np.cumsum(rises[:middle][::-1])[::-1], [0.0], np.cumsum(rises[middle:-1])])
    return series
