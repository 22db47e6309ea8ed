"""The answers of a stream whose model reports other values than its coordinates, which no on-line method follows."""

from collections.abc import Iterator

import numpy as np

from langbench.errors import Diverged, NoReference
from langbench.parts.base import Array
from langbench.parts.handles import Feed
from langbench.parts.online import Online
from langbench.truth.reference import exact


class Recompute(Online):
    """The reference of all the rows so far, computed afresh for each answer."""

    name = "reference"

    def follow(self, feed: Feed) -> Iterator[tuple[Array, Array]]:
        while True:
            try:
                truth = exact(feed.posterior(feed.n))
            except NoReference as error:
                raise Diverged(f"there is no answer at row {feed.n}, because {error}") from None
            feed.reliable = bool((truth.error**2 <= 0.02**2 * truth.variance).all())
            yield truth.mean, np.sqrt(truth.variance)
