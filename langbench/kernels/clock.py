"""The clock of a run, which stops for compilation and for the harness's own checks."""

import threading
import time


class _PausedTime(threading.local):
    """The time that this thread has spent off the clock."""

    wall = cpu = compiling = 0.0
    depth = 0


_paused = _PausedTime()


def now() -> tuple[float, float, float]:
    """Wall and CPU seconds on the clock, and seconds of compilation, each from an arbitrary origin."""
    return time.perf_counter() - _paused.wall, time.process_time() - _paused.cpu, _paused.compiling


def elapsed() -> float:
    """Wall seconds from an arbitrary origin, with only compilation left out: the clock of a user's deadline."""
    return time.perf_counter() - _paused.compiling


def raw() -> tuple[float, float]:
    """Wall and CPU seconds that are the same on every thread, with nothing left out."""
    return time.perf_counter(), time.process_time()


def set_apart_since(moment: tuple[float, float]) -> None:
    """Treat the time since an earlier reading of `raw` as compilation."""
    if not _paused.depth:
        wall, cpu = (later - earlier for later, earlier in zip(raw(), moment, strict=True))
        _paused.wall += wall
        _paused.cpu += cpu
        _paused.compiling += wall


class Paused:
    """Stops the clock while it is entered."""

    def __init__(self, compiling: bool = False) -> None:
        self._compiling = compiling

    def __enter__(self) -> None:
        self._wall, self._cpu = time.perf_counter(), time.process_time()
        _paused.depth += 1

    def __exit__(self, *_: object) -> None:
        _paused.depth -= 1
        if not _paused.depth:
            _paused.cpu += time.process_time() - self._cpu  # This slow system call stays inside the paused wall time.
            spent = time.perf_counter() - self._wall
            _paused.wall += spent
            _paused.compiling += spent * self._compiling
