"""Finds a start for a posterior whose minor modes trap chains that begin at random."""

import math
from contextlib import suppress

import numpy as np

from langbench.chains.core_hmc import CoreHmc
from langbench.ensemble.search import by_mode
from langbench.ensemble.starts import Start, warm_start, with_mass
from langbench.errors import OverBudget
from langbench.kernels import clock
from langbench.parts.base import Array
from langbench.target.meter import Meter
from langbench.target.posterior import Posterior

_MOST_STARTS = 40
"""So many miss a trap that catches a tenth of all starts about one time in seventy."""
_LEAST_STARTS = 16
"""From fewer, the best mode that was found might itself be a minor one, where all chains would agree and be wrong."""
_WARM_UP = 1500
"""In gradients. A start need only find out where it is, and one that is still drifting is given more."""
_HOPEFUL_SHARE = 1 / 3
"""Of the time. The rest is used only to confirm a trap that has been seen."""
_PRECISION = 0.01
"""In sds. The start is rounded so that it can be typed."""


class _TimeIsUp(Exception):
    pass


def start_past_traps(posterior: Posterior, rng: np.random.Generator, max_seconds: float = math.inf) -> Array | None:
    """Warm up chains from where a sampler would begin, to see whether some settle in modes of negligible mass.

    Parameters
    ----------
    posterior : Posterior
    rng : numpy.random.Generator
    max_seconds : float, optional
        Give up after so long, compilation apart.

    Returns
    -------
    ndarray or None
        A point in the one mode that has mass. It is None if no chain was trapped, if several modes have mass, or if
        the time ended before that could be told.
    """
    if posterior.model.exact.convex and posterior.prior.convex:
        return None
    began = clock.elapsed()

    def watch() -> None:
        if clock.elapsed() - began > max_seconds:
            raise _TimeIsUp

    watched = posterior.with_meter(Meter(posterior.n, watch=watch))
    settled: list[Start] = []
    with np.errstate(all="ignore"):
        with suppress(_TimeIsUp):
            for stream in rng.spawn(_MOST_STARTS):
                with suppress(OverBudget):  # Its steps were so costly that it tuned nothing.
                    settled += filter(None, [warm_start(watched, CoreHmc(), stream, None, _WARM_UP)])
                is_open = len(with_mass(settled)) < len(settled) < _LEAST_STARTS
                if clock.elapsed() - began > _HOPEFUL_SHARE * max_seconds and not is_open:
                    break
        kept = with_mass(settled)
        if len(settled) < _LEAST_STARTS or len(kept) == len(settled) or len(by_mode(posterior, kept)) > 1:
            return None
        return _rounded(posterior, max(kept, key=lambda start: start.least_mass).points)


def _rounded(posterior: Posterior, points: Array) -> Array:
    """The last point, with as few digits as will do, unless that takes it across a wall."""
    places = np.nan_to_num(np.ceil(-np.log10(_PRECISION * points.std(axis=0))), posinf=17)
    rounded = np.array([round(x, int(digits)) for x, digits in zip(points[-1].tolist(), places, strict=True)])
    return rounded if math.isfinite(posterior.potential(rounded)) else points[-1]
