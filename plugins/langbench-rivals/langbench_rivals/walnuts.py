"""walnutpie, which reports no costs and cannot be stopped: it is asked for more draws than the budget pays for."""

import ctypes
import inspect
from functools import cache
from typing import Any, ClassVar

import numpy as np

from langbench.plugin import Array, Diverged, OverBudget, Run, call_c
from langbench_rivals.rival import MOST_NUMBERS, AdaptiveRival, Trace

_LEAST_COST = 4
"""The draws that it is asked for would spend the budget at this cost each. Those past the budget evaluate nothing."""
_FALL = 1e9
"""Past the budget each call's log density is so much lower than the last, so that every move is refused. Minus infinity
would spoil the step of a warm-up, and it would then raise an error in place of its draws."""
_FALLS = 1000
"""For each iteration of the warm-up. Minus infinity follows, since nothing else ends its search for a first step."""
_ADDRESS, _DATA, _LOG_END, _NEXT, _FALLS_END, _HEADER = range(6)
"""The words before the log: the callback's two addresses, the log's end, the next call's place, and the last fall's."""


class Walnutpie(AdaptiveRival):
    """WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025), by its authors. It needs the extra `walnutpie`."""

    name = "walnutpie"
    library: ClassVar[str] = "walnutpie"

    def load(self, run: Run) -> int:
        _logging()
        _lookup()
        return _usual_warmup()

    def sample(self, run: Run, start: Array, warmup: int) -> Trace:
        from walnutpie import walnuts_pyfunc

        spent, budget = run.spent, min(run.remaining, MOST_NUMBERS)
        draws = int(min(budget / _LEAST_COST, MOST_NUMBERS // run.p)) + 1
        data = np.empty(_HEADER + int(budget), dtype=np.int64)
        with run.on(budget=budget).posterior.callback() as callback:
            data[:_HEADER] = callback.address, callback.data, data.size, _HEADER, data.size + _FALLS * warmup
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
                    return Trace(np.empty((0, run.p)), np.empty(0), np.nan)
                raise Diverged(f"walnutpie failed: {error}") from None
            points = np.vstack([chain.warmup.warmup_draws, chain])
            costs = _lookup()(points[:, 0].copy(), data[_HEADER : _HEADER + int(callback.calls[0])].view(float))
            if callback.ended.is_set():
                # From then on it stayed where it was, and its last move may have been cut short.
                costs = costs[costs < costs[-1]]
            if not costs.size:
                raise OverBudget("walnutpie never left its start. Use a larger budget, or give it a `start`.")
        return Trace(points[: len(costs)], spent + costs, float(chain.warmup.stepsize))


@cache
def _lookup() -> Any:
    """A function from the draws' first coordinates and the log to the gradients up to each draw's evaluation."""
    import numba

    @numba.njit("float64[::1](float64[::1], float64[::1])")
    def costs(firsts: Array, log: Array) -> Array:
        found, calls = np.empty(firsts.size), 0
        for k, first in enumerate(firsts):
            while calls < log.size and log[calls] != first:
                calls += 1
            found[k] = calls + 1
        return found

    return costs


@cache
def _usual_warmup() -> int:
    from walnutpie import walnuts_pyfunc

    return inspect.signature(walnuts_pyfunc).parameters["max_warmup_iter"].default


@cache
def _logging() -> Any:
    """A C function that passes each call on to the callback, and notes the first coordinate of its point."""
    import numba
    from walnutpie._ffi import logp_cfunc_type

    @numba.cfunc("int32(int64, CPointer(int64), int64, CPointer(float64), CPointer(int64))")
    def log_density(p: int, x: Any, gradient: int, value: Any, data: Any) -> int:
        call_c(data[_ADDRESS], p, numba.carray(x, p), gradient, numba.carray(value, 1), data[_DATA])
        if data[_NEXT] < data[_LOG_END]:
            data[data[_NEXT]] = x[0]
        elif data[_NEXT] < data[_FALLS_END]:
            value[0] = -_FALL * data[_NEXT]
        data[_NEXT] += 1
        return 0

    function = logp_cfunc_type(log_density.address)
    function.owner = log_density
    return function
