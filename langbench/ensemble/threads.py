"""Runs independent chains on threads. What they compute does not depend on how many threads there are."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from contextvars import copy_context
from functools import partial
from typing import TypeVar

import numpy as np

from langbench.kernels import clock, concurrency
from langbench.parts.base import Part, nested
from langbench.parts.blinding import blinded
from langbench.target.meter import Meter
from langbench.target.posterior import Posterior

T = TypeVar("T")
_MOST_NUMBERS = 2**27
"""In all the further copies of the prepared data: a gigabyte."""
_POLL_SECONDS = 0.05
_CACHE_LINE = 16
"""In numbers. Two threads that count their gradients within one line of the cache would wait for each other."""


class _Cancelled(BaseException):
    """Ends a task whose result is no longer wanted. No method's `except Exception` may catch it."""


def takes_threads(posterior: Posterior, parts: Iterable[Part]) -> bool:
    """Whether every part's own class says so. A subclass may have added state that its base knows nothing of."""
    every = [inner for part in (posterior.model, *parts) for inner in nested(part)]
    return posterior.program.compiled and all(vars(type(part)).get("thread_safe") for part in every)


class Threads:
    """Up to `most` threads for chains of these `parts`, each with its own copy of the posterior's scratch space."""

    def __init__(self, posterior: Posterior, most: int = 1, parts: Iterable[Part] = ()) -> None:
        self.posterior, self._copies, self._first_failed = posterior, [posterior], math.inf
        most = min(most, 1 + _MOST_NUMBERS // max(posterior.prepared_size, 1)) if takes_threads(posterior, parts) else 1
        while len(self._copies) < most and (twin := posterior.for_thread()):
            self._copies.append(twin)

    def __len__(self) -> int:
        return len(self._copies)

    def posteriors(self, count: int) -> list[Posterior]:
        """One for each of so many tasks, with a meter of its own. They may be used again, in the same order."""
        meters = [Meter(self.posterior.n, watch=partial(self._watch, k)) for k in range(count)]
        for meter in meters:
            meter.counts = np.zeros(2 * _CACHE_LINE + 2)[_CACHE_LINE:-_CACHE_LINE]
        return [self._copies[k % len(self)].with_meter(meter) for k, meter in enumerate(meters)]

    def run(
        self,
        tasks: Sequence[Callable[[], T]],
        posteriors: Sequence[Posterior],
        done: Callable[[int, T], None] = lambda *_: None,
    ) -> list[T]:
        """Run each task, which may evaluate only its own of the `posteriors`, and count the work on the whole's meter.

        The tasks get equal parts of the budget that is left. `done` is given each result in turn, on this thread. If
        some tasks fail, the first of them raises its error.
        """
        meters, results = [posterior.meter for posterior in posteriors], []
        calls = [partial(self._call, k, *pair) for k, pair in enumerate(zip(tasks, meters, strict=True))]
        self._first_failed = math.inf
        with self.posterior.meter.shared_among(meters), ExitStack() as stack:
            if len(self) > 1:
                calls = self._submitted(calls, stack)
            for k, call in enumerate(calls):
                results.append(call())
                done(k, results[-1])
        return results

    def _call(self, k: int, task: Callable[[], T], meter: Meter) -> T:
        try:
            meter.require(0)
            with np.errstate(all="ignore"), blinded("a chain"), meter.running():
                return task()
        except Exception:
            self._first_failed = min(self._first_failed, k)
            raise

    def _watch(self, k: int) -> None:
        if k > self._first_failed:
            raise _Cancelled
        if len(self) == 1 and self.posterior.meter.watched:
            self.posterior.meter.require(0)

    def _submitted(self, calls: list[partial[T]], stack: ExitStack) -> list[partial[T]]:
        """Start the calls, each on the thread whose scratch space it has, and return calls that wait for them."""
        workers = [stack.enter_context(ThreadPoolExecutor(1)) for _ in self._copies]
        stack.callback(setattr, self, "_first_failed", -1)  # After Ctrl-C or a deadline, this ends those still running.
        counted = concurrency.compile_seconds()
        futures = [
            workers[k % len(self)].submit(copy_context().run, concurrency.unlocked, call)
            for k, call in enumerate(calls)
        ]

        def result(k: int) -> T:
            nonlocal counted
            while True:
                running = wait([futures[k]], _POLL_SECONDS).not_done
                before, counted = counted, concurrency.compile_seconds()
                wall, cpu = clock.raw()
                clock.set_apart_since((wall - (counted - before), cpu))
                self.posterior.meter.require(0)
                if not running:
                    return futures[k].result()

        return [partial(result, k) for k in range(len(calls))]
