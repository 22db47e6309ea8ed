"""Feeding a Dask cluster: a batch or two in flight for each thread, and the runs of a lost worker resubmitted."""

import concurrent.futures
import itertools
import pickle
import time
import uuid
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from distributed import Future, KilledWorker

from langbench.cluster.backlog import BATCH_SECONDS, Backlog
from langbench.cluster.demand import MOST_PLACEHOLDERS, Demand
from langbench.cluster.pool import Changes, WorkerPool
from langbench.store.rows import Record, Records, RunId, unmeasured
from langbench.studies.plan import Plan
from langbench.wording import note
from langbench.worker.shipping import pack, pack_data

_PREFIX = "langbench"
_DEMAND_SECONDS = 1.0
_MOST_DEATHS = 4
_MOST_LOSSES = 16
"""This limit is higher because it counts retired workers too, which fail a run only if it outlasts them all."""
_RETRY_SECONDS = 4.0


@dataclass(eq=False)
class _Task:
    address: str
    runs: list[RunId]
    seconds: float
    future: Future
    reply: concurrent.futures.Future[Any] = field(init=False)


class Dispatcher:
    """Sends batches to a cluster. Each is pinned to a worker, or Dask would pile them on the first with the data."""

    def __init__(self, pool: WorkerPool, plan: Plan, study: bytes, backlog: Backlog) -> None:
        self._pool, self._client = pool, pool.client
        self._plan, self._study, self._backlog = plan, study, backlog
        self.timeout = plan.timeout
        """For each run of the batches that are sent from now on."""
        self._token, self._numbers = uuid.uuid4().hex, itertools.count()
        self._tasks: dict[str, list[_Task]] = defaultdict(list)
        self._replied: deque[_Task] = deque()
        self._has_replied: set[str] = set()
        self._shipped: dict[str | None, Future] = {}
        self._losses: Counter[RunId] = Counter()
        self._deaths: Counter[RunId] = Counter()
        self._delayed: list[tuple[float, list[RunId]]] = []
        self._demand, self._demand_due = Demand(pool.client, _PREFIX), 0.0
        self._results: Records = []
        self._warned = False
        self._serve, self._release = _entry_points()

    @property
    def slots(self) -> int:
        """How many runs the cluster can do at once."""
        return sum(self._pool.usable.values())

    def assign(self, plan: Plan, backlog: Backlog) -> None:
        """Take on more runs of the same parts and data, once the last are done. The workers keep their processes."""
        self._plan, self._backlog, self.timeout = plan, backlog, plan.timeout
        self._losses.clear()
        self._deaths.clear()
        self._feed(self._pool.usable)

    def results(self) -> Iterator[Records]:
        """Yield the runs that have finished, as they do and at least twice a second. Raises Stopped."""
        while self._backlog.unfinished:
            self._pool.wait()
            freed = self._collect()
            if changes := self._pool.update():
                self._reclaim_runs(changes)
            results, self._results = self._results, []
            self._backlog.done(results)
            if self._pool.connected:
                self._feed(self._pool.usable if changes else freed)
                self._show_demand()
            yield results
            if self._backlog.unfinished:
                self._pool.check()

    def close(self) -> None:
        """Leave nothing behind on a cluster that outlives the study."""
        self._demand.show(0)
        for address in list(self._tasks):
            self._withdraw(address)
        for future in self._shipped.values():
            future.release()
        self._pool.run_on_workers(self._release, self._token)  # A process that this misses ends when it is idle.

    def _collect(self) -> set[str]:
        """Take in the replies that have arrived, and return the workers that sent them."""
        freed = set()
        while self._replied:
            task = self._replied.popleft()
            address = task.address
            if task not in self._tasks.get(address, ()):
                continue
            error = concurrent.futures.CancelledError() if task.reply.cancelled() else task.reply.exception()
            if isinstance(error, KilledWorker | concurrent.futures.CancelledError):
                self._handle_lost_worker(address, retired=False)
                self._shipped = {key: f for key, f in self._shipped.items() if f.status in ("finished", "pending")}
                continue
            reply = f"cannot run a task: {error!r}" if error else task.reply.result()
            if isinstance(reply, str):
                self._pool.refuse(address, reply)
                self._resubmit(self._withdraw(address))
                continue
            records, warning = reply
            self._tasks[address].remove(task)
            task.future.release()
            self._results += [(run, Record(*record)) for run, record in zip(task.runs, records, strict=False)]
            self._backlog.put_back(task.runs[len(records) :])
            self._pool.has_results = True
            self._has_replied.add(address)
            freed.add(address)
            if warning and not self._warned:
                note(f"warning: {warning}")
                self._warned = True
        return freed

    def _reclaim_runs(self, changes: Changes) -> None:
        """Return to the backlog the runs that their workers will not do, and the retries that are due."""
        for address, retired in changes.left.items():
            self._handle_lost_worker(address, retired)
        for address, executing in changes.paused.items():
            self._resubmit(self._withdraw(address, but=executing))
        self._delayed.sort(reverse=True)
        while self._delayed and self._delayed[-1][0] <= time.monotonic():
            self._backlog.put_back(self._delayed.pop()[1], alone=True)

    def _withdraw(self, address: str, but: Collection[str] = ()) -> list[_Task]:
        """Cancel a worker's tasks, except those with the given keys, and return them in the order they were sent."""
        withdrawn = []
        for task in self._tasks.pop(address, ()):
            if task.future.key in but:
                self._tasks[address].append(task)
            else:
                task.reply.cancel()
                task.future.release()
                withdrawn.append(task)
        return withdrawn

    def _resubmit(self, tasks: Iterable[_Task]) -> None:
        for task in tasks:
            self._backlog.put_back(task.runs)

    def _handle_lost_worker(self, address: str, retired: bool) -> None:
        self._has_replied.discard(address)
        tasks, threads = self._withdraw(address), self._pool.threads(address)
        self._resubmit(tasks[threads:])
        for task in tasks[:threads]:
            self._losses.update(task.runs)
            if not retired:
                self._deaths.update(task.runs)
            losses, deaths = (max(counts[run] for run in task.runs) for counts in (self._losses, self._deaths))
            if len(task.runs) == 1 and (deaths >= _MOST_DEATHS or losses >= _MOST_LOSSES):
                message = (
                    f"{losses} workers in turn were lost during this run, the last {address}. "
                    "It may need more memory or a longer wall time than they have."
                )
                self._results.append((task.runs[0], unmeasured("failed", message)))
            elif deaths > 1:
                # Jobs that started together reach their wall time together. An immediate retry would follow them
                # from one dying worker to the next, and look like the cause.
                self._delayed.append((time.monotonic() + _RETRY_SECONDS * (deaths - 1), task.runs))
            else:
                self._backlog.put_back(task.runs, alone=losses > _MOST_DEATHS)

    def _feed(self, addresses: Collection[str]) -> None:
        """Send a batch to each idle thread; then one more behind each that should end soon, to hide the round trip."""
        usable, slots = self._pool.usable, self.slots
        for depth in (1, 2):
            for address in addresses:
                while self._backlog.waiting and len(self._tasks[address]) < depth * usable.get(address, 0):
                    if depth > 1 and not (
                        address in self._has_replied and all(map(self._ends_soon, self._tasks[address]))
                    ):
                        break
                    self._submit(address, self._backlog.take(slots))

    def _ends_soon(self, task: _Task) -> bool:
        return task.seconds <= 2 * BATCH_SECONDS and task.runs[0] not in self._losses

    def _show_demand(self) -> None:
        if not self._pool.fixed and time.monotonic() >= self._demand_due:
            self._demand.show(self._backlog.batches(self.slots, MOST_PLACEHOLDERS) + len(self._delayed))
            self._demand_due = time.monotonic() + _DEMAND_SECONDS

    def _submit(self, address: str, runs: list[RunId]) -> None:
        jobs = {run.job: self._plan.jobs[run.job] for run in runs}
        digests = list({digest for job in jobs.values() if (digest := job.case.problem.data_digest)})
        seconds = sum(self._backlog.times.seconds(run.job) for run in runs)
        batch = {
            "jobs": pack(jobs, self._plan),
            "runs": [(*run,) for run in runs],
            "timeout": self.timeout,
            "seconds": 2 * max(seconds, BATCH_SECONDS),
        }
        number = next(self._numbers)
        future = self._client.submit(
            self._serve,
            self._token,
            self._ship(None),
            pickle.dumps((digests, batch)),  # As bytes, because Dask would search anything else for keys.
            *map(self._ship, digests),
            key=f"{_PREFIX}-{self._token}-{number}",
            workers=[address],
            priority=-number,
        )
        task = _Task(address, runs, seconds, future)
        task.reply = self._pool.start(_result(future), then=lambda: self._replied.append(task))
        self._tasks[address].append(task)

    def _ship(self, digest: str | None) -> Future:
        """Send a data set once, or with None the study. It is a task, not scattered, so it outlives any worker.

        It is not pinned: Dask never reschedules a task whose preferred worker was the last to die.
        """
        if digest not in self._shipped:
            content = pack_data(self._plan.data[digest]) if digest else self._study
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                key = f"{_PREFIX}-input-{self._token}-{next(self._numbers)}"
                self._shipped[digest] = self._client.submit(bytes, content, key=key)
        return self._shipped[digest]


async def _result(future: Future) -> Any:
    return await future


def _entry_points() -> tuple[Callable[..., Any], Callable[[str], None]]:
    """Make the workers' functions. Local ones are pickled by value, so the scheduler needs no langbench."""

    def serve(*arguments: Any) -> Any:
        try:
            from langbench.worker import tasks
        except Exception as error:
            return f"cannot import langbench: {error}"
        return tasks.serve(*arguments)

    def release(token: str) -> None:
        from langbench.worker import tasks

        tasks.release(token)

    return serve, release
