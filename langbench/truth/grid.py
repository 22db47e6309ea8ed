"""A sum over a uniform grid, which converges geometrically for a smooth posterior in up to three dimensions."""

import itertools
from dataclasses import replace

import numpy as np

from langbench.parts.base import Array
from langbench.parts.truth import Truth
from langbench.target.posterior import Posterior
from langbench.truth.tabulated import Table, tabulated_quantiles

_RISE = 30.0
_MOST_POINTS = 4e6
_MOST_TERMS = 1e10
_REFINEMENT = 64
"""The points of a table of a marginal density, for each point of the grid."""


def grid(posterior: Posterior, mode: Array, root: Array, quantiles: bool = False) -> Truth | None:
    """Sum over theta = mode + root z, or return None. The error is the change from a wider spacing."""
    most = min(_MOST_POINTS, _MOST_TERMS * posterior.p / posterior.terms)
    if (
        posterior.p > 3
        or 40**posterior.p > most
        or not posterior.smooth
        or (box := _box(posterior, mode, root)) is None
    ):
        return None
    best = previous = earlier = None
    for spacing in 0.8 ** np.arange(1, 16):
        axes = _axes(box, spacing)
        if np.prod([len(axis) for axis in axes]) > most:
            break
        current = _sum(posterior, mode, _mesh(axes) @ root.T)
        if previous:
            error = np.abs(current.mean - previous.mean) + current.error
            variance_error = np.abs(current.variance - previous.variance) + current.variance_error
            # On an ill-conditioned design the rounding of theta leaves a floor, which no finer grid lowers.
            floor = best and np.all(error**2 < 1e-10 * current.variance) and np.all(error > best.error / 2)
            earlier, best = best, replace(current, error=error, variance_error=variance_error)
            if floor and np.all(error**2 > 1e-18 * current.variance):
                break
            if np.all(error**2 < 1e-18 * current.variance) and np.all(variance_error < 1e-8 * current.variance):
                earlier = None
                break
        previous = current
    if best and earlier:  # Short of convergence, as beside a far wall, one small change may be luck.
        best = replace(
            best, error=best.error + earlier.error, variance_error=best.variance_error + earlier.variance_error
        )
    if not (best and np.all(best.error**2 < 1e-9 * best.variance)):
        return None
    if quantiles and all(tables := [_tables(posterior, mode, root, j, spacing, most) for j in range(posterior.p)]):
        return replace(best, quantiles=tabulated_quantiles(filter(None, tables), best.error / np.sqrt(best.variance)))
    return best


def _tables(
    posterior: Posterior, mode: Array, root: Array, j: int, spacing: float, most: float
) -> tuple[Table, Table] | None:
    """Coordinate j's density at two spacings, from a grid that is turned so that only its first axis moves it."""
    from scipy.signal import resample

    turned = root @ np.linalg.qr(root[j, :, None], mode="complete").Q
    turned *= np.sign(turned[j, 0])
    if (box := _box(posterior, mode, turned)) is None or np.prod(np.ptp(box, axis=1) / spacing) > 2 * most:
        return None

    def table(spacing: float) -> Table:
        axes = _axes(box, spacing)
        potentials = posterior.potentials(mode + _mesh(axes) @ turned.T).reshape(len(axes[0]), -1)
        density = np.nansum(np.exp(np.nanmin(potentials) - potentials), axis=1)
        # Fourier interpolation converges geometrically, as the sum does.
        density = resample(density, _REFINEMENT * density.size).clip(0)
        return mode[j] + turned[j, 0] * (axes[0][0] + spacing / _REFINEMENT * np.arange(density.size)), density

    return table(1.25 * spacing), table(spacing)


def _axes(box: Array, spacing: float) -> list[Array]:
    return [spacing * np.arange(np.floor(low / spacing), np.ceil(high / spacing) + 1) for low, high in box]


def _mesh(axes: list[Array]) -> Array:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _box(posterior: Posterior, mode: Array, root: Array) -> Array | None:
    """Bounds on z, widened until the potential has risen enough on every face."""
    box, floor = np.tile([-8.0, 8.0], (posterior.p, 1)), posterior.potential(mode) + _RISE
    while np.abs(box).max() < 1000:
        before = box.copy()
        for j, side in itertools.product(range(posterior.p), (0, 1)):
            face = [
                box[k, side : side + 1] if k == j else np.linspace(box[k, 0], box[k, 1], 41) for k in range(posterior.p)
            ]
            if not posterior.potentials(mode + _mesh(face) @ root.T).min() > floor:
                box[j, side] *= 1.25
        if np.array_equal(box, before):
            return box
    return None


def _sum(posterior: Posterior, mode: Array, offsets: Array) -> Truth:
    potentials = posterior.potentials(mode + offsets)
    mass = np.exp(potentials.min() - potentials)
    mass /= mass.sum()
    shift = mass @ offsets
    variance = mass @ (offsets - shift) ** 2
    rounding = np.spacing(np.abs(mode)) + 1e-12 * np.sqrt(variance)
    m4 = float(mass @ ((mode + offsets) ** 2).sum(axis=1) ** 2)
    return Truth(mode + shift, variance, rounding, 10 * rounding * np.sqrt(variance), "grid", m4)
