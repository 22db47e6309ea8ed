"""How fast and how busy the machine was around a run, so that studies timed on different days can be compared."""

import time
from pathlib import Path

import numpy as np

_POINTS = np.linspace(0.5, 2.0, 1024)
_SCHEDULER = Path("/proc/thread-self/schedstat")


def yardstick_seconds() -> float:
    """The least time of a few goes at some fixed arithmetic. It runs none of the code that a study measures.

    Stored results hold this number: changing the work would make old and new studies incomparable.
    """
    out, best = np.empty_like(_POINTS), np.inf
    for _ in range(3):
        start = time.perf_counter()
        np.exp(_POINTS, out=out)
        np.sqrt(out, out=out)
        np.tanh(out, out=out)
        best = min(best, time.perf_counter() - start)
    return best


def queued_seconds() -> float:
    """How long this thread has so far waited for a free core; NaN where the system does not say."""
    try:
        return int(_SCHEDULER.read_bytes().split()[1]) * 1e-9
    except OSError:
        return np.nan
