"""Feeding a Dask cluster: a few batches in flight for each worker, and whatever a lost worker held sent again."""

import asyncio
import concurrent.futures
import itertools
import pickle
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from distributed import Client, Future, KilledWorker

from langbench.errors import Stopped
from langbench.execution.backlog import BATCH_SECONDS, Backlog
from langbench.execution.rows import Record, Records, RunId, unmeasured
from langbench.execution.shipping import pack
from langbench.studies.plan import Plan
from langbench.wording import note

_CENSUS_SECONDS = 0.5
_SILENCE_SECONDS = 120
"""How long a scheduler that is still connected may leave a question unanswered."""
_MOST_LOSSES = 4


@dataclass
class _Task:
    runs: list[RunId]
    seconds: float
    future: Future
    reply: concurrent.futures.Future[Any]


@dataclass
class _Worker:
    threads: int
    tasks: list[_Task] = field(default_factory=list)
    proven: bool = False
    """It has returned a result, so its installation is the client's."""


class Dispatcher:
    """Each task is pinned to a worker: Dask would pile them on whichever first holds the shipped data."""

    def __init__(self, client: Client, plan: Plan, study: bytes, backlog: Backlog, wait: float) -> None:
        self._client, self._plan, self._study = client, plan, study
        self._backlog, self._wait = backlog, wait
        self._token, self._numbers = uuid.uuid4().hex, itertools.count()
        self._workers: dict[str, _Worker] = {}
        self._refused: set[str] = set()
        self._shipped: dict[str | None, Future] = {}
        self._losses: Counter[RunId] = Counter()
        self._results: Records = []
        self._proven = False
        self._serve, self._release = _entry_points()

    @property
    def slots(self) -> int:
        return sum(worker.threads for worker in self._workers.values())

    def results(self) -> Iterator[Records]:
        """Runs as they finish, and at least twice a second whatever has. Raises Stopped."""
        census, asked, staffed = self._start(self._census(0)), time.monotonic(), time.monotonic()
        waiting = False
        while self._backlog.waiting or self._tasks():
            replies = [census, *(task.reply for task in self._tasks())]
            concurrent.futures.wait(replies, _CENSUS_SECONDS, concurrent.futures.FIRST_COMPLETED)
            now = time.monotonic()
            self._collect()
            lost = self._client.status != "running" or (census.done() and (census.cancelled() or census.exception()))
            if not lost and census.done():
                self._update_workers(census.result())
                census, asked = self._start(self._census(_CENSUS_SECONDS)), now
                if self._workers:
                    staffed, waiting = now, False
                elif not waiting and (self._proven or not self._refused):
                    note(f"The cluster has no workers. Waiting up to {self._wait:g} s for one.")
                    waiting = True
            results, self._results = self._results, []
            self._backlog.done(results)
            if not lost:
                self._feed()
            yield results
            if not (self._backlog.waiting or self._tasks()):
                break
            if lost or (now - asked > _SILENCE_SECONDS and not census.done()):
                raise Stopped("The scheduler was lost.")
            if not self._workers and self._refused and not self._proven:
                raise Stopped(
                    "No worker can run this study. Give them the client's langbench and plugins, and restart "
                    "any Python process that was running when those changed."
                )
            if waiting and now - staffed > self._wait:
                raise Stopped(f"The cluster has had no workers for {self._wait:g} s (see --wait).")

    def close(self) -> None:
        """Leave nothing behind on a cluster that outlives the study."""
        for task in self._tasks():
            self._drop(task)
        for future in self._shipped.values():
            future.release()
        if self._client.status == "running":
            with suppress(Exception):  # an idle process ends by itself
                self._start(self._release_workers()).result(5)

    def _tasks(self) -> list[_Task]:
        return [task for worker in self._workers.values() for task in worker.tasks]

    def _start(self, coroutine: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
        """On the client's event loop. Dask's blocking calls can wait for ever once a peer has died."""
        loop: Any = self._client.loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)

    async def _census(self, delay: float) -> dict[str, int]:
        await asyncio.sleep(delay)
        return await self._client.nthreads()

    async def _release_workers(self) -> None:
        await self._client.run(self._release, self._token, on_error="ignore")

    def _update_workers(self, threads: dict[str, int]) -> None:
        for address in self._workers.keys() - threads.keys():
            self._lose(address)
        for address in threads.keys() - self._workers.keys() - self._refused:
            self._workers[address] = _Worker(threads[address])

    def _lose(self, address: str) -> None:
        worker = self._workers.pop(address)
        for position, task in enumerate(worker.tasks):
            self._drop(task)
            if position < worker.threads:
                self._losses.update(task.runs)
            losses = max(self._losses[run] for run in task.runs)
            if losses >= _MOST_LOSSES and len(task.runs) == 1:
                message = f"{losses} workers in turn were lost during this run, the last {address}"
                self._results.append((task.runs[0], unmeasured("failed", message)))
            else:
                self._backlog.put_back(task.runs, alone=losses > 1)

    def _refuse(self, address: str, cause: str) -> None:
        self._refused.add(address)
        note(f"warning: the worker {address} {cause}. It is left out.")
        for task in self._workers.pop(address).tasks:
            self._drop(task)
            self._backlog.put_back(task.runs)

    def _drop(self, task: _Task) -> None:
        task.reply.cancel()
        task.future.release()

    def _collect(self) -> None:
        for address, worker in list(self._workers.items()):
            for task in [task for task in worker.tasks if task.reply.done()]:
                error = concurrent.futures.CancelledError() if task.reply.cancelled() else task.reply.exception()
                if isinstance(error, KilledWorker | concurrent.futures.CancelledError):
                    self._lose(address)
                    self._shipped = {key: f for key, f in self._shipped.items() if f.status in ("finished", "pending")}
                    break
                reply = f"cannot run a task: {error!r}" if error else task.reply.result()
                if isinstance(reply, str):
                    self._refuse(address, reply)
                    break
                worker.tasks.remove(task)
                worker.proven = self._proven = True
                task.future.release()
                self._results += [(run, Record(*record)) for run, record in zip(task.runs, reply, strict=False)]
                self._backlog.put_back(task.runs[len(reply) :])

    def _feed(self) -> None:
        """A batch for each idle thread; then one more behind each that should end soon, to hide the round trip."""
        slots = self.slots
        for depth in (1, 2):
            for address, worker in self._workers.items():
                while self._backlog.waiting and len(worker.tasks) < depth * worker.threads:
                    if depth > 1 and not (worker.proven and all(self._ends_soon(task) for task in worker.tasks)):
                        break
                    worker.tasks.append(self._submit(address, self._backlog.take(slots)))

    def _ends_soon(self, task: _Task) -> bool:
        return task.seconds <= 2 * BATCH_SECONDS and task.runs[0] not in self._losses

    def _submit(self, address: str, runs: list[RunId]) -> _Task:
        jobs = {run.job: self._plan.jobs[run.job] for run in runs}
        digests = list({digest for job in jobs.values() if (digest := job.case.problem.data_digest)})
        batch = {
            "jobs": pack(jobs, self._plan),
            "runs": [(*run,) for run in runs],
            "timeout": self._plan.timeout,
            "seconds": 2 * BATCH_SECONDS,
        }
        number = next(self._numbers)
        future = self._client.submit(
            self._serve,
            self._token,
            self._ship(None),
            pickle.dumps((digests, batch)),  # as bytes, or Dask would search it for keys
            *map(self._ship, digests),
            key=f"langbench-{self._token}-{number}",
            workers=[address],
            priority=-number,
        )
        seconds = sum(self._backlog.pace.seconds(run.job) for run in runs)
        return _Task(runs, seconds, future, self._start(_result(future)))

    def _ship(self, digest: str | None) -> Future:
        """A data set, or with None the study, sent once. As a task, not scattered, it outlives any worker.

        It prefers no worker: Dask never reschedules such a task if that worker was the last to die.
        """
        if digest not in self._shipped:
            content = self._plan.data[digest].tobytes() if digest else self._study
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                key = f"langbench-input-{self._token}-{next(self._numbers)}"
                self._shipped[digest] = self._client.submit(bytes, content, key=key)
        return self._shipped[digest]


async def _result(future: Future) -> Any:
    return await future


def _entry_points() -> tuple[Callable[..., Any], Callable[[str], None]]:
    """Local functions travel by value, so the scheduler needs no langbench, and a worker without it can say so."""

    def serve(*arguments: Any) -> Any:
        try:
            from langbench.execution import worker
        except Exception as error:
            return f"cannot import langbench: {error}"
        return worker.serve(*arguments)

    def release(token: str) -> None:
        from langbench.execution import worker

        worker.release(token)

    return serve, release
