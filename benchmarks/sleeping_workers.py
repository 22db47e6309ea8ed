"""Many real Dask workers in one process, whose runs are sleeps. Its arguments are an address, a count and a folder.

A real run has a process of its own, and no small machine holds a thousand of those. The client and the scheduler
see what they would see of a real cluster: every connection, heartbeat, task and row.
"""

import asyncio
import gc
import json
import pickle
import sys
import time
from pathlib import Path

import dask.config
import numpy as np
from distributed import Worker

from langbench.worker import tasks

QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.tick.limit": "2h",
    "distributed.admin.tick.cycle": "1h",
}
"""These spare the workers' own CPU time, which is not what is measured."""
SECONDS = 0.5
ROW = json.dumps({"estimate": np.random.default_rng(0).random(40).tolist()})
"""As long as a cost study's row at p = 10."""


def sleep_through(token: str, study: bytes, batch: bytes) -> tuple[list[tuple[str, float, str]], None]:
    fields = pickle.loads(batch)[1]
    count = min(len(fields["runs"]), int(fields["seconds"] / SECONDS) + 1)
    time.sleep(count * SECONDS)
    return [("ok", SECONDS, f"{ROW} "[:-1]) for _ in range(count)], None  # Pickle would send one shared row once.


async def serve(address: str, count: int, folder: Path) -> None:
    tasks.serve = sleep_through
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "nthreads": 1, "memory_limit": 0}
    workers = [await Worker(address, local_directory=str(folder / str(n)), **options) for n in range(count)]
    await workers[0].finished()


if __name__ == "__main__":
    # A thousand threads that wait for the interpreter would each wake every 5 ms, and take both cores.
    sys.setswitchinterval(1.0)
    gc.disable()
    with dask.config.set(QUIET):
        asyncio.run(serve(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])))
