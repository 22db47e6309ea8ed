"""A run's seconds without its waits for a core. On a busy laptop those would decide a race of short runs."""

import math
import time
from collections.abc import Mapping
from typing import Any

_OTHER_THREADS = 0.25
"""A run worked on other threads if they had this share of its CPU time. Idle helpers have far less."""


def other_threads_seconds() -> float:
    """The CPU time of this process, but for the calling thread's."""
    return time.process_time() - time.thread_time()


def unqueued_seconds(row: Mapping[str, Any], other_threads: float) -> float:
    """The wall time less the waits, so that a method which sleeps or calls another program still pays for that.

    Only the calling thread's waits are known. Where a library works on a thread of its own, its CPU time stands in.
    """
    wall, cpu, queued = row["seconds"], row["cpu_seconds"], row["queued_seconds"]
    if math.isnan(queued):
        return wall
    # The waits include those that fell while the clock was stopped, so they can come to more than the run lost.
    return min(wall, cpu if other_threads > _OTHER_THREADS * cpu else max(wall - queued, cpu))
