"""Tests a model's fast kernels against the plain sum over its rows, on the user's own data.

A reference runs the same kernels as the methods that it judges. If those lost precision on some data, the reference and
the methods would agree on a wrong answer.
"""

import numpy as np

from langbench.errors import NoReference
from langbench.parts.base import Array
from langbench.target.posterior import Posterior

_MOST_GAP = 0.01
"""The largest gap allowed between the two gradients, in whitened units. It would move the mean by about as many sd."""
_DISTANCES = np.array([-1.0, -0.05, 0.0, 0.05, 1.0])
"""The distances from the centre, in sd. The potential is compared over the middle three."""


def check_kernels(posterior: Posterior, centre: Array, root: Array, rounding: float) -> None:
    """Compare the kernels with the plain sum along a line through the bulk. Raises NoReference if they differ.

    `root` whitens the posterior, and `rounding` is how many sd the rounding of theta is.
    """
    if not posterior.model.kernels().add_term:
        return
    picks, signs = (np.arange(posterior.n) + 0.5) / posterior.n, np.sign(np.cos(2.0 * np.arange(posterior.p)))
    line = (root * signs if root.ndim == 1 else root @ signs) / np.sqrt(posterior.p)
    points = centre + np.outer(_DISTANCES, line)

    def sizes(gradients: Array) -> Array:
        return np.abs(gradients * root if root.ndim == 1 else gradients @ root).max(axis=1)

    def summed(order: Array) -> Array:
        out = np.empty_like(points)
        for point, row in zip(points, out, strict=True):
            posterior.program.minibatch(point, order, row)
        return out

    plain = summed(picks)
    # Adding the rows in the opposite order shows the plain sum's own rounding. Inside a wall, gradients are huge.
    allowed = _MOST_GAP + 100 * rounding + 30 * sizes(plain - summed(picks[::-1].copy())) + 1e-3 * sizes(plain)
    gaps = sizes(posterior.gradients(points) - plain)
    # The mean slope of a convex potential lies between the slopes at the two ends.
    (before, after), slopes, length = posterior.potentials(points[[1, 3]]), plain[1:4] @ line, np.ptp(_DISTANCES[1:4])
    gap = abs((after - before) / length - slopes @ [0.25, 0.5, 0.25]) - np.ptp(slopes) / 4 - 1e-12 * abs(after)
    if (gaps > allowed).any() or gap > allowed[1:4].max():
        kernel, gap = ("gradient", gaps[gaps > allowed].min()) if (gaps > allowed).any() else ("potential", gap)
        raise NoReference(
            f"on these data the {kernel} of {posterior.model} differs from the plain sum over its rows, by enough "
            f"to move the answer about {gap:.1g} sd. Its kernels lose precision here, or disagree with `add_term`"
        )
