"""The clock of a run, which stops for compilation and for the harness's own checks."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Apart(threading.local):
    """The time that this thread has spent off the clock."""

    wall = cpu = compiling = 0.0
    depth = 0


_apart = _Apart()


def now() -> tuple[float, float, float]:
    """Wall and CPU seconds on the clock, and seconds of compilation, each from an arbitrary origin."""
    return time.perf_counter() - _apart.wall, time.process_time() - _apart.cpu, _apart.compiling


@contextmanager
def apart(compiling: bool = False) -> Iterator[None]:
    """Stop the clock."""
    wall, cpu = time.perf_counter(), time.process_time()
    _apart.depth += 1
    try:
        yield
    finally:
        _apart.depth -= 1
        spent, busy = time.perf_counter() - wall, time.process_time() - cpu
        if not _apart.depth:
            _apart.wall += spent
            _apart.cpu += busy
            _apart.compiling += spent * compiling
