"""Recognises a density that never falls along some ray, so that chains drift off and no mean exists."""

from collections.abc import Iterator, Sequence

import numpy as np

from langbench.ensemble.values import listed
from langbench.errors import NoReference
from langbench.parts.base import Array
from langbench.target.posterior import Posterior
from langbench.warmup.adaptation import first_point

_WIDE = 1e4
"""A warm-up spreads over far more than this along a flat direction. No other is probed, as far points can be costly."""
_DISTANCES = np.geomspace(1e2, 1e30, 8)
"""In the chain's own spread. A density that can be normalised falls at least 1e30-fold over them."""
_MOST_RISE = 1.0
_UNBOUNDED = 1e12


def require_proper(posterior: Posterior, paths: Sequence[Array], rng: np.random.Generator) -> None:
    """Raise NoReference if a named value runs off along a flat ray. `paths` are the draws of settled starts."""
    for point, direction in _rays(posterior, paths, rng):
        ceiling = posterior.potential(point) + _MOST_RISE
        if all(posterior.potential(point + distance * direction) < ceiling for distance in _DISTANCES):
            near, far = posterior.values(point + np.outer([0, _DISTANCES[-1]], direction))
            if (endless := np.isinf(far) | (np.abs(far - near) > _UNBOUNDED * (1 + np.abs(near)))).any():
                raise NoReference(
                    f"the density is improper: it does not fall however far out {listed(posterior.names, endless)} "
                    "may go. Give a proper prior"
                )


def _rays(posterior: Posterior, paths: Sequence[Array], rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """The way that the widest chain went, and both ways along each wide axis; or along all if no chain settled."""
    if paths:
        path = max(paths, key=lambda points: np.ptp(points, axis=0).max())
        point, spreads = path[-1], np.ptp(path, axis=0)
        if (wide := spreads > _WIDE).any():
            yield point, (point - posterior.guess) * wide
    else:
        point, spreads, wide = first_point(posterior, rng), np.ones(posterior.p), np.full(posterior.p, True)
    for j in np.flatnonzero(wide):
        direction = np.where(np.arange(posterior.p) == j, spreads, 0.0)
        yield from ((point, direction), (point, -direction))
