"""What hierarchical densities share: positive scales, and exact answers where all else is Gaussian given two scales."""

import math
from collections.abc import Callable

import numpy as np

from langbench.plugin import Array, Moments

_REACH = 25.0
"""How far the grid extends from its centre, in the logarithm of each scale."""
_POINTS = 193
_CHUNK = 2048
_TOLERANCE = 1e-4
"""If doubling the spacing moves a mean by more than this many sd, the grid gives no moments."""


def positive(u: float) -> tuple[float, float, float]:
    """The scale log(1 + e^u), its derivative, and minus the logarithm of that derivative. Kernels may call it."""
    small = math.exp(-abs(u))
    tail = math.log1p(small)
    return max(u, 0.0) + tail, (1.0 if u > 0 else small) / (1 + small), max(-u, 0.0) + tail


def unconstrained(scales: Array) -> Array:
    """The u that `positive` maps to these scales."""
    return scales + np.log(-np.expm1(-scales))


class ScaleGrid:
    """The marginal law of two scales, on a grid of their logarithms that is finest where the mass is.

    Parameters
    ----------
    log_density : callable
        From rows of two scales to the log-density of their logarithms, up to a constant.
    """

    def __init__(self, log_density: Callable[[Array], Array]) -> None:
        self._log_density, self._centre, self._width = log_density, np.zeros(2), np.ones(2)
        for _ in range(10):
            nodes = self._nodes(33)
            logs, mass = np.log(self._scales(nodes)), self._masses(nodes)[0]
            centre = mass @ logs / mass.sum()
            spread = np.sqrt(mass @ (logs - centre) ** 2 / mass.sum())
            # A peak that falls between two nodes seems to have no width, so the grid narrows only by degrees.
            self._width = np.maximum(spread, np.hypot(self._width, centre - self._centre) / 4)
            self._centre = centre
        self._grid = self._nodes(_POINTS)
        self._mass, self._peak = self._masses(self._grid)

    def _nodes(self, points: int) -> Array:
        axes = np.linspace(-1, 1, points)[:, None] * np.arcsinh(_REACH / self._width)
        return np.stack(np.meshgrid(*axes.T, indexing="ij"), axis=-1).reshape(-1, 2)

    def _scales(self, nodes: Array) -> Array:
        return np.exp(self._centre + self._width * np.sinh(nodes))

    def _masses(self, nodes: Array, peak: float | None = None) -> tuple[Array, float]:
        """The density at these nodes, over its peak; and the logarithm of that peak."""
        chunks = np.split(self._scales(nodes), range(_CHUNK, len(nodes), _CHUNK))
        logs = np.concatenate([self._log_density(chunk) for chunk in chunks]) + np.log(np.cosh(nodes)).sum(axis=1)
        peak = logs.max() if peak is None else peak
        return np.exp(logs - peak), peak

    def moments(self, given: Callable[[Array], tuple[Array, Array]]) -> Moments | None:
        """The moments of values that are Gaussian given the scales; None if the grid cannot resolve them.

        `given` maps rows of scales to rows of the values' means and variances. The errors compare the grid with one
        of twice the spacing, and so overstate.
        """
        even = (np.indices((_POINTS, _POINTS)) % 2 == 0).all(axis=0).ravel()
        weights, scales = np.array([self._mass, self._mass * even]), self._scales(self._grid)
        weights /= weights.sum(axis=1, keepdims=True)
        origin, kept = given(scales[None, self._mass.argmax()])[0][0], np.flatnonzero(self._mass > 1e-40)
        sums = np.zeros((4, 2, origin.size))
        for chunk in np.split(kept, range(_CHUNK, kept.size, _CHUNK)):
            means, v = given(scales[chunk])
            shifts, squares = means - origin, means**2
            sums += weights[:, chunk] @ [shifts, shifts**2 + v, squares + v, squares * (squares + 6 * v) + 3 * v**2]
        mean, variance = origin + sums[0], sums[1] - sums[0] ** 2
        error = np.abs(mean[0] - mean[1]) + 1e-10 * np.sqrt(variance[0])
        if not (error < _TOLERANCE * np.sqrt(variance[0])).all():
            return None
        variance_error = np.abs(variance[0] - variance[1]) + 1e-10 * variance[0]
        return Moments(mean[0], variance[0], sums[3, 0] - sums[2, 0] ** 2, error, variance_error)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Rows of the two scales, by rejection from an envelope a little above each cell's highest corner."""
        mass, nodes = self._mass.reshape(_POINTS, _POINTS), self._grid.reshape(_POINTS, _POINTS, 2)
        envelope = 1.05 * np.max([mass[:-1, :-1], mass[1:, :-1], mass[:-1, 1:], mass[1:, 1:]], axis=0).ravel()
        corners, sides, found = nodes[:-1, :-1].reshape(-1, 2), nodes[1, 1] - nodes[0, 0], np.empty((0, 2))
        while (missing := count - len(found)) > 0:
            cells = rng.choice(envelope.size, missing * 5 // 4 + 8, p=envelope / envelope.sum())
            proposed = corners[cells] + sides * rng.random((cells.size, 2))
            accepted = rng.random(cells.size) * envelope[cells] < self._masses(proposed, self._peak)[0]
            found = np.vstack([found, proposed[accepted]])
        return self._scales(found[:count])
