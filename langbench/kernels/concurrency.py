"""What kernels need in order to run on several threads: one compilation at a time, and Python's lock let go."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

lets_go: ContextVar[bool] = ContextVar("lets_go", default=False)
"""Whether routines run without Python's lock. That pays only beside other threads."""
routines_running: dict[object, None] = {}
"""A key for each call that is running without the lock, the oldest first."""


class _Compilation:
    lock, depth, seconds = threading.RLock(), 0, 0.0


def unlocked(call: Callable[[], T]) -> T:
    """Make the call with `lets_go` set. It needs a context of its own."""
    lets_go.set(True)
    return call()


@contextmanager
def compiling_alone() -> Iterator[None]:
    """Wait until no other thread is compiling."""
    with _Compilation.lock:
        began = time.perf_counter()
        _Compilation.depth += 1
        try:
            yield
        finally:
            _Compilation.depth -= 1
            if not _Compilation.depth:
                _Compilation.seconds += time.perf_counter() - began


def compile_seconds() -> float:
    """The time that all threads have spent compiling. It waits for a compilation that is under way."""
    with _Compilation.lock:
        return _Compilation.seconds
