"""Finds a posterior's modes: adds starts until no mode has been reached by only one (Good, 1953)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from langbench.ensemble.improper import require_proper
from langbench.ensemble.starts import Start, may_be_correlated, offsets, warm_start, with_mass
from langbench.ensemble.threads import Threads
from langbench.ensemble.tuning import CHAINS, Ensemble
from langbench.errors import NoReference
from langbench.parts.base import Array
from langbench.parts.transition import Transition
from langbench.target.metric import Metric
from langbench.target.posterior import Posterior

_INTERPRETED_STARTS = 16
_STARTS = 40
"""So many miss a mode that a tenth of all starts lead to about one time in seventy."""
_MORE_STARTS, _MOST_STARTS = 24, 160
_MOST_UNSEEN = 0.03
"""The largest chance that one more start finds a new mode, at which an answer is still given."""
_START_SHARE, _SEARCH_FACTOR, _BUDGET_SHARE = 0.04, 3.0, 0.3
"""One start may take this share of the warm-up, and all of them this multiple of it, or this share of a budget."""
_BARRIER = 3.0
"""The rise in potential that makes two modes separate."""
_NEIGHBOURS = 3
_PATH = 1 / (1 + np.exp(-np.linspace(-7, 7, 29)[:, None]))
"""Places along a segment. They crowd at its ends, where a narrow mode has its barrier."""


Place = TypeVar("Place", Start, Ensemble)


class SeparateModes(NoReference):
    """The modes could not all be found, or told apart, or weighed. A method that crosses them may yet answer."""

    def __init__(self, message: str, modes: Sequence[list[Start]] = ()) -> None:
        super().__init__(message)
        self.starts = [start for starts in modes for start in starts]


@dataclass(frozen=True)
class Search:
    """The starts that reached each mode; and how many were lost, or settled where the mass is negligible."""

    modes: list[list[Start]]
    lost: int
    set_aside: int


def find_modes(
    threads: Threads, transition: Transition, rng: np.random.Generator, warmup: float, metric: Metric | None
) -> Search:
    """`metric` is Laplace's, for a posterior that is known to have one mode. Raises NoReference."""
    posterior = threads.posterior
    meter, seeking = posterior.meter, not (metric or posterior.start_is_given)
    wanted = CHAINS if not seeking else _STARTS if posterior.program.compiled else _INTERPRETED_STARTS
    each = _START_SHARE * warmup * (1 if wanted == _STARTS else 2)
    end = meter.spent + min(_SEARCH_FACTOR * warmup, _BUDGET_SHARE * meter.remaining)
    settled: list[Start] = []
    least, tried, directions = wanted, 0, offsets(posterior, rng, metric)
    while True:
        posteriors, tried = threads.posteriors(CHAINS), tried + CHAINS
        wave = zip(posteriors, rng.spawn(CHAINS), directions, strict=False)
        settings = each, metric, may_be_correlated(settled[:CHAINS])
        tasks = [partial(warm_start, own, transition, stream, offset, *settings) for own, stream, offset in wave]
        settled += (arrived := list(filter(None, threads.run(tasks, posteriors))))
        if not metric:
            require_proper(posterior, [start.points for start in arrived], rng)
        kept = with_mass(settled)
        # Starts that are lost or set aside are replaced, until that has doubled the work.
        last = tried >= min(2 * wanted, _MOST_STARTS) or meter.spent >= end
        if len(kept) < wanted and not last:
            continue
        if not kept:
            raise NoReference("no chain settled in its warm-up. The density may be improper")
        modes = by_mode(posterior, kept)
        once = sum(len(starts) == 1 for starts in modes) if seeking and len(modes) > 1 else 0
        complete = not seeking or len(modes) == 1 or (not once and wanted > least)
        if complete or tried >= _MOST_STARTS or meter.spent >= end:
            break
        wanted += _MORE_STARTS
    if once > _MOST_UNSEEN * len(kept):
        found = f"{len(kept)} starts found {len(modes)}, and {once} of those only once"
        raise SeparateModes(f"new modes keep turning up: {found}", modes)
    return Search(modes, tried - len(settled), len(settled) - len(kept))


def by_mode(posterior: Posterior, places: Sequence[Place]) -> list[list[Place]]:
    """From the lowest up, each place joins a near neighbour from which no barrier parts it, or founds a mode.

    So a curved valley is followed link by link, and a chain that straddles two modes comes too late to join them.
    """
    centres = np.array([place.centre for place in places])
    order = np.argsort(posterior.potentials(centres))
    labels = np.arange(len(places))
    for rank, k in enumerate(order):
        lower = order[:rank]
        distances = np.linalg.norm(places[k].metric.to_z(centres[lower]), axis=1)
        for neighbour in lower[np.argsort(distances)[:_NEIGHBOURS]]:
            if barrier(posterior.potentials(centres[k] + _PATH * (centres[neighbour] - centres[k]))) < _BARRIER:
                labels[k] = labels[neighbour]
                break
    return [[places[k] for k in order if labels[k] == label] for label in np.unique(labels)]


def barrier(potentials: Array) -> float:
    """The greatest height of a point on a path over both the lowest point before it and the lowest after it."""
    before, after = np.minimum.accumulate(potentials), np.minimum.accumulate(potentials[::-1])[::-1]
    return float(np.nan_to_num(potentials - np.maximum(before, after), nan=np.inf).max())
