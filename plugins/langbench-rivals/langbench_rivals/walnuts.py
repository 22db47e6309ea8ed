"""walnutpie, which reports no costs and cannot be stopped: it is asked for more draws than the budget pays for."""

import ctypes
import inspect
from functools import cache
from typing import Any, ClassVar

import numpy as np

from langbench.plugin import Array, Diverged, Run, call_c
from langbench_rivals.rival import MOST_NUMBERS, AdaptiveRival, Trace

_SPARE_DRAWS = 3
"""It is asked for so many times the draws that the pilot predicts. Those past the budget evaluate nothing."""
_MOST_COST = 32
"""Its trajectories have at most so many steps. A pilot that takes more is halving them, which tuning mostly ends."""
_HEADER = 4
"""The words before the log: the callback's two addresses, the length of the whole, and how much of it is filled."""


class Walnutpie(AdaptiveRival):
    """WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025), by its authors. It needs the extra `walnutpie`."""

    name = "walnutpie"
    library: ClassVar[str] = "walnutpie"

    def load(self, run: Run) -> int:
        _logging()
        return _usual_warmup()

    def sample(self, run: Run, start: Array, warmup: int, cost: float | None) -> Trace:
        from walnutpie import walnuts_pyfunc

        spent, budget = run.spent, min(run.remaining, MOST_NUMBERS)
        draws = int(min(_SPARE_DRAWS * budget / min(cost, _MOST_COST), MOST_NUMBERS // run.p)) + 1 if cost else 1
        data = np.empty(_HEADER + int(budget), dtype=np.int64)
        with run.on(budget=budget).posterior.callback() as callback:
            data[:_HEADER] = callback.address, callback.data, data.size, _HEADER
            try:
                (chain,) = walnuts_pyfunc(
                    (_logging(), ctypes.c_void_p(data.ctypes.data)),
                    inits=start,
                    num_chains=1,
                    seed=int(run.rng.integers(2**31)),
                    min_warmup_iter=warmup,
                    max_warmup_iter=warmup,
                    min_sampling_iter=draws,
                    max_sampling_iter=draws,
                    save_warmup=True,
                )
            except ValueError as error:
                if callback.ended.is_set():
                    return Trace(np.empty((0, run.p)), np.empty(0), np.nan)  # With no gradients, its step fell to zero.
                raise Diverged(f"walnutpie failed: {error}") from None
            points, was_cut = np.vstack([chain.warmup.warmup_draws, chain]), callback.ended.is_set()
            if was_cut:
                # From then on it stayed where it was, and its last move may have been cut short.
                moved = np.flatnonzero(points[:, 0] != points[-1, 0])
                points = points[: moved[-1] + 1 if moved.size else 0]
        log = data[_HEADER : _HEADER + int(callback.calls[0])].view(float)
        costs = _costs(points[:, 0], log, warmup if cost else warmup // 2)
        return Trace(points, spent + costs, float(chain.warmup.stepsize))


def _costs(firsts: Array, log: Array, known: int) -> Array:
    """The gradients up to each draw. One draw is looked up among the points evaluated, and the others interpolated."""
    ends, counts = [0, len(firsts)], [0, len(log)]
    if known < len(firsts):
        ends.insert(1, known)
        counts.insert(1, int(np.argmax(log == firsts[known - 1])) + 1)
    return np.interp(np.arange(1, len(firsts) + 1), ends, counts)


@cache
def _usual_warmup() -> int:
    from walnutpie import walnuts_pyfunc

    return inspect.signature(walnuts_pyfunc).parameters["max_warmup_iter"].default


@cache
def _logging() -> Any:
    """A C function that passes each call on to the callback, and notes the first coordinate of its point."""
    import numba
    from walnutpie._ffi import logp_cfunc_type

    @numba.cfunc("int32(int64, CPointer(int64), int64, int64, CPointer(int64))")
    def log_density(p: int, x: Any, gradient: int, value: int, data: Any) -> int:
        if data[3] < data[2]:
            data[data[3]] = x[0]
            data[3] += 1
        return call_c(data[0], p, numba.carray(x, p), gradient, value, data[1])

    function = logp_cfunc_type(log_density.address)
    function.owner = log_density
    return function
