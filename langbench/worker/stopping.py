"""The ways in which a study stops early."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Mismatch(Exception):
    """This worker would not run the client's code. The message continues "the worker ..."."""


class TimedOut(BaseException):
    """Raised into a run that has passed its limit; not an Exception, so that a plugin does not swallow it."""


@contextmanager
def signal_handler(number: int, handler: Any) -> Iterator[bool]:
    """Install a signal handler for the block. Yields False off the main thread, where Python cannot install one."""
    if threading.current_thread() is not threading.main_thread():
        yield False
        return
    previous = signal.signal(number, handler)
    try:
        yield True
    finally:
        signal.signal(number, signal.SIG_DFL if previous is None else previous)
