"""Each coordinate of a separable posterior as a piecewise polynomial, which then costs nothing to evaluate."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from langbench.errors import Unfit
from langbench.parts.base import Array
from langbench.parts.blinding import reveals_answer
from langbench.target.posterior import Posterior
from langbench.truth import panels
from langbench.truth.subject import unapproximated
from langbench.warmup.convexity import is_convex
from langbench.warmup.geometry import measure_geometry

_STEEP = 12.0
"""A slope, per width, past which neither the density nor the slowest eigenfunction has any weight."""
_DOUBLINGS = 20


@dataclass(frozen=True)
class Marginal:
    """The law of one coordinate, theta = mode + width z, with density proportional to exp(-rise(z)).

    Parameters
    ----------
    mode : float
        The coordinate's posterior mode.
    width : float
        Roughly its standard deviation.
    edges : ndarray
        The ends of the pieces, in z. Outside them the density is below 1e-20 of its peak.
    series : ndarray
        The Legendre coefficients of `rise`, one piece to a column.
    """

    mode: float
    width: float
    edges: Array
    series: Array

    def rise(self, z: Array) -> Array:
        """Evaluate the potential above its value at the mode.

        Parameters
        ----------
        z : ndarray
            Points, in widths from the mode.

        Returns
        -------
        ndarray
            The rise at each. It is infinite outside the edges.
        """
        piece = np.clip(np.searchsorted(self.edges, z) - 1, 0, self.edges.size - 2)
        along = 2 * (z - self.edges[piece]) / np.diff(self.edges)[piece] - 1
        values = legendre.legval(np.clip(along, -1, 1), self.series[:, piece], tensor=False)
        return np.where(np.abs(along) < 1 + 1e-6, values, np.inf)


@reveals_answer
def marginals(posterior: Posterior) -> list[Marginal]:
    """Find the law of each coordinate of a separable, convex posterior.

    Parameters
    ----------
    posterior : Posterior
        The posterior.

    Returns
    -------
    list of Marginal
        One for each coordinate.

    Raises
    ------
    Unfit
        If the posterior is not separable, or is not known to be convex.
    """
    posterior = unapproximated(posterior)
    if not posterior.separable:
        raise Unfit(f"the posterior of {posterior.model} is not a product of its coordinates")
    if not is_convex(posterior):
        raise Unfit(f"the potential of {posterior.model} is not known to be convex")
    with np.errstate(all="ignore"):
        mode, hessian = posterior.mode()
        sds = measure_geometry(posterior, mode, hessian).sds
        kinks, thinned = panels.cuts_at_kinks(posterior, mode, sds)
        first = _first_edges(posterior, mode, sds, kinks)
        jumps = panels.jumps_at(posterior, mode, first, kinks)
        tolerances = 1e-7 + 30 * np.spacing(np.abs(mode)) / sds + thinned * panels.UNRESOLVED

        def rough(j: int, edges: Array, slopes: Array) -> Array:
            return _rough(edges, slopes, jumps[j], sds[j], tolerances[j])

        edges, slopes = panels.refine(posterior, mode, first, rough)
    return [
        Marginal(float(centre), float(sd), cuts / sd, panels.integrate(cuts, slope))
        for centre, sd, cuts, slope in zip(mode, sds, edges, slopes, strict=True)
    ]


def _first_edges(posterior: Posterior, mode: Array, sds: Array, kinks: list[Array]) -> list[Array]:
    """Cut at the kinks, and at offsets from the mode that double until the slope is steep, if it ever is."""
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


def _rough(edges: Array, slopes: Array, jumps: panels.Jumps, sd: float, tolerance: float) -> Array:
    fit_error = panels.fit_error(edges, slopes, jumps) * np.minimum(np.diff(edges), sd)
    # A steep piece matters little, unless it borders on a gentle one.
    borders = np.append(np.inf, slopes[:-1, -1]), np.append(slopes[1:, 0], np.inf)
    gentlest = np.abs(np.column_stack([slopes, *borders])).min(axis=1)
    return fit_error > tolerance * np.maximum(1, gentlest * sd) ** 3
