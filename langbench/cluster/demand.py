"""Showing the scheduler how much work is left, so that an adaptive cluster grows to meet it."""

import itertools
import uuid

from distributed import Client, Future

MOST_PLACEHOLDERS = 1000
"""Enough to ask for 100 threads at first, and for more as batches lengthen, in a few megabytes of the scheduler."""


class Demand:
    """Keeps a placeholder task on the scheduler for each batch that has not been sent.

    An adaptive cluster sizes itself by the tasks that wait, but real batches are made only as workers need them.
    A placeholder needs a resource that no worker has, so it waits and never runs. Its key has the prefix of the real
    tasks, from which the scheduler learns how long one takes.
    """

    def __init__(self, client: Client, prefix: str) -> None:
        self._client = client
        self._keys = map(f"{prefix}-{uuid.uuid4().hex}-{{}}".format, itertools.count())
        self._placeholders: list[Future] = []

    def show(self, batches: int) -> None:
        """Set the number of batches that the scheduler sees waiting, up to `MOST_PLACEHOLDERS`."""
        wanted = min(batches, MOST_PLACEHOLDERS)
        # A scheduler with a no-workers-timeout fails them after a while.
        kept = self._placeholders = [future for future in self._placeholders if future.status == "pending"]
        while len(kept) > wanted:
            kept.pop().release()
        if keys := list(itertools.islice(self._keys, wanted - len(kept))):
            kept += self._client.map(bool, range(len(keys)), key=keys, resources={"langbench-backlog": 1})
