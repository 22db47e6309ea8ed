"""Adaptive Gauss-Legendre quadrature of a separable posterior, coordinate by coordinate."""

import numpy as np
from numpy.polynomial import legendre

from langbench.errors import Diverged
from langbench.parts.base import Array
from langbench.parts.truth import Truth
from langbench.target.posterior import Posterior
from langbench.truth import panels
from langbench.truth.tabulated import Table, tabulated_quantiles

_RISE = 50.0


def quadrature(posterior: Posterior, mode: Array, sds: Array, quantiles: bool = False) -> Truth:
    """Integrate the moments. Their error is the change on halving every panel, and no less than rounding."""
    kinks, thinned = panels.cuts_at_kinks(posterior, mode, sds)
    first = _first_edges(posterior, mode, sds, kinks)
    jumps = panels.jumps_at(posterior, mode, first, kinks)
    # Rounding the nodes puts a floor under how well a panel's polynomial can fit.
    tolerances = (
        1e-12 + 30 * np.spacing(np.abs(mode)) / sds + 1e-15 * np.sqrt(posterior.n) + thinned * panels.UNRESOLVED
    )

    def rough(j: int, edges: Array, slopes: Array) -> Array:
        """Where a polynomial does not yet fit the gradient, or the density changes too fast."""
        ends = legendre.legval([-1, 1], panels.integrate(edges, slopes))
        peak = np.exp(-np.maximum(ends.min(axis=1), 0))
        steep = (np.ptp(ends, axis=1) > 16) & (peak > 1e-16)
        return steep | (panels.fit_error(edges, slopes, jumps[j]) * np.diff(edges) * peak > tolerances[j])

    edges, slopes = panels.refine(posterior, mode, first, rough)
    coarse, unresolved = _moments(edges, slopes), np.zeros(posterior.p)
    for j in np.flatnonzero(thinned):
        # Kinks inside the panels act as noise, which one change on halving could understate.
        density = np.exp(-np.maximum(panels.integrate(edges[j], slopes[j])[0], 0))
        errors = panels.fit_error(edges[j], slopes[j], jumps[j]) * np.diff(edges[j]) * density
        unresolved[j] = np.linalg.norm(errors) / 8
    halved = [panels.split(cuts, slice(None)) for cuts in edges]
    finer_slopes = panels.slopes_at(posterior, mode, halved)
    shift, variance, third, fourth = fine = _moments(halved, finer_slopes)
    mean, rounding = mode + shift, np.spacing(np.abs(mode) + sds) + (1e-14 + unresolved) * np.sqrt(variance)
    # The variance of each theta_j^2, in central moments so that a far mean does not cancel.
    var_square = 4 * mean**2 * variance + 4 * mean * third + fourth - variance**2
    m4 = (mean @ mean + variance.sum()) ** 2 + var_square.sum()
    error, variance_error = np.abs(fine - coarse)[:2] + np.array([rounding, rounding * np.sqrt(variance)])
    tables = zip(map(_table, mode, edges, slopes), map(_table, mode, halved, finer_slopes), strict=True)
    law = tabulated_quantiles(tables, error / np.sqrt(variance)) if quantiles else None
    return Truth(mean, variance, error, variance_error, "quadrature", float(m4), var_square=var_square, quantiles=law)


def _table(mode: float, edges: Array, slopes: Array) -> Table:
    along = np.linspace(0, 1, 64, endpoint=False)
    potential = legendre.legval(2 * along - 1, panels.integrate(edges, slopes))
    return mode + (edges[:-1, None] + np.outer(np.diff(edges), along)).ravel(), np.exp(-potential).ravel()


def _extent(posterior: Posterior, mode: Array, sds: Array, side: int) -> Array:
    """For each coordinate, a distance from the mode on one side at which the potential has risen enough."""
    distance, risen = sds.copy(), np.zeros(posterior.p)
    for _ in range(400):
        if not (short := ~(risen >= _RISE)).any():
            return distance
        # By convexity, the slope at the near end of a stretch understates the rise along it.
        risen += short * side * posterior.gradient(mode + side * distance) * 0.2 * distance
        distance[short] *= 1.2
    raise Diverged(f"the posterior of {posterior} is improper")


def _first_edges(posterior: Posterior, mode: Array, sds: Array, kinks: list[Array]) -> list[Array]:
    """Place edges about one sd apart, with a cut at the mode and at every kink."""
    edges = []
    for left, right, own in zip(
        _extent(posterior, mode, sds, -1), _extent(posterior, mode, sds, 1), kinks, strict=True
    ):
        even = np.concatenate([np.linspace(-left, 0, 11), np.linspace(0, right, 11)])
        edges.append(np.unique(np.concatenate([even, own[(-left < own) & (own < right)]])))
    return edges


def _moments(edges: list[Array], slopes: list[Array]) -> Array:
    """Four rows: the mean's offset from the mode, then the second to fourth central moments."""
    columns = []
    for cuts, slope in zip(edges, slopes, strict=True):
        potential = legendre.legval(panels.NODES, panels.integrate(cuts, slope))
        nodes, mass = panels.nodes(cuts).ravel(), (np.exp(-potential) * panels.WEIGHTS * np.diff(cuts)[:, None]).ravel()
        mass /= mass.sum()
        offsets = nodes - mass @ nodes
        squares = offsets * offsets
        columns.append(np.array([nodes, squares, squares * offsets, squares * squares]) @ mass)
    return np.transpose(columns)
