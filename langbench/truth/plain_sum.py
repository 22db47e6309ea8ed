"""Tests a model's fast kernels against the plain sum over its rows, on the user's own data.

A reference runs the same kernels as the methods that it judges. If those lost precision on some data, the reference and
the methods would agree on a wrong answer.
"""

import numpy as np

from langbench.engine.posterior import Posterior
from langbench.errors import NoReference
from langbench.parts.base import Array

_MOST_GAP = 0.01
"""Between the two gradients, in units of the posterior's sd. It would move the mean by about as many sd."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


def check_kernels(posterior: Posterior, centre: Array, root: Array, rounding: float, gentle: bool) -> None:
    """Compare them at the centre and along a line through the bulk. Raises NoReference if they differ.

    `root` whitens the posterior, and `rounding` is how many sd the rounding of theta is. Where the potential is
    `gentle`, its change along the line is also compared with the integral of the plain gradient.
    """
    if not posterior.model.kernels().add_term:
        return
    picks, signs = (np.arange(posterior.n) + 0.5) / posterior.n, np.sign(np.cos(2.0 * np.arange(posterior.p)))
    line = 0.5 * (root * signs if root.ndim == 1 else root @ signs) / np.sqrt(posterior.p)

    def whitened(gradients: Array) -> Array:
        return gradients * root if root.ndim == 1 else gradients @ root

    def summed(order: Array) -> Array:
        out = np.empty_like(points)
        for point, row in zip(points, out, strict=True):
            posterior.program.minibatch(point, order, row)
        return out

    points = centre + np.outer(_NODES, line)
    plain = summed(picks)
    # Adding the rows in the opposite order shows the plain sum's own rounding.
    noise = np.abs(whitened(plain - summed(picks[::-1].copy()))).max()
    allowed = _MOST_GAP + 30 * (noise + rounding) + 1e-9 * np.abs(whitened(plain)).max()
    gaps = {"gradient": np.abs(whitened(posterior.gradients(points) - plain)).max()}
    if gentle:
        before, after = posterior.potentials(np.array([centre - line, centre + line]))
        gaps["potential"] = abs(after - before - _WEIGHTS @ plain @ line) - 1e-13 * abs(after)
    for kernel, gap in gaps.items():
        if gap > allowed:
            raise NoReference(
                f"on these data the {kernel} of {posterior.model} differs from the plain sum over its rows, by enough "
                f"to move the answer about {gap:.1g} sd. Its kernels lose precision here, or disagree with `add_term`"
            )
