"""Each coordinate of a separable posterior as a piecewise polynomial, which then costs nothing to evaluate."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from langbench.engine.geometry import measure_geometry
from langbench.engine.posterior import Posterior
from langbench.errors import Unfit
from langbench.parts.base import Array
from langbench.truth.quadrature import _MOST_PANELS, _TO_SERIES, _slopes, _split

_STEEP = 12.0
"""A slope, per width, past which neither the density nor the slowest eigenfunction has any weight."""
_DOUBLINGS = 20


@dataclass(frozen=True)
class Marginal:
    """The law of one coordinate, theta = mode + width z, with density proportional to exp(-rise(z))."""

    mode: float
    width: float
    """Roughly its standard deviation."""
    edges: Array
    """Of the pieces, in z. Outside them the density is below 1e-20 of its peak."""
    series: Array

    def rise(self, z: Array) -> Array:
        """The potential above its value at the mode; infinite outside the edges."""
        piece = np.clip(np.searchsorted(self.edges, z) - 1, 0, self.edges.size - 2)
        along = 2 * (z - self.edges[piece]) / np.diff(self.edges)[piece] - 1
        values = legendre.legval(np.clip(along, -1, 1), self.series[:, piece], tensor=False)
        return np.where(np.abs(along) < 1 + 1e-6, values, np.inf)


def marginals(posterior: Posterior) -> list[Marginal]:
    """One for each coordinate. Raises Unfit unless the posterior is separable."""
    posterior = posterior.metered().with_model(posterior.model.exact)
    if not posterior.separable:
        raise Unfit(f"the posterior of {posterior.model} is not a product of its coordinates")
    with np.errstate(all="ignore"):
        mode, hessian = posterior.mode()
        sds = measure_geometry(posterior, mode, hessian).sds
        tolerances = 1e-7 + 30 * np.spacing(np.abs(mode)) / sds
        kinks = posterior.kinks() - mode[:, None]
        edges = _first_edges(posterior, mode, sds, kinks)
        slopes = _slopes(posterior, mode, edges)
        for _ in range(40):
            rough = [_rough(*each) for each in zip(edges, slopes, kinks, sds, tolerances, strict=True)]
            if not any(panels.any() for panels in rough) or max(map(len, edges)) > _MOST_PANELS:
                break
            edges = [_split(cuts, panels) for cuts, panels in zip(edges, rough, strict=True)]
            slopes = _slopes(posterior, mode, edges)
    return [
        Marginal(float(centre), float(sd), cuts / sd, _integrate(cuts, slope))
        for centre, sd, cuts, slope in zip(mode, sds, edges, slopes, strict=True)
    ]


def _first_edges(posterior: Posterior, mode: Array, sds: Array, kinks: Array) -> list[Array]:
    """As offsets from the mode: doubling until the slope is steep, which a linear tail may never be, and the kinks."""
    cuts = [np.zeros(posterior.p)]
    for side in (-1, 1):
        distance = 1.6 * sds
        for _ in range(_DOUBLINGS):
            cuts.append(side * distance)
            if not (gentle := side * posterior.gradient(mode + side * distance) * sds < _STEEP).any():
                break
            distance = distance * (1 + gentle)
        cuts.append(side * (distance + 4 * sds))
    return [
        np.unique(np.append(own, corners[(own.min() < corners) & (corners < own.max())]))
        for own, corners in zip(np.transpose(cuts), kinks, strict=True)
    ]


def _rough(edges: Array, slopes: Array, kinks: Array, sd: float, tolerance: float) -> Array:
    series = _TO_SERIES @ slopes.T
    # A wall between the outermost nodes of two pieces shows only as a jump where they meet.
    starts, ends = legendre.legval([-1, 1], series).T
    jumps = np.pad(np.abs(starts[1:] - ends[:-1]) * ~np.isin(edges[1:-1], kinks), 1) / 100
    misfit = (np.abs(series[-2:]).sum(axis=0) + jumps[:-1] + jumps[1:]) * np.minimum(np.diff(edges), sd)
    # A steep piece matters little, unless it borders on a gentle one.
    borders = np.append(np.inf, slopes[:-1, -1]), np.append(slopes[1:, 0], np.inf)
    gentlest = np.abs(np.column_stack([slopes, *borders])).min(axis=1)
    return misfit > tolerance * np.maximum(1, gentlest * sd) ** 3


def _integrate(edges: Array, slopes: Array) -> Array:
    """Legendre series of the potential, a piece to a column, summed outwards from the mode to keep its precision."""
    series = legendre.legint(_TO_SERIES @ slopes.T, lbnd=-1) * np.diff(edges) / 2
    rises, middle = series.sum(axis=0), int(np.searchsorted(edges, 0.0))
    series[0] += np.concatenate([-np.cumsum(rises[:middle][::-1])[::-1], [0.0], np.cumsum(rises[middle:-1])])
    return series
