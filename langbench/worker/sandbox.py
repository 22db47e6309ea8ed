"""A child process that measures runs, so that a crash or an endless loop costs one run and never a worker."""

import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langbench.store.rows import Record, timeout_message, unmeasured
from langbench.worker import child
from langbench.worker.stopping import Mismatch
from langbench.worker.threads import ONE_THREAD

_UNCHARGED_SECONDS = 600
"""The most that a start-up or one compilation may take; neither counts against a run's timeout."""
_IDLE_SECONDS = 15
_LONGEST_READ_DELAY = 0.05
_PIPE_BYTES = 65536


@dataclass(frozen=True)
class Batch:
    jobs: bytes
    runs: Sequence[tuple[int, int]]
    data: Mapping[str, bytes]
    timeout: float | None
    seconds: float
    """No run starts later than this into the batch. Finished runs are returned, and the others are resubmitted."""


class Sandbox:
    """Serves one study, and one batch at a time. It starts its process when needed, and ends it when idle."""

    def __init__(self, study: bytes, threads: int = 1, directory: str | None = None) -> None:
        self._study, self._threads, self._directory = study, threads, directory
        self._process: _Process | None = None
        self._crashing_jobs: set[int] = set()

    def measure(self, batch: Batch, wanted: Callable[[], bool] = lambda: True) -> list[Record]:
        """The records of the batch's first runs: one or more while it is still `wanted`. Raises Mismatch."""
        killed_before = False
        while wanted():
            if self._process is None or not self._process.claim(wanted):
                self._process = _Process(self._study, self._threads, self._directory, wanted)
            process = self._process
            records = process.measure(batch)
            if process.claim(None):
                return records
            self.close()
            if len(records) == len(batch.runs) or not wanted():
                return records
            if process.expired:
                return [*records, self._unmeasured("timeout", process.expiry_message(batch.timeout))]
            # An earlier run may have corrupted the process, and a kill may have come from outside. So a run is
            # recorded as failed only if it ends a new process (two, for a kill), or its case is known to crash.
            job = batch.runs[len(records)][0]
            if job in self._crashing_jobs or (not process.used and (killed_before or not process.killed)):
                self._crashing_jobs.add(job)
                return [*records, self._unmeasured("failed", process.exit_cause())]
            if records:
                return records
            killed_before = process.killed
        return []

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.alive

    @property
    def warning(self) -> str | None:
        """The process's latest warning about its kernel cache."""
        return self._process.warning if self._process else None

    def close(self) -> None:
        if self._process:
            self._process.end()

    def _unmeasured(self, status: str, message: str) -> Record:
        return unmeasured(status, message, host=socket.gethostname(), threads=self._threads)


class _Process:
    """One child process. The caller's thread talks to it, and a second thread kills it at its deadline."""

    def __init__(self, study: bytes, threads: int, directory: str | None, wanted: Callable[[], bool]) -> None:
        self.used = self.expired = False
        self.warning: str | None = None
        self._wanted: Callable[[], bool] | None = wanted
        self._deadline = time.monotonic() + _UNCHARGED_SECONDS
        self._compiling = False
        self._read_delay = 0.0
        self._data: set[str] = set()
        self._trace: list[str] = []
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._scratch = tempfile.TemporaryDirectory(prefix="langbench-", dir=directory, ignore_cleanup_errors=True)
        environment = os.environ | ONE_THREAD | {"NUMBA_NUM_THREADS": "1"}
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", child.__name__, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the client to handle
        )
        self._watcher = threading.Thread(target=self._watch, daemon=True, name="langbench-watcher")
        self._watcher.start()
        refusal = [text for mark, text in self._ask((study, self._scratch.name, threads)) if mark == child.REFUSED]
        if refusal or not (self.alive or self.killed):
            self.end()
            raise Mismatch(refusal[0] if refusal else f"cannot start a run: {self.exit_cause()}")

    @property
    def alive(self) -> bool:
        return not self._ended.is_set()

    @property
    def killed(self) -> bool:
        """Whether a signal from outside ended it, as from a person or from a system that is short of memory."""
        return self._popen.returncode in (-9, -15, -2, -1)

    def claim(self, wanted: Callable[[], bool] | None) -> bool:
        """Keep the process for a batch, or with None leave it idle. False if it has ended."""
        with self._lock:
            self._wanted = wanted
            self._deadline = time.monotonic() + (_UNCHARGED_SECONDS if wanted else _IDLE_SECONDS)
            return self.alive

    def measure(self, batch: Batch) -> list[Record]:
        data = {digest: values for digest, values in batch.data.items() if digest not in self._data}
        self._data.update(data)
        records = []
        limit = remaining = batch.timeout or math.inf
        for mark, text in self._ask((batch.jobs, batch.runs, data, batch.seconds)):
            now = time.monotonic()
            self._compiling = mark == child.COMPILING
            if self._compiling:
                remaining, self._deadline = self._deadline - now, now + _UNCHARGED_SECONDS
            else:
                self._deadline = now + (remaining if mark == child.COMPILED else limit)
            if mark == child.RESULT:
                status, seconds, row = text.split(" ", 2)
                records.append(Record(status, float(seconds), row))
                self.used = True
                # Waking for each short run would cost a tenth of a core, so up to half a pipe of rows is read at once.
                ahead = min((len(batch.runs) - len(records)) / 2, _PIPE_BYTES / 2 / len(text))
                self._read_delay = min(ahead * records[-1].seconds, limit / 4, _LONGEST_READ_DELAY)
        return records

    def end(self) -> None:
        self._ended.set()
        self._watcher.join()

    def expiry_message(self, timeout: float | None) -> str:
        if self._compiling or timeout is None:
            return f"preparing the run took more than {_UNCHARGED_SECONDS} s"
        return timeout_message(timeout)

    def exit_cause(self) -> str:
        code = self._popen.returncode
        if code >= 0:
            return f"the run's process exited with status {code}"
        cause = "was killed, perhaps for lack of memory" if self.killed else "crashed"
        frames = [line.strip().split('"') for line in self._trace if line.lstrip().startswith('File "')]
        place = f" ({os.path.basename(frames[0][1])}{frames[0][-1]})" if frames else ""
        return f"the run's process {cause}: signal {-code}, {signal.strsignal(-code)}{place}"

    def _ask(self, request: Any) -> Iterator[tuple[bytes, str]]:
        """The reply, line by line, until it is whole or the process has ended."""
        assert self._popen.stdin
        with suppress(OSError, ValueError):  # the pipes break or close when the process ends
            pickle.dump(request, self._popen.stdin)
            self._popen.stdin.flush()
            for line in self._lines():
                if line.startswith(child.DONE):
                    return
                if not line.startswith(b"\1"):
                    self._trace.append(line.decode(errors="replace"))
                elif line.startswith(child.WARNING):
                    self.warning = line[2:].decode()
                elif not self.expired:  # otherwise the timeout of a run that ended just too late would fall on the next
                    yield line[:2], line[2:].decode()
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(5)
        self.end()

    def _lines(self) -> Iterator[bytes]:
        pipe: Any = self._popen.stdout
        rest = b""
        while chunk := pipe.read1(_PIPE_BYTES):
            *lines, rest = (rest + chunk).split(b"\n")
            self._read_delay = 0.0
            yield from lines
            time.sleep(self._read_delay)

    def _watch(self) -> None:
        while not self._ended.wait(0.1):
            if self._popen.poll() is not None and self._wanted is None:
                break
            with self._lock:
                self.expired = time.monotonic() > self._deadline and self._popen.returncode is None
                if self.expired or (self._wanted and not self._wanted()):
                    self._ended.set()
            if self._popen.returncode is not None:
                self._kill()  # Processes that it forked would hold the pipe open.
        self._ended.set()
        self._kill()
        self._popen.wait()
        for pipe in filter(None, (self._popen.stdin, self._popen.stdout)):
            with suppress(OSError):
                pipe.close()
        self._scratch.cleanup()

    def _kill(self) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                self._popen.kill()
            else:
                os.killpg(self._popen.pid, signal.SIGKILL)
