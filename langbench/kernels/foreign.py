"""Calls from a kernel to a C function whose address is data, so that the kernel compiles once and can be cached."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload


def call_c(address: int, *arguments: Any) -> int:
    """In a kernel: call the C function at an address, with no Python between.

    Parameters
    ----------
    address : int
        The address of a function that returns an `int`. Pass it in the prepared data: it differs between processes.
    *arguments
        A contiguous array is passed as a pointer to its first entry, and a float as a `double`. An integer is passed
        as a 64-bit word, which serves for a pointer, a size, an `int` or a `bool`.

    Returns
    -------
    int
        What the function returned.

    Raises
    ------
    TypeError
        If an argument is of another type.
    """
    passed = [_as_ctype(argument) for argument in arguments]
    return ctypes.CFUNCTYPE(ctypes.c_int, *map(type, passed))(address)(*passed)


def _as_ctype(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.flags.c_contiguous:
        return ctypes.c_void_p(value.ctypes.data)
    if isinstance(value, float):
        return ctypes.c_double(value)
    if isinstance(value, int | np.integer | np.bool_):
        return ctypes.c_int64(int(value))
    raise TypeError(f"call_c passes contiguous arrays, floats and integers, not {type(value).__name__}")


@intrinsic
def _call(_: Any, address: Any, arguments: Any) -> Any:
    if not all(isinstance(kind, types.Float | types.Integer | types.Boolean) or _is_buffer(kind) for kind in arguments):
        return None

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        passed = [
            context.make_array(kind)(context, builder, value).data
            if _is_buffer(kind)
            else context.cast(builder, value, kind, types.float64 if isinstance(kind, types.Float) else types.int64)
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        function = ir.FunctionType(ir.IntType(32), [value.type for value in passed])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), passed)

    return types.int32(types.int64, arguments), generate


def _is_buffer(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.layout == "C"


@overload(call_c, strict=False, jit_options={"forceinline": True})
def _compiled_call(address: Any, *arguments: Any) -> Any:
    return lambda address, *arguments: _call(address, arguments)
