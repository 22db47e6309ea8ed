"""How fast and how busy the machine was around a run, so that studies timed on different days can be compared."""

import time

import numpy as np

_DRAWS, _GENERATOR = np.empty(512), np.random.Generator(np.random.SFC64(0))


def yardstick_seconds() -> float:
    """The better of two goes at fixed work, half compiled and half interpreted, that no study measures.

    Stored results hold this number: changing the work would make old and new studies incomparable.
    """
    best = np.inf
    for _ in range(2):
        start, total = time.perf_counter(), 0.0
        _GENERATOR.standard_normal(out=_DRAWS)
        for term in range(150):
            total += term / 2
        best = min(best, time.perf_counter() - start)
    return best


def queued_seconds() -> float:
    """How long this thread has so far waited for a free core; NaN where the system does not say."""
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as statistics:
            return int(statistics.read(100).split()[1]) * 1e-9
    except OSError:
        return np.nan
