"""Running what a results folder lacks of a plan, at once or in rounds."""

import json
import math
import signal
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langbench.cluster.backlog import Backlog
from langbench.cluster.connection import MOST_LOCAL_WORKERS, Cluster
from langbench.cluster.progress import Bar, duration
from langbench.errors import InputError, Stopped
from langbench.kernels import clock
from langbench.store import database
from langbench.store.provenance import plugin_texts, provenance
from langbench.store.rows import RETRIED, Records, unmeasured
from langbench.store.writer import Writer
from langbench.studies.plan import Plan
from langbench.wording import counted, note
from langbench.worker.shipping import pack_study
from langbench.worker.stopping import signal_handler

if TYPE_CHECKING:
    from langbench.cluster.dispatch import Dispatcher
    from langbench.cluster.serial import Serial

_IDEAL_SPEED_SECONDS = 20.0
_LEAST_TIMEOUT = 0.01
"""A timeout of zero would mean none."""


def execute(plan: Plan, folder: Path, cluster: Cluster, max_seconds: float = math.inf) -> None:
    """Do the missing runs, under `writer.locked`. On Stopped or KeyboardInterrupt, finished runs are stored.

    After `max_seconds`, compilation apart, the runs end, and the study is left as it was after its last whole round.
    """
    stack = ExitStack()
    runner = _Runner(plan, folder, cluster, max_seconds, stack)
    try:
        with signal_handler(signal.SIGTERM, signal.default_int_handler), stack:
            runner.run()
    except Stopped as error:
        raise Stopped(f"{error} {_how_to_resume(runner.plan, folder)}") from None
    except KeyboardInterrupt:
        note(f"Interrupted. {_how_to_resume(runner.plan, folder)}")
        raise


class _Runner:
    """Its cluster is started when a run first needs one, and serves every round."""

    def __init__(self, plan: Plan, folder: Path, cluster: Cluster, max_seconds: float, stack: ExitStack) -> None:
        self.plan, self._first = plan, plan
        self._folder, self._cluster, self._stack = folder, cluster, stack
        self._deadline = clock.elapsed() + max_seconds
        self._finished = database.finished(folder)
        """The runs that fail meanwhile are added too, or each round would try them again."""
        self._executor: Serial | Dispatcher | None = None
        self._session: tuple[Mapping[str, Any], Mapping[str, Any]] | None = None

    def run(self) -> None:
        if self._first.rounds is None:
            self._complete(self._announced(Backlog(self.plan.jobs, self._finished)))
            return
        whole, began = None, time.monotonic()
        for number, (plan, remark) in enumerate(self._first.rounds(self._rows), 1):
            if set(plan.classes) - set(self._first.classes):
                raise InputError(f"round {number} of the kind {plan.kind.name} has a part that its first round lacks")
            self.plan = replace(plan, classes=self._first.classes)  # Workers know the classes by their places.
            backlog = Backlog(plan.jobs, self._finished)
            if backlog.waiting or backlog.misfits:
                so_far = f", after {duration(time.monotonic() - began)}" * (self._executor is not None)
                note(f"round {number}{so_far}: {counted(backlog.waiting, 'run')} ({remark})")
                if (whole and self._seconds_left() <= 0) or not self._complete(backlog):
                    note("The time is up.")
                    self.plan = whole or self.plan
                    break
            whole = self.plan
        nothing = Backlog([], {})
        self._complete(nothing if self._executor else self._announced(nothing))

    def _announced(self, backlog: Backlog) -> Backlog:
        runs, todo = self.plan.runs, backlog.waiting + len(backlog.misfits)
        note(f"{runs:,} runs: {runs - todo:,} stored, {todo:,} to do")
        return backlog

    def _rows(self) -> Any:
        with closing(Writer(self._folder, self.plan)) as writer:
            return writer.rows()

    def _complete(self, backlog: Backlog) -> bool:
        """Make the plan the folder's study, and do these of its runs. False if the time ends first."""
        plan, todo = self.plan, backlog.waiting
        executor = self._assign(backlog) if todo else None
        with closing(Writer(self._folder, plan)) as writer:
            if todo or backlog.misfits or not writer.is_current():
                self._session = self._session or (provenance(plan, str(self._cluster)), plugin_texts(plan))
                writer.begin(*self._session)
                reasons = ((run, plan.jobs[run.job].case.misfit or "") for run in backlog.misfits)
                self._store(writer, [(run, unmeasured("skipped", reason)) for run, reason in reasons])
            if executor:
                self._store_results(executor, writer, backlog)
        return not backlog.unfinished and self._seconds_left() > 0

    def _assign(self, backlog: Backlog) -> "Serial | Dispatcher":
        plan = replace(self.plan, timeout=self._timeout())
        if self._executor:
            self._executor.assign(plan, backlog)
            return self._executor
        if self._cluster.workers == 0:
            from langbench.cluster.serial import Serial

            self._executor = Serial(plan, backlog)
        else:
            from langbench.cluster.dispatch import Dispatcher

            study = pack_study(plan, in_place=self._cluster.local)
            tasks = MOST_LOCAL_WORKERS if self._first.rounds else backlog.waiting  # Later rounds may be larger.
            self._executor = Dispatcher(self._stack.enter_context(self._cluster.connect(tasks)), plan, study, backlog)
        self._stack.callback(self._executor.close)
        return self._executor

    def _seconds_left(self) -> float:
        return self._deadline - clock.elapsed()

    def _timeout(self) -> float | None:
        limit = min(self.plan.timeout or math.inf, max(self._seconds_left(), _LEAST_TIMEOUT))
        return limit if limit < math.inf else None

    def _store(self, writer: Writer, results: Records) -> None:
        writer.add(results)
        for run, record in results if self._first.rounds else ():
            self._finished.setdefault(self.plan.jobs[run.job].key, {})[run.replicate] = record.seconds
        if self._deadline < math.inf and self._cluster.workers != 0:  # This process's own is off the clock already.
            self._deadline += sum(json.loads(record.row).get("compile_seconds", 0.0) for _, record in results)

    def _store_results(self, executor: "Serial | Dispatcher", writer: Writer, backlog: Backlog) -> None:
        done, failed, start = 0, 0, time.monotonic()
        first, measured = start, 0.0
        with closing(Bar(backlog.waiting)) as bar:
            for results in executor.results():
                # The deadline is read only as runs arrive, since until then their workers may be compiling.
                if results:
                    self._store(writer, results)
                    executor.timeout = self._timeout()
                    if self._seconds_left() <= 0:
                        return
                if done:
                    measured += sum(record.seconds for _, record in results)
                else:
                    first = time.monotonic()
                done += len(results)
                failed += sum(record.status in RETRIED for _, record in results)
                if bar.due:
                    # The measured speed includes overheads. It is noisy at first, so it is shrunk towards the ideal.
                    speed = min(
                        executor.slots,
                        (measured + _IDEAL_SPEED_SECONDS * executor.slots)
                        / (time.monotonic() - first + _IDEAL_SPEED_SECONDS),
                    )
                    left = backlog.seconds_left() / speed if speed else None
                    bar.show(done, failed, time.monotonic() - start, left)


def _how_to_resume(plan: Plan, folder: Path) -> str:
    finished = database.finished(folder)
    stored = sum(r < job.case.replicates for job in plan.jobs for r in finished.get(job.key, ()))
    return f"{stored:,} of {plan.runs:,} runs are stored in {folder}. Run the same command again to go on."
