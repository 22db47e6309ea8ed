"""A numerical probe of convexity, for a model or a prior that declares nothing about it."""

import numpy as np

from langbench.errors import Diverged
from langbench.parts.base import Array
from langbench.target.mode import find_mode
from langbench.target.posterior import Posterior
from langbench.warmup.geometry import Geometry, measure_geometry

_DISTANCES = np.array([-256.0, -64, -16, -8, -4, -2, -1, 1, 2, 4, 8, 16, 64, 256])
"""The distances from the mode, in sd, of the points along each line."""
_PAIRS = 12


def is_convex(posterior: Posterior) -> bool:
    """Whether the posterior is declared convex or, where nothing is declared, whether the probe finds it so.

    It classifies the problem and not a method, so it is found once and charged to no run.
    """
    declared = posterior.model.exact.convex, posterior.prior.convex
    if False in declared or None not in declared:
        return all(declared)
    return posterior.once("convex", _probe)


def _probe(posterior: Posterior) -> bool:
    with np.errstate(all="ignore"):
        try:
            mode, hessian = find_mode(posterior)
            return not bends_down(posterior, mode, measure_geometry(posterior, mode, hessian))
        except (Diverged, ArithmeticError, np.linalg.LinAlgError):
            return False


def bends_down(posterior: Posterior, mode: Array, geometry: Geometry) -> bool:
    """Whether the potential's slope falls between any two of a few hundred points. It is charged to no run.

    The points lie along lines through the mode and in clouds of many sizes around it. Each point of a cloud also
    takes a Newton step, which finds a second mode however far off it is.
    """
    free, rng = posterior.metered(), np.random.default_rng(0)
    normals = rng.standard_normal((_PAIRS, free.p)) * np.geomspace(0.5, 3000, _PAIRS)[:, None]
    normals = np.vstack([normals, -normals])
    if (root := geometry.root).ndim == 1:
        lines, cloud = [root], normals * root
    else:
        lines, cloud = [root[:, 0], root[:, -1], root.sum(axis=1) / np.sqrt(free.p)], normals @ root.T
    slopes = _gradients(free, mode + cloud)
    landed = cloud - (slopes * geometry.covariance if geometry.axes is None else slopes @ geometry.covariance)
    landed = landed[(np.abs(landed) <= 4 * np.abs(cloud).max(axis=0)).all(axis=1)]
    offsets = np.vstack([*(np.outer(_DISTANCES, line) for line in lines), cloud, landed, 0.3 * landed, 0.7 * landed])
    offsets = (mode + offsets) - mode
    slopes = _gradients(free, mode + offsets)
    for offset, slope in zip(offsets, slopes, strict=True):
        gaps = offsets - offset
        rises, sizes = (slopes - slope) * gaps, (np.abs(slopes) + np.abs(slope)) * np.abs(gaps)
        if not free.separable:
            rises, sizes = rises.sum(axis=1), 0.1 * sizes.sum(axis=1)
        # An overflow says nothing, and nor does a fall that rounding could explain.
        if (rises < -0.01 * sizes - 1e-3).any():
            return True
    return False


def _gradients(posterior: Posterior, points: Array) -> Array:
    """Evaluate the gradients, with NaN wherever an interpreted model overflows."""
    if posterior.program.compiled:
        return posterior.gradients(points)
    slopes = np.full_like(points, np.nan)
    for k, point in enumerate(points):
        try:
            slopes[k] = posterior.gradient(point)
        except (ArithmeticError, ValueError):
            continue
    return slopes
