"""How fast and how busy the machine was around a run, so that studies timed on different days can be compared."""

import math
import os
import threading
import time
import weakref

import numpy as np

_DRAWS, _GENERATOR = np.empty(512), np.random.Generator(np.random.SFC64(0))
_FRESH_SECONDS = 0.01
"""Runs that end within this long of each other share a yardstick, which would take a thirtieth of a 1 ms run."""


class _SchedStat:
    """The open file in which Linux counts a thread's waits. Opening it for each run would cost as much again."""

    def __init__(self) -> None:
        self.process, self.descriptor = os.getpid(), os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)


class _ThisThread(threading.local):
    yardstick, timed = math.nan, -math.inf
    schedstat: _SchedStat | None = None


_thread = _ThisThread()


def yardstick_seconds() -> float:
    """The shorter of two timings of fixed work, half compiled and half interpreted, that no study measures.

    Stored results hold this number: changing the work would make old and new studies incomparable.
    """
    if time.perf_counter() - _thread.timed > _FRESH_SECONDS:
        _thread.yardstick, _thread.timed = min(_fixed_work(), _fixed_work()), time.perf_counter()
    return _thread.yardstick


def _fixed_work() -> float:
    start, total = time.perf_counter(), 0.0
    _GENERATOR.standard_normal(out=_DRAWS)
    for term in range(150):
        total += term / 2
    return time.perf_counter() - start


def queued_seconds() -> float:
    """How long this thread has so far waited for a free core; NaN where the system does not say."""
    try:
        if _thread.schedstat is None or _thread.schedstat.process != os.getpid():
            _thread.schedstat = _SchedStat()
        return int(os.pread(_thread.schedstat.descriptor, 100, 0).split()[1]) * 1e-9
    except OSError:
        return np.nan
