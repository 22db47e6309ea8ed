"""Ends the program where compiled or foreign code never returns, which Python can neither time nor interrupt.

Such code holds the interpreter's lock. So a Python thread writes a beat to a pipe, and a compiled loop, which needs no
lock, notices when the beats stop. Python's own C handler writes Ctrl-C to the same pipe. Chains on threads
let go of the lock, so the beat also stops for as long as the oldest of their calls stays the same.
"""

import ctypes
import os
import select
import signal
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from langbench.kernels.compiler import compile_function
from langbench.kernels.concurrency import routines_running
from langbench.kernels.foreign import call_c

_TICK = 0.1
_GRACE = 1.5
"""Seconds of silence, beyond any limit, that are allowed to code which may yet return."""
_INTERRUPT = int(signal.SIGINT)


@contextmanager
def watched(seconds: float) -> Iterator[None]:
    """Exit with 1 if one call outlasts so many seconds, or with 130 if it ignores Ctrl-C. Only for the command line."""
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return
    loop = compile_function(
        _watch, "void(UniTuple(int64, 4), int64, uint8[::1], uint8[::1], int64, uint8[::1])", nogil=True
    )
    libc, done = ctypes.CDLL(None), threading.Event()
    functions = tuple(ctypes.cast(libc[name], ctypes.c_void_p).value for name in ("poll", "read", "write", "_exit"))
    message = f"error: one call has outlasted --max-seconds {seconds:g}. The model may have an endless loop.\n".encode()
    ticks = int((min(seconds, 1e9) + _GRACE) / _TICK) if seconds > 0 else 2**62
    reading, writing = os.pipe()
    os.set_blocking(writing, False)

    def beat() -> None:
        oldest = None
        while not done.wait(_TICK):
            earlier, oldest = oldest, next(iter(routines_running.copy()), None)
            if oldest is None or oldest is not earlier:
                with suppress(BlockingIOError):
                    os.write(writing, b"\0")

    pollfd = struct.pack("ihh", reading, select.POLLIN, 0)
    request, byte, text = (np.array(list(content), dtype=np.uint8) for content in (pollfd, b"\0", message))
    watcher = threading.Thread(target=loop, args=(functions, reading, request, byte, ticks, text))
    beater = threading.Thread(target=beat)
    with ExitStack() as stack:  # It unwinds from the last line up.
        stack.callback(os.close, reading)
        stack.callback(os.close, writing)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(os.write, writing, b"\xff")
        beater.start()
        stack.callback(beater.join)
        stack.callback(done.set)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writing))
        yield


def _watch(functions: tuple[int, ...], pipe: int, request: Any, byte: Any, most: int, text: Any) -> None:
    """Silence is counted in ticks, and not read from a clock, so that a suspended program is not taken for stuck."""
    poll, read, write, end = functions
    silent, interrupted = 0, False
    while silent < most and byte[0] != 0xFF:
        if call_c(poll, request, 1, int(1000 * _TICK)) > 0 and call_c(read, pipe, byte, 1) > 0:
            silent = 0
            if byte[0] == _INTERRUPT:
                interrupted, most = True, int(_GRACE / _TICK)
        else:
            silent += 1
    if silent >= most:
        call_c(write, 2, text, 0 if interrupted else text.size)
        call_c(end, 130 if interrupted else 1)
