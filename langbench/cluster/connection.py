"""Where a study runs, and the connection to it."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langbench.cluster.jobs import SYSTEMS, JobQueue
from langbench.errors import InputError, Stopped

if TYPE_CHECKING:
    from distributed import Client

    from langbench.cluster.pool import WorkerPool

MOST_LOCAL_WORKERS = 1024
MOST_JOBS = 10_000
_PLACES = ("workers", "client", "scheduler", "scheduler_file", "cluster")
_CONNECT_SECONDS = 10
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


@dataclass(frozen=True)
class Cluster:
    """Where work runs. At most one place is given; with none, there is a local worker for each core."""

    workers: int | None = None
    client: "Client | None" = None
    scheduler: str | None = None
    scheduler_file: str | os.PathLike[str] | None = None
    wait: float = 30.0
    """How many seconds to wait while there is no scheduler file, or no worker."""
    cluster: str | None = None
    """The batch system to submit jobs to, in any letter case."""
    jobs: int | None = None

    def __post_init__(self) -> None:
        given = [key for key in _PLACES if getattr(self, key) is not None]
        if len(given) > 1:
            raise InputError(f"give only one of {' and '.join(given)}")
        if self.workers is not None and self.workers not in range(MOST_LOCAL_WORKERS + 1):
            raise InputError(f"workers must be a whole number from 0 to {MOST_LOCAL_WORKERS}, not {self.workers!r}")
        if self.client is not None and (not hasattr(self.client, "submit") or self.client.asynchronous):
            raise InputError("client must be a blocking distributed.Client. For a cluster, pass cluster.get_client().")
        if not self.wait >= 0:
            raise InputError(f"wait must be a number of seconds, not {self.wait}")
        if self.cluster is not None and str(self.cluster).lower() not in SYSTEMS:
            way = "" if isinstance(self.cluster, str) else " For a Dask cluster, pass client=cluster.get_client()."
            raise InputError(f"cluster must be one of {', '.join(SYSTEMS)}, not {self.cluster!r}.{way}")
        if self.jobs is not None and self.cluster is None:
            raise InputError("jobs counts the jobs of a batch system: add --cluster slurm, or use --workers instead")
        if self.jobs is not None and self.jobs not in range(1, MOST_JOBS + 1):
            raise InputError(f"jobs must be a whole number from 1 to {MOST_JOBS:,}, not {self.jobs!r}")

    @property
    def local(self) -> bool:
        """Whether the work is done on this machine, by workers that `connect` starts or in this process."""
        return all(getattr(self, key) is None for key in _PLACES if key != "workers")

    def local_workers(self) -> int:
        """How many workers a local cluster has, given enough tasks."""
        from dask.system import CPU_COUNT

        return CPU_COUNT if self.workers is None else int(self.workers)

    def __str__(self) -> str:
        if self.workers == 0:
            return "in the client's process"
        if self.cluster:
            return f"{self.cluster.lower()}, jobs: {self.jobs or 1}"
        return f"local Dask cluster, workers: {self.local_workers()}" if self.local else "Dask scheduler"

    @contextmanager
    def connect(self, tasks: int) -> Iterator["WorkerPool"]:
        """Start or reach the cluster, and on leaving close whatever was started. It need not be for a study.

        Parameters
        ----------
        tasks
            How many independent tasks there are. No more workers than that are started.

        Yields
        ------
        WorkerPool
            The client, and the workers that it is safe to send functions to.

        Raises
        ------
        InputError
            If an address, a scheduler file or Dask's configuration is wrong.
        Stopped
            If the scheduler cannot be reached, or has another minor version of Python.
        """
        from langbench.cluster.pool import WorkerPool

        with ExitStack() as stack:
            queue, client = None, self.client
            if client is None:
                stack.enter_context(_quiet_dask())
                endpoint: Any = self.scheduler
                if self.local:
                    endpoint = stack.enter_context(_local_cluster(min(tasks, self.local_workers())))
                elif self.cluster:
                    queue = JobQueue(self.cluster.lower(), int(self.jobs or 1), tasks)
                    endpoint = queue.cluster
                    stack.callback(_close, endpoint)
                    stack.callback(queue.close)
                elif self.scheduler_file is not None:
                    endpoint = self._address_in(Path(self.scheduler_file))
                client = _client_of(endpoint)
                stack.callback(_close, client)
            elif client.status != "running":
                raise InputError(f"the client is {client.status}")
            yield stack.enter_context(closing(WorkerPool(client, self.wait, self.local or bool(queue), queue)))

    def _address_in(self, file: Path) -> str:
        """Read a scheduler file, waiting for it to be written. Dask's own reader would wait for ever."""
        end = time.monotonic() + self.wait
        while True:
            try:
                return str(json.loads(file.read_bytes())["address"])
            except (OSError, ValueError, KeyError, TypeError) as error:
                unwritten = not file.exists() or (file.is_file() and not file.stat().st_size)
                if not unwritten or time.monotonic() > end:
                    cause = error.strerror if isinstance(error, OSError) else "it holds no address"
                    raise InputError(f"cannot read the scheduler file {file}: {cause}") from None
            time.sleep(0.2)


@contextmanager
def _local_cluster(workers: int) -> Iterator[Any]:
    import dask.config
    from distributed import LocalCluster

    with dask.config.set(_LOCAL_SETTINGS):
        # The workers only supervise the processes that measure, so they can be threads here. That starts in
        # a fraction of the time, and never imports the caller's script again as multiprocessing would.
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            protocol="tls://" if dask.config.get("distributed.comm.require-encryption") else "tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=False,
        )
        try:
            yield cluster
        finally:
            _close(cluster)


def _client_of(endpoint: Any) -> "Client":
    from distributed import Client

    try:
        return Client(endpoint, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise Stopped(f"Cannot reach the scheduler at {endpoint}: {error.__cause__ or error}.") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot connect to the scheduler {endpoint!r}: {error}") from None


def _close(thing: Any) -> None:
    with suppress(OSError):
        thing.close(timeout=5)


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Silence Dask's log, which would repeat with tracebacks the faults that the runner reports once."""
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado", "asyncio")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
