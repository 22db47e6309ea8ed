"""Kernels bound to their data, callable alike from Python and from other kernels."""

import dis
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from langbench.errors import Unfit
from langbench.kernels import clock
from langbench.kernels.compiler import compile_function, compiled
from langbench.kernels.concurrency import compiling_alone, lets_go, routines_running
from langbench.kernels.fingerprint import kernel_fingerprint, reachable
from langbench.kernels.native import ENTRY, OPERATIONS, POSTERIOR_OPERATIONS, Table, call, describe, unpacker, vector
from langbench.parts.base import Array
from langbench.parts.potential import Kernel

_EMPTY = np.empty(0)
_linked: dict[Any, tuple[int, frozenset[str]]] = {}


class Program(Table):
    """Operations by name, each compiled when first needed. `data` may hold other programs.

    It runs as ordinary Python if it is told to, or if a program that it holds does.
    """

    def __init__(self, kernels: Mapping[str, Kernel], data: Any, compiled: bool = True) -> None:
        self.kernels, self.data = kernels, data
        super().__init__(data if compiled else ())
        self.compiled: bool = compiled and all(inner.compiled for inner in self.inner)
        self._ready: set[str] = set()
        self._original: Program | None = None

    def with_array(self, field: str, array: Array) -> "Program":
        """A copy in which an array of its data, a named tuple, is replaced by one of equal shape. It stays linked."""
        twin = object.__new__(Program)
        vars(twin).update(vars(self), data=self.data._replace(**{field: array}))
        twin._ready, twin._original = set(self._ready), self
        if twin.compiled:
            twin.swap(getattr(self.data, field), array)
        return twin

    def replace_last(self, value: Any) -> bool:
        """Replace the last item of its data, a tuple. False if the new one would need other compiled code."""
        if replaced := not self.compiled or self.overwrite_last(value):
            self.data = (*self.data[:-1], value)
        return replaced

    def gradient(self, x: Array, out: Array) -> None:
        self._run("gradient", x, out, x)

    def potential(self, x: Array) -> float:
        return self._run("potential", x, x, x)

    def potential_and_gradient(self, x: Array, out: Array) -> float:
        return self._run("potential_and_gradient", x, out, x)

    def hessian(self, x: Array, out: Array) -> None:
        self._run("hessian", x, out, x)

    def minibatch(self, x: Array, picks: Array, out: Array) -> None:
        self._run("minibatch", x, out, picks)

    def minibatch_at(self, x: Array, rows: Array, out: Array) -> None:
        self._run("minibatch_at", x, out, np.ascontiguousarray(rows, dtype=float))

    def normals(self, out: Array) -> None:
        self._run("normals", out, out, out)

    def uniform(self) -> float:
        return self._run("uniform", _EMPTY, _EMPTY, _EMPTY)

    def execute(self, x: Array, out: Array, extra: Array) -> float:
        """The operation of a routine, such as a chain's loop: (x, data, out, extra) -> a number."""
        return self._run("execute", x, out, extra)

    def _run(self, operation: str, x: Array, out: Array, extra: Array) -> float:
        if not self.compiled:
            return _with_common_signature(operation, self.kernels[operation])(x, self.data, out, extra)
        if operation not in self._ready:
            self.compile(operation)
        if operation != "execute" or not lets_go.get():
            return _invoke(self.address, OPERATIONS.index(operation), x, out, extra)
        routines_running[key := object()] = None
        try:
            return _invoke_unlocked(self.address, OPERATIONS.index(operation), x, out, extra)
        finally:
            del routines_running[key]

    def compile(self, operation: str) -> None:
        """Compile an operation now, and not on its first use. Raises CompileError."""
        with clock.Paused(compiling=True):
            self._link(operation)

    def _link(self, operation: str) -> None:
        if operation not in self.kernels:
            raise _not_offered(operation)
        kernel = self.kernels[operation]
        key = (operation, kernel_fingerprint(kernel), self.layout)
        if key not in _linked:
            with compiling_alone():
                _linked[key] = _compile(operation, kernel, self.layout), operations_in(kernel, OPERATIONS)
        address, needs = _linked[key]
        for need in needs:
            offering = [inner for inner in self.inner if need in inner.kernels]
            if self.inner and not offering and need in POSTERIOR_OPERATIONS:
                raise _not_offered(need)
            for inner in offering:
                if need not in inner._ready:
                    inner._link(need)
        self.words[OPERATIONS.index(operation)] = address
        self._ready.add(operation)
        if self._original and operation not in self._original._ready:
            self._original._link(operation)  # Its later copies then start with the operation.


def _not_offered(operation: str) -> Unfit:
    return Unfit(f"a kernel names `.{operation}`, which this posterior does not offer")


class RowMap:
    """Applies the kernel (row, data, out) to each of some rows, where `out` has this width."""

    def __init__(self, kernel: Kernel, data: Any, length: int, width: int, compiled: bool = True) -> None:
        self._program, self._width = Program({"execute": _each_row(kernel)}, (data, length, width), compiled), width

    def __call__(self, rows: Array) -> Array:
        flat, out = np.array(rows, dtype=float, order="C").reshape(-1), np.empty((len(rows), self._width))
        if len(rows):
            self._program.execute(flat, out.reshape(-1), flat)
        return out


@lru_cache(maxsize=256)
def _each_row(kernel: Kernel) -> Kernel:
    def loop(flat: Array, bound: Any, out: Array, _: Array) -> float:
        data, length, width = bound
        for k in range(flat.size // length):
            kernel(flat[k * length : (k + 1) * length], data, out[k * width : (k + 1) * width])
        return 0.0

    return loop


@lru_cache(maxsize=256)
def operations_in(kernel: Kernel, among: tuple[str, ...] = POSTERIOR_OPERATIONS) -> frozenset[str]:
    """The operations that a kernel calls."""
    functions = (thing for thing in reachable(kernel) if isinstance(thing, FunctionType))
    return frozenset(name for function in functions for name in _maybe_called(function.__code__)) & {*among}


def _maybe_called(code: CodeType) -> Iterator[str]:
    """The attributes that some code reads, but not those that it indexes, as in `state.potential[0]`."""
    steps = list(dis.get_instructions(code))
    for step, index, use in zip(steps, steps[1:], [*steps[2:], steps[-1]], strict=False):
        indexed = type(index.argval) is int and index.opname.startswith("LOAD_") and use.opname.endswith("_SUBSCR")
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and not indexed:
            yield step.argval
    for inner in code.co_consts:
        yield from _maybe_called(inner) if isinstance(inner, CodeType) else ()


@lru_cache(maxsize=256)
def _with_common_signature(operation: str, kernel: Kernel) -> Callable[[Array, Any, Array, Array], float]:
    """The kernel with the one signature that every operation shares."""

    def fill(x: Array, data: Any, out: Array, _: Array) -> float:
        kernel(x, data, out)
        return 0.0

    def sample(x: Array, data: Any, out: Array, picks: Array) -> float:
        kernel(x, data, picks, out)
        return 0.0

    forms: dict[str, Kernel] = {
        "potential": lambda x, data, _, __: kernel(x, data),
        "uniform": lambda x, data, _, __: kernel(x, data),
        "potential_and_gradient": lambda x, data, out, _: kernel(x, data, out),
        "minibatch": sample,
        "minibatch_at": sample,
        "execute": kernel,
    }
    return forms.get(operation, fill)


_body: Any = None
_unpack: Any = None


def _entry(table: int, x: int, p: int, out: int, m: int, extra: int, k: int) -> float:
    return _body(vector(x, p), _unpack(table), vector(out, m), vector(extra, k))


def _compile(operation: str, kernel: Kernel, layout: Any) -> int:
    # Bound through globals: numba's cache pickles a closure into its key, and would miss in every new process.
    body = _with_common_signature(operation, kernel)
    scope = {"_body": body, "_unpack": unpacker(layout), "vector": vector, "__name__": __name__}
    (result,) = compile_function(FunctionType(_entry.__code__, scope), ENTRY, describe(layout)).overloads.values()
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _call(table: int, slot: int, x: Array, out: Array, extra: Array) -> float:
    return call(table, slot, x, out, extra)


_CALL = "float64(int64, int64, float64[::1], float64[::1], float64[::1])"
_invoke, _invoke_unlocked = compiled(_CALL)(_call), compiled(_CALL, nogil=True)(_call)
