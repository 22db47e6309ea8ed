"""A program's `execute` as a C function, and such a C function as an operation of JAX.

That is `int f(size_t p, const double *x, double *out, double *number, void *data)`, where `out` is as long as x.
"""

import ctypes
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from langbench.kernels.compiler import compile_function
from langbench.kernels.foreign import call_c
from langbench.kernels.native import OPERATIONS, call, vector
from langbench.kernels.program import Program

_EXECUTE = OPERATIONS.index("execute")
_DOUBLES = ctypes.POINTER(ctypes.c_double)
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, _DOUBLES, _DOUBLES, _DOUBLES, ctypes.c_void_p)
_TARGET = "langbench_routine"

# The positions, in 64-bit words, of fields of the structs in XLA's stable C interface, xla/ffi/api/c_api.h.
_FRAME_EXTENSION, _FRAME_ARGUMENTS, _FRAME_RESULTS = 1, 9, 14
_EXTENSION_TYPE, _EXTENSION_METADATA, _METADATA_TYPE = 1, 3, 1
_METADATA_VERSION_SIZE, _METADATA_VERSION, _VERSION_BYTES = 1, 3, 24
_BUFFER_DATA, _BUFFER_SHAPE = 3, 5


def c_routine(program: Program) -> tuple[int, int, Any]:
    """The function's address, that of its data, and an object that must outlive the calls."""
    if program.compiled:
        program.compile("execute")
        return _entry_address(), program.address, program

    def interpreted(p: int, x: Any, out: Any, number: Any, _: Any) -> int:
        with np.errstate(all="ignore"):  # NumPy's settings belong to a thread, and this may be the library's.
            program.execute(*(np.ctypeslib.as_array(*pair) for pair in ((x, (p,)), (out, (p,)), (number, (1,)))))
        return 0

    function = _SIGNATURE(interpreted)
    return ctypes.cast(function, ctypes.c_void_p).value or 0, 0, function


def _entry(p: int, x: int, out: int, number: int, table: int) -> int:
    call(table, _EXECUTE, vector(x, p), vector(out, p), vector(number, 1))
    return 0


@cache
def _entry_address() -> int:
    return _c_address(_entry, "int32(int64, int64, int64, int64, int64)")


def _c_address(function: Callable[..., Any], signature: str) -> int:
    (result,) = compile_function(function, signature, for_c=True).overloads.values()
    return result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)


@cache
def jax_routine() -> Callable[[Any, Any], Any]:
    """A function that JAX can trace, from the pair of addresses and x to the number and `out`."""
    import jax

    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    major, minor = map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header))
    address = _c_address(_xla_handler(major + (minor << 32)), "int64(int64)")
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(ctypes.c_void_p(address)), platform="cpu")

    def routine(addresses: Any, x: Any) -> Any:
        shapes = jax.ShapeDtypeStruct((), float), jax.ShapeDtypeStruct(x.shape, float)
        return jax.ffi.ffi_call(_TARGET, shapes, vmap_method="sequential")(addresses, x.astype(float))

    return routine


def _xla_handler(version: int) -> Callable[[int], int]:
    """XLA calls a handler once to ask which version of its interface it speaks, and from then on to compute."""

    def handle(frame: int) -> int:
        extension = _word(frame, _FRAME_EXTENSION)
        if extension != 0 and _word(extension, _EXTENSION_TYPE) & 0xFFFFFFFF == _METADATA_TYPE:
            metadata = vector(_word(extension, _EXTENSION_METADATA), _METADATA_VERSION + 1).view(np.int64)
            metadata[_METADATA_VERSION_SIZE], metadata[_METADATA_VERSION] = _VERSION_BYTES, version
            return 0
        arguments, results = _word(frame, _FRAME_ARGUMENTS), _word(frame, _FRAME_RESULTS)
        addresses, p = _data(arguments, 0), _word(_word(_word(arguments, 1), _BUFFER_SHAPE), 0)
        call_c(_word(addresses, 0), p, _data(arguments, 1), _data(results, 1), _data(results, 0), _word(addresses, 1))
        return 0

    return handle


def _word(address: int, index: int) -> int:
    return vector(address, index + 1).view(np.int64)[index]


def _data(buffers: int, index: int) -> int:
    return _word(_word(buffers, index), _BUFFER_DATA)
