"""The arguments that several of the Python forms take."""

import math
import os
from numbers import Integral, Real

from langbench.errors import InputError


def positive(name: str, value: object, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        raise InputError(f"{name} must be a positive number{f' up to {most:g}' * (most < math.inf)}, not {value!r}")
    return float(value)


def thread_count(threads: object) -> int:
    """The most chains that run at once. None is one for each core that the process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if isinstance(threads, bool) or not isinstance(threads, Integral) or int(threads) < 1:
        raise InputError(f"the number of threads must be a whole number from 1 up, not {threads!r}")
    return int(threads)


def whole_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"the seed must be a whole number from 0 up, not {seed!r}")
    return int(seed)
