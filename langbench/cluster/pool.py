"""The workers of a Dask cluster that may be given work, kept current as they join, pause and leave."""

import asyncio
import concurrent.futures
import sys
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from distributed import Client

from langbench.errors import Stopped
from langbench.wording import note

if TYPE_CHECKING:
    from langbench.cluster.jobs import JobQueue

_PYTHON = "{}.{}".format(*sys.version_info)
_POLL_SECONDS = 0.5
_SILENCE_SECONDS = 120
"""How long a scheduler that is still connected may leave a question unanswered."""
_ANSWER_SECONDS = 30
"""How long a worker may take to answer before it is no longer waited for."""
_PAUSE_SECONDS = 3
"""A worker that is starting or retiring also takes no tasks, but for less time than this."""
_QUESTIONS_AT_ONCE = 16


@dataclass(frozen=True)
class Changes:
    """What happened to the usable workers since the last update."""

    left: Mapping[str, bool] = field(default_factory=dict)
    """By address, whether the worker retired in an orderly way."""
    paused: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By address, the keys of the tasks that the worker is still executing. It starts no others."""


@dataclass(frozen=True)
class _Listing:
    threads: Mapping[str, int]
    running: Collection[str]
    changes: Changes


class WorkerPool:
    """Follows a cluster's workers without ever blocking on one. Call `wait`, `update` and `check` in a loop.

    Dask sends functions as bytecode, which crashes another minor version of Python. So each worker is asked for its
    version, in a message that holds no code, before it is listed in `usable`.

    Parameters
    ----------
    client
        The connection to the scheduler.
    wait_seconds
        How many seconds the cluster may have no usable worker.
    fixed
        True if the cluster is known not to scale itself.
    queue
        The batch jobs that supply the workers. Their time in the queue is not limited by `wait_seconds`.

    Raises
    ------
    Stopped
        If the scheduler does not answer, or has another minor version of Python.
    """

    def __init__(
        self, client: Client, wait_seconds: float, fixed: bool = False, queue: "JobQueue | None" = None
    ) -> None:
        self.client, self.fixed = client, fixed
        self.usable: dict[str, int] = {}
        """By address, the threads of each worker that has the client's Python and is taking tasks."""
        self.has_results = False
        """Set by the caller once any worker has returned a result."""
        self._wait_seconds, self._queue = wait_seconds, queue
        self._scheduler: Any = client.scheduler
        self._activity = threading.Event()
        self._questions = asyncio.Semaphore(_QUESTIONS_AT_ONCE)
        self._asked: dict[str, tuple[float, concurrent.futures.Future[str]]] = {}
        self._accepted: set[str] = set()
        self._refused: set[str] = set()
        self._paused_since: dict[str, float] = {}
        self._reported: set[str] = set()
        self._empty_since: float | None = None
        self._said_waiting = False
        self._check_scheduler()
        self._latest = self._previous = _Listing({}, (), Changes())
        self._listing, self._listed = self.start(self._list(0)), time.monotonic()

    @property
    def connected(self) -> bool:
        """Whether the scheduler is still connected and answering."""
        listing = self._listing
        if listing.done():
            return self.client.status == "running" and not (listing.cancelled() or listing.exception())
        return self.client.status == "running" and time.monotonic() - self._listed < _SILENCE_SECONDS

    def threads(self, address: str) -> int:
        """How many threads a worker has, or had until the latest update."""
        return self._latest.threads.get(address) or self._previous.threads.get(address, 1)

    def start(
        self, coroutine: Coroutine[Any, Any, Any], then: Callable[[], object] = bool
    ) -> concurrent.futures.Future[Any]:
        """Run a coroutine on the client's event loop. When it ends, `then` is called and `wait` returns.

        Dask's blocking calls are avoided because they can wait for ever once a peer has died.
        """
        loop: Any = self.client.loop
        future = asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)
        future.add_done_callback(lambda _: then())
        future.add_done_callback(lambda _: self._activity.set())
        return future

    def wait(self) -> None:
        """Return when anything that was started has ended, or after half a second."""
        self._activity.wait(_POLL_SECONDS)
        self._activity.clear()

    def update(self) -> Changes | None:
        """Bring `usable` up to date. Returns None if no answer has arrived since the last call."""
        if not self.connected:
            return None
        answered = [address for address, (_, answer) in self._asked.items() if answer.done()]
        for address in answered:
            python = self._asked.pop(address)[1].result()
            if python == _PYTHON:
                self._accepted.add(address)
            else:
                self.refuse(address, f"has Python {python}, and the client has {_PYTHON}")
        fresh = self._listing.done()
        if fresh:
            self._take(self._listing.result())
            self._listing, self._listed = self.start(self._list(_POLL_SECONDS)), time.monotonic()
        elif not answered:
            return None
        latest = self._latest
        self.usable = {a: n for a, n in latest.threads.items() if a in self._accepted and a in latest.running}
        if self.usable:
            self._empty_since, self._said_waiting = None, False
        elif self._empty_since is None:
            self._empty_since = time.monotonic()
        return latest.changes if fresh else Changes()

    def refuse(self, address: str, cause: str) -> None:
        """Leave a worker out from now on. `cause` continues the sentence "the worker ..."."""
        self._refused.add(address)
        self._accepted.discard(address)
        self.usable.pop(address, None)
        note(f"warning: the worker {address} {cause}. It is left out.")

    def check(self) -> None:
        """Say what is being waited for, and raise Stopped if there is no reason to wait longer."""
        if not self.connected:
            raise Stopped("The scheduler was lost.")
        if self._queue:
            self._queue.check()
        now = time.monotonic()
        if self.usable or any(now - asked < _ANSWER_SECONDS for asked, _ in self._asked.values()):
            return
        if self._refused and not (self.has_results or self._accepted):
            raise Stopped(
                "No worker can run this study. Give them the client's Python, langbench and plugins, and restart "
                "any Python process that was running when those changed."
            )
        if self._empty_since is None:
            return
        if self._queue and not self._paused_since:
            self._empty_since = now
            return
        if not (self._said_waiting or self._paused_since):
            note(f"The cluster has no workers. Waiting up to {self._wait_seconds:g} s for one.")
            self._said_waiting = True
        if now - self._empty_since > self._wait_seconds:
            if self._paused_since:
                raise Stopped(
                    f"Dask has kept every worker paused for {self._wait_seconds:g} s (see --wait). "
                    "Restart the workers, or raise their --memory-limit."
                )
            raise Stopped(f"The cluster has had no workers for {self._wait_seconds:g} s (see --wait).")

    def run_on_workers(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call a function on each accepted worker, paused or not, ignoring errors and waiting five seconds at most."""

        async def call() -> None:
            await self.client.run(function, *arguments, workers=addresses, on_error="ignore")

        if (addresses := list(self._accepted)) and self.client.status == "running":
            with suppress(Exception):
                self.start(call()).result(5)

    def close(self) -> None:
        """Stop asking the cluster questions. The client stays open."""
        for future in (self._listing, *(answer for _, answer in self._asked.values())):
            future.cancel()

    def _check_scheduler(self) -> None:
        async def ask() -> str:
            return _minor_version(await self._scheduler.versions())

        try:
            python = self.start(ask()).result(_SILENCE_SECONDS)
        except OSError:
            raise Stopped("The scheduler was lost.") from None
        if python != _PYTHON:
            raise Stopped(
                f"The scheduler {self._scheduler.address} has Python {python}, and the client has {_PYTHON}. "
                "Dask needs one minor version throughout, so start the scheduler with the client's."
            )

    def _take(self, listing: _Listing) -> None:
        self._previous, self._latest, now = self._latest, listing, time.monotonic()
        self._accepted -= listing.changes.left.keys()
        for address in self._asked.keys() - listing.threads.keys():
            self._asked.pop(address)[1].cancel()
        for address in listing.threads.keys() - self._accepted - self._refused - self._asked.keys():
            self._asked[address] = now, self.start(self._python_of(address))
        self._paused_since = {address: self._paused_since.get(address, now) for address in listing.changes.paused}
        for address, since in self._paused_since.items():
            if now - since > _PAUSE_SECONDS and address not in self._reported:
                self._reported.add(address)
                note(f"warning: Dask has paused the worker {address} for lack of memory. It gets no work meanwhile.")

    async def _list(self, delay: float) -> _Listing:
        await asyncio.sleep(delay)
        accepted = self._accepted.copy()
        running = await self._scheduler.ncores_running()
        threads = await self._scheduler.ncores()
        left = {address: await self._retired(address) for address in accepted - threads.keys()}
        paused = await self._executing(accepted & (threads.keys() - running.keys()))
        return _Listing(threads, running, Changes(left, paused))

    async def _retired(self, address: str) -> bool:
        return any(event.get("expected") for _, event in await self._scheduler.events(topic=address))

    async def _executing(self, addresses: Collection[str]) -> dict[str, Collection[str]]:
        stacks = {}
        if addresses:
            with suppress(TimeoutError):
                stacks = await asyncio.wait_for(self._ask(addresses, "call_stack"), _PAUSE_SECONDS)
        return {address: set(stacks.get(address, ())) for address in addresses}

    async def _python_of(self, address: str) -> str:
        """Ask for a worker's version until it answers. The question is cancelled if the worker leaves."""
        while True:
            with suppress(OSError):
                async with self._questions:
                    if answers := await self._ask([address], "versions"):
                        return _minor_version(answers[address])
            await asyncio.sleep(1)

    async def _ask(self, addresses: Collection[str], question: str) -> dict[str, Any]:
        return await self._scheduler.broadcast(msg={"op": question}, workers=list(addresses), on_error="ignore")


def _minor_version(versions: Mapping[str, Any]) -> str:
    return ".".join(versions["host"]["python"].split(".")[:2])
