"""Feeds a follower the rows of a file or a pipe as they come."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from langbench.answers.influence import prior_warning
from langbench.answers.stream.follower import Follower
from langbench.data.streaming import RowSource
from langbench.errors import Diverged, InputError
from langbench.truth.bulk import find_bulk

_MOST_ROUNDING = 2e-3
"""Rounding beyond this many sd is named as the cause of an answer that is not reliable."""


def follow_file(follower: Follower, source: RowSource, path: Path, every: int) -> Iterator[None]:
    """Yields with the answer up to date, every `every` rows and after the last good one."""
    fault = None
    try:
        for _ in source.file(path):
            if follower.n % every == 0:
                follower.answer()
                yield
    except InputError as error:
        fault = error
    improper = follower.mean is None
    follower.answer(thorough=True)
    if follower.n % every or (improper and follower.mean is not None):
        yield
    if fault:
        raise fault
    for warning in _final_warnings(follower):
        warnings.warn(warning, stacklevel=2)


def _final_warnings(follower: Follower) -> Iterator[str]:
    feed, mean, sd = follower.feed, follower.mean, follower.sd
    if feed is None or mean is None or sd is None:
        yield f"there is no answer: {feed and feed.improper}"
        return
    if follower.model.kernels().values:
        return  # The warnings below are about coordinates, and a reference has made its own tests.
    if warning := prior_warning(follower.model, follower.prior, follower.names, mean, sd, sd**2):
        yield warning
    with suppress(Diverged):
        bulk = find_bulk(feed.posterior(feed.n))
        if not bulk.convex:
            yield "the potential is not convex, so the posterior may have other modes, and the answer may be far off"
        elif bulk.rounding > _MOST_ROUNDING and not follower.reliable:
            yield (
                f"float64 cannot hold this answer: rounding alone moves it by {bulk.rounding:.1g} posterior sd. "
                "Subtract a constant from the columns that are far from zero."
            )
        elif not follower.reliable:
            yield f"{follower.online} cannot vouch for the last answer. `langbench estimate` gives an interval."
