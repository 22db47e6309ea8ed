"""The Dask worker's side of a study: a sandbox for each of its threads."""

import pickle
import threading
from typing import Any

from distributed import get_worker

from langbench.worker.sandbox import Batch, Sandbox
from langbench.worker.stopping import Mismatch

_sandboxes: dict[tuple[str, int], Sandbox] = {}
_busy: set[tuple[str, int]] = set()
_lock = threading.Lock()


def serve(token: str, study: bytes, batch: bytes, *data: bytes) -> tuple[list[Any], str | None] | str:
    """Return the records of the batch's first runs with any warning, or else why this worker cannot take part."""
    worker, key = get_worker(), (token, threading.get_ident())
    task = worker.state.tasks.get(worker.get_current_task())

    def wanted() -> bool:
        """Say whether the batch is still needed. Dask itself never interrupts a task whose client has gone."""
        return key in _busy and task is not None and task.state != "cancelled"

    with _lock:
        for old in [old for old, sandbox in _sandboxes.items() if old not in _busy and not sandbox.running]:
            del _sandboxes[old]
        sandbox = _sandboxes.setdefault(key, Sandbox(study, worker.state.nthreads, worker.local_directory))
        _busy.add(key)
    digests, fields = pickle.loads(batch)
    try:
        records = sandbox.measure(Batch(data=dict(zip(digests, data, strict=True)), **fields), wanted)
        return [(*record,) for record in records], sandbox.warning
    except Mismatch as error:
        return str(error)
    finally:
        _busy.discard(key)


def release(token: str) -> None:
    """End the processes of a study."""
    with _lock:
        ended = {key: _sandboxes.pop(key) for key in list(_sandboxes) if key[0] == token}
        _busy.difference_update(ended)
    for sandbox in ended.values():
        sandbox.close()
