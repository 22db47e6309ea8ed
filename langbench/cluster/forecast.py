"""How many runs a study still needs, and roughly how long they will take."""

import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from langbench.cluster.backlog import Backlog, guess_seconds
from langbench.errors import Stopped
from langbench.store import database
from langbench.studies.plan import Plan
from langbench.worker.sandbox import Batch, Sandbox
from langbench.worker.shipping import pack, pack_data, pack_study
from langbench.worker.stopping import Mismatch

_PILOT_SECONDS = 0.05
_PILOT_TIMEOUT = 2.0
_ALL_PILOTS_SECONDS = 1.5


@dataclass(frozen=True)
class Forecast:
    runs: int
    to_do: int
    seconds: float
    """The time on one core like this machine's, without compilation."""


def forecast(plan: Plan, folder: Path) -> Forecast:
    """Predict the time from the stored runs and from a few short ones, which are not stored."""
    backlog = Backlog(plan.jobs, database.finished(folder))
    spent = 0.0
    with closing(Sandbox(pack_study(plan, in_place=True))) as sandbox:
        for index in _pilots(plan, backlog):
            job, start = plan.jobs[index], time.monotonic()
            data = {digest: pack_data(plan.data[digest]) for digest in filter(None, [job.case.problem.data_digest])}
            # Twice, because a first run pays for imports and cold caches.
            batch = Batch(pack({index: job}, plan), [(index, 0)] * 2, data, _PILOT_TIMEOUT, float("inf"))
            try:
                record = sandbox.measure(batch)[-1]
            except Mismatch as error:
                raise Stopped(f"A worker {error}.") from None
            if record.status in ("ok", "timeout"):
                backlog.times.observe(index, record.seconds or _PILOT_TIMEOUT)
            spent += time.monotonic() - start
            if spent > _ALL_PILOTS_SECONDS and record.status != "skipped":
                break
    return Forecast(plan.runs, backlog.waiting + len(backlog.misfits), backlog.seconds_left())


def _pilots(plan: Plan, backlog: Backlog) -> list[int]:
    """For each method and problem with no stored run, its longest short case; the most work first."""
    groups: dict[object, list[int]] = defaultdict(list)
    for index in backlog.left:
        job = plan.jobs[index]
        if not backlog.times.knows(index):
            groups[job.case.task, job.problem, tuple(map(str, job.case.parts.values()))].append(index)
    guess = {index: guess_seconds(plan.jobs[index]) for index in backlog.left}
    ranked = sorted(groups.values(), key=lambda group: -sum(guess[i] * backlog.left[i] for i in group))
    short = ([index for index in group if guess[index] <= _PILOT_SECONDS] for group in ranked)
    return [max(group, key=guess.__getitem__) for group in short if group]
