"""The process that measures runs for one thread of a worker. Only `sandbox` starts it and talks to it.

Pickles arrive on standard input: the study, then batches. Each line sent back begins with one of the marks.
"""

import ctypes
import faulthandler
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import psutil

from langbench.worker.stopping import Mismatch

READY, REFUSED, COMPILING, COMPILED, RESULT, WARNING, DONE = (b"\1" + bytes([letter]) for letter in b"YNCcRWD")
_PR_SET_PDEATHSIG = 1


def main() -> None:
    _exit_with_parent(int(sys.argv[1]))
    # A plugin may print or read, so the pipes to the worker are moved off standard input and output.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(replies, all_threads=False)
    try:
        _serve(requests, replies)
    except (EOFError, BrokenPipeError):
        os._exit(0)


def _serve(requests: BinaryIO, replies: BinaryIO) -> None:
    def send(mark: bytes, text: str = "") -> None:
        replies.write(mark + text.encode(errors="replace") + b"\n")
        replies.flush()

    study, scratch, threads = pickle.load(requests)
    data: dict[str, Any] = {}
    try:
        from langbench.kernels.kernel_cache import CacheWarning
        from langbench.worker.measurer import Measurer
        from langbench.worker.shipping import unpack, unpack_data, unpack_study

        _forward_warnings(CacheWarning, lambda text: send(WARNING, text))
        shipment = unpack_study(study, Path(scratch))
    except Exception as error:
        cause = str(error) if isinstance(error, Mismatch) else f"cannot load the study: {error!r}"
        send(REFUSED, " ".join(cause.split()))
        return
    measurer = Measurer(shipment.kind, shipment.seed, data, threads)
    with measurer.ready(lambda starting: send(COMPILING if starting else COMPILED)):
        while True:
            send(DONE)
            packed, runs, new_data, seconds = pickle.load(requests)
            jobs = unpack(packed, shipment.classes)
            for problem in (job.case.problem for job in jobs.values()):
                if raw := new_data.get(problem.data_digest):
                    data[problem.data_digest] = unpack_data(raw, problem.n)
            measurer.prepare((jobs[job], replicate) for job, replicate in runs)
            send(READY)
            end = time.monotonic() + seconds
            for job, replicate in runs:
                record = measurer.measure(jobs[job], replicate)
                sys.stdout.flush()
                send(RESULT, f"{record.status} {record.seconds!r} {record.row}")
                if time.monotonic() > end:
                    break


def _forward_warnings(category: type[Warning], send: Callable[[str], None]) -> None:
    """Send these warnings to the client, which shows one for the whole cluster. A worker's log is seldom read."""
    show_here = warnings.showwarning

    def show(message: Warning | str, *details: Any, **options: Any) -> None:
        if isinstance(message, category):
            send(" ".join(str(message).split()))
        else:
            show_here(message, *details, **options)

    warnings.showwarning = show


def _exit_with_parent(parent: int) -> None:
    """End this process when its parent ends, so that an endless run cannot outlive a worker that was killed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))  # needs no GIL, unlike the thread
        if not psutil.pid_exists(parent):
            os._exit(1)
    else:

        def watch() -> None:
            psutil.wait_procs([psutil.Process(parent)])
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    main()
