"""Running what a results folder lacks of a plan."""

import signal
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from langbench.cluster.backlog import Backlog
from langbench.cluster.connection import Cluster
from langbench.cluster.progress import Bar
from langbench.errors import Stopped
from langbench.store import database
from langbench.store.provenance import plugin_texts, provenance
from langbench.store.rows import RETRIED, unmeasured
from langbench.store.writer import Writer
from langbench.studies.plan import Plan
from langbench.wording import note
from langbench.worker.shipping import pack_study
from langbench.worker.stopping import signal_handler

if TYPE_CHECKING:
    from langbench.cluster.dispatch import Dispatcher
    from langbench.cluster.serial import Serial

_IDEAL_SPEED_SECONDS = 20.0


def execute(plan: Plan, folder: Path, cluster: Cluster) -> None:
    """Do the missing runs, under `writer.locked`. On Stopped or KeyboardInterrupt, finished runs are stored."""
    backlog = Backlog(plan.jobs, database.finished(folder))
    todo = backlog.waiting
    note(
        f"{plan.runs:,} runs: {plan.runs - todo - len(backlog.misfits):,} stored, {todo + len(backlog.misfits):,} to do"
    )
    try:
        with signal_handler(signal.SIGTERM, signal.default_int_handler), ExitStack() as stack:
            executor = stack.enter_context(closing(_executor(plan, backlog, cluster, stack))) if todo else None
            writer = stack.enter_context(closing(Writer(folder, plan)))
            if todo or backlog.misfits or not writer.is_current():
                writer.begin(provenance(plan, str(cluster)), plugin_texts(plan))
                reasons = ((run, plan.jobs[run.job].case.misfit or "") for run in backlog.misfits)
                writer.add((run, unmeasured("skipped", reason)) for run, reason in reasons)
            if executor:
                _store_results(executor, writer, backlog)
    except Stopped as error:
        raise Stopped(f"{error} {_how_to_resume(plan, folder)}") from None
    except KeyboardInterrupt:
        note(f"Interrupted. {_how_to_resume(plan, folder)}")
        raise


def _executor(plan: Plan, backlog: Backlog, cluster: Cluster, stack: ExitStack) -> "Serial | Dispatcher":
    if cluster.workers == 0:
        from langbench.cluster.serial import Serial

        return Serial(plan, backlog)
    from langbench.cluster.dispatch import Dispatcher

    study = pack_study(plan, in_place=cluster.local)
    return Dispatcher(stack.enter_context(cluster.connect(backlog.waiting)), plan, study, backlog)


def _store_results(executor: "Serial | Dispatcher", writer: Writer, backlog: Backlog) -> None:
    done, failed, start = 0, 0, time.monotonic()
    first, measured = start, 0.0
    with closing(Bar(backlog.waiting)) as bar:
        for results in executor.results():
            if results:
                writer.add(results)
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
