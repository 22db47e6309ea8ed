"""Holding a run to one thread, so that its seconds are one core's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",  # Apple's Accelerate, which threadpoolctl cannot limit.
    "NPROC": "1",  # JAX sizes its thread pools by this, and ignores all of the above.
}
"""Each library reads its variable once, when it is first used."""


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit the libraries that are loaded and can be limited, and those that are first used inside."""
    from threadpoolctl import threadpool_limits

    before = {name: os.environ[name] for name in ONE_THREAD if name in os.environ}
    os.environ.update(ONE_THREAD)
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name in ONE_THREAD:
            os.environ.pop(name, None)
        os.environ.update(before)
