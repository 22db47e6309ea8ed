"""A posterior's log density and gradient for another library to call, counted and with no Python between."""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from langbench.kernels import clock
from langbench.kernels.foreign import call_c
from langbench.kernels.program import Program
from langbench.kernels.routines import c_routine, jax_routine
from langbench.parts.base import Array
from langbench.target.meter import Meter

_CALLS, _ALLOWED, _BUSY, _FAULT = range(4)
_RAISED, _OVERLAPPED = 1, 2


class _State(NamedTuple):
    posterior: Program
    counted: Array
    """The meter's counts."""
    flags: Array
    """The calls that were answered; the count up to which more may be; whether one is under way; and any fault."""
    point: Array
    """Where a kernel raised."""
    renew: int
    """The address of a function that raises the allowance, and returns 0 if it cannot."""


class Callback:
    """A posterior's log density and its gradient, as other libraries take them. Every call is counted.

    `Posterior.callback` makes one. Use it in a `with` statement, and call it from one thread at a time.

    Where the density is not finite, a call gives minus infinity and a zero gradient. So does every call once the budget
    has ended, and the time from the first of those to the end of the `with` is set apart, as compilation is. An error
    in the density ends the calls in the same way, and is raised at the end of the `with`.

    Parameters
    ----------
    program, meter, p, block : object
        The posterior's kernels, meter and dimension, and the most gradients between two checks of the meter.

    Attributes
    ----------
    address : int
        That of the C function `int f(size_t p, const double *x, double *gradient, double *log_density, void *data)`,
        which returns 0. It is compiled unless the posterior is interpreted.
    data : int
        The address to pass as its last argument.
    calls : ndarray
        Its one entry is the number of calls that have been answered, which compiled code may read.
    ended : threading.Event
        It is set when a call is first refused. A library that runs on another thread can be stopped then.
    """

    def __init__(self, program: Program, meter: Meter, p: int, block: int) -> None:
        self.ended, self._meter, self._block = threading.Event(), meter, block if program.compiled else 1
        self._error: BaseException | None = None
        self._ended_at: tuple[float, float] | None = None
        self._renewal = ctypes.CFUNCTYPE(ctypes.c_int)(self._renew)
        renew = ctypes.cast(self._renewal, ctypes.c_void_p).value or 0
        self._state = _State(program, meter.counts, np.zeros(4), np.zeros(p), renew)
        self.calls = self._state.flags[:1]
        self._routine = Program({"execute": _evaluate}, self._state)
        self.address, self.data, self._owner = c_routine(self._routine)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        fault, self._state.flags[_ALLOWED] = self._state.flags[_FAULT], -1
        if self._ended_at:
            clock.set_apart_since(self._ended_at)
        if self._error:
            raise self._error
        if fault == _OVERLAPPED:
            raise RuntimeError("a callback was called from two threads at once. Run one chain at a time.")
        if fault == _RAISED:
            # An exception cannot pass through C, so the call is repeated from Python.
            self._state.posterior.potential_and_gradient(self._state.point, np.empty(self._state.point.size))
            raise RuntimeError("the density raised an error in a callback, and not when it was called again")

    def for_jax(self) -> Callable[[Any], Any]:
        """Wrap it for JAX, which is switched to float64.

        Returns
        -------
        callable
            From a point to its log density. It can be differentiated once, and the value and the gradient together
            count as one call. Pass it to a jitted function as an argument, and one compilation serves every run.
        """
        import jax

        jax.config.update("jax_enable_x64", True)
        function = jax.tree_util.Partial(_traceable(), np.array([self.address, self.data]))
        function.owner = self  # type: ignore[attr-defined]
        return function

    def _renew(self) -> int:
        """Python's turn between two blocks of calls, in which a deadline is noticed."""
        flags = self._state.flags
        try:
            self._meter.require(0)
        except BaseException as error:
            self._error = error
        if self._error or flags[_FAULT] or self._meter.remaining < 1:
            self._ended_at, flags[_ALLOWED] = clock.raw(), -1
            self.ended.set()
            return 0
        flags[_ALLOWED] = self._state.counted[0] + min(self._meter.remaining, self._block)
        return 1


def _evaluate(x: Array, state: _State, gradient: Array, log_density: Array) -> float:
    flags, potential = state.flags, math.inf
    if flags[_BUSY]:
        flags[_FAULT], flags[_ALLOWED] = _OVERLAPPED, 0
    elif state.counted[0] + 1 <= flags[_ALLOWED] or (flags[_ALLOWED] >= 0 and call_c(state.renew) != 0):
        flags[_BUSY] = 1
        try:
            potential = state.posterior.potential_and_gradient(x, gradient)
            flags[_CALLS] += 1
        except Exception:
            flags[_FAULT], flags[_ALLOWED] = _RAISED, 0
            for j in range(x.size):
                state.point[j] = x[j]
        flags[_BUSY] = 0
    finite = math.isfinite(potential)
    for j in range(gradient.size):
        finite &= math.isfinite(gradient[j])
    for j in range(gradient.size):
        gradient[j] = -gradient[j] if finite else 0.0
    log_density[0] = -potential if finite else -math.inf
    return 0.0


@cache
def _traceable() -> Any:
    import jax

    both = jax_routine()
    log_density = jax.custom_jvp(lambda addresses, x: both(addresses, x)[0])

    @log_density.defjvp
    def with_slope(primals: Any, tangents: Any) -> tuple[Any, Any]:
        value, gradient = both(*primals)
        return value, (gradient * tangents[1]).sum()

    return log_density
