"""Measuring in the client's own process, where a debugger can follow. A crash here ends the study."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stdout
from typing import Any

from langbench.cluster.backlog import BATCH_SECONDS, Backlog
from langbench.store.rows import Record, Records, RunId, timeout_message, unmeasured
from langbench.studies.plan import Plan
from langbench.worker.measurer import Measurer
from langbench.worker.stopping import TimedOut, signal_handler


class Serial:
    slots = 1

    def __init__(self, plan: Plan, backlog: Backlog) -> None:
        self.assign(plan, backlog)
        self._measurer = Measurer(plan.kind, plan.seed, plan.data)
        self._stack = ExitStack()
        self._alarms = False
        self._remaining = 0.0

    def assign(self, plan: Plan, backlog: Backlog) -> None:
        """Take on more runs of the same data, once the last are done."""
        self._plan, self._backlog, self.timeout = plan, backlog, plan.timeout

    def results(self) -> Iterator[Records]:
        """Do the runs, and yield their records a batch at a time."""
        self._stack.close()
        self._stack.enter_context(self._measurer.ready(self._pause))
        self._stack.enter_context(redirect_stdout(sys.stderr))
        if self.timeout and hasattr(signal, "setitimer"):
            self._alarms = self._stack.enter_context(signal_handler(signal.SIGALRM, self._on_alarm))
        while self._backlog.waiting:
            runs, end = self._backlog.take(1), time.monotonic() + BATCH_SECONDS
            results: Records = []
            while len(results) < len(runs) and time.monotonic() < end:
                run = runs[len(results)]
                results.append((run, self._measure(run)))
            self._backlog.put_back(runs[len(results) :])
            self._backlog.done(results)
            yield results

    def close(self) -> None:
        self._stack.close()

    def _measure(self, run: RunId) -> Record:
        limit = self.timeout
        try:
            try:
                self._set_alarm(limit or 0)
                record = self._measurer.measure(self._plan.jobs[run.job], run.replicate)
            finally:
                self._set_alarm(0)
            if limit and record.seconds > limit:  # This enforces the limit where there is no SIGALRM.
                raise TimedOut
        except TimedOut:
            return unmeasured("timeout", timeout_message(limit or 0))
        return record

    def _set_alarm(self, seconds: float) -> float:
        return signal.setitimer(signal.ITIMER_REAL, seconds)[0] if self._alarms else 0.0

    def _pause(self, compiling: bool) -> None:
        self._remaining = self._set_alarm(0 if compiling else self._remaining)

    def _on_alarm(self, *_: Any) -> None:
        raise TimedOut
