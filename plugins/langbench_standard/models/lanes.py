"""Vectors of eight numbers for kernels whose loops are too short, or too entangled, for LLVM to vectorise itself.

LLVM maps them to one AVX-512 register, two of AVX2 or four of SSE or NEON. In ordinary Python they are NumPy arrays.
"""

import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable

from langbench.plugin import Array

WIDTH = 8

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    pass


Lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def aligned(values: Array) -> Array:
    """A contiguous copy that starts on a cache line, so that no load of a whole vector straddles two."""
    room = np.empty(values.size + WIDTH)
    first = -room.ctypes.data // 8 % WIDTH
    copy = room[first : first + values.size].reshape(values.shape)
    copy[...] = values
    return copy


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes))


def _broadcast(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    return _pick(builder, builder.insert_element(_VECTOR(None), value, _INDEX(0)), [0] * WIDTH)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


def _emit_fold(instruction: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = arguments[0]
    while (half := vector.type.count // 2) > 0:
        halves = (_pick(builder, vector, [*range(first, first + half)]) for first in (0, half))
        vector = getattr(builder, instruction)(*halves)
    return builder.extract_element(vector, _INDEX(0))


def _emit_split(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    words = ir.VectorType(ir.IntType(64), WIDTH)
    bits = builder.bitcast(arguments[0], words)

    def joined(low: Any, high: int) -> Any:
        return builder.bitcast(builder.or_(low, words([high] * WIDTH)), _VECTOR)

    mantissas = joined(builder.and_(bits, words([2**52 - 1] * WIDTH)), 1022 << 52)
    # The exponent's bits become the low bits of 2^52, since AVX2 cannot convert 64-bit integers.
    exponents = joined(builder.lshr(bits, words([52] * WIDTH)), 1075 << 52)
    exponents = builder.fsub(exponents, _VECTOR([2.0**52 + 1022] * WIDTH))
    return context.make_tuple(builder, signature.return_type, [mantissas, exponents])


_split = intrinsic(lambda _, v: (types.UniTuple(Lanes, 2)(Lanes), _emit_split))
_product = intrinsic(lambda _, v: (types.float64(Lanes), partial(_emit_fold, "fmul")))
_load = intrinsic(lambda _, a, i: (Lanes(a, types.int64), lambda *c: c[1].load(_pointer(*c), align=8)))
_store = intrinsic(lambda _, a, i, v: (types.void(a, types.int64, Lanes), _emit_store))
_splat = intrinsic(lambda _, x: (Lanes(types.float64), lambda c, builder, s, args: _broadcast(builder, args[0])))
_total = intrinsic(lambda _, v: (types.float64(Lanes), partial(_emit_fold, "fadd")))


def _compiled_as(body: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(plain: Callable[..., Any]) -> Callable[..., Any]:
        overload(plain, jit_options={"forceinline": True})(wraps(body)(lambda *_: body))
        return plain

    return decorate


@_compiled_as(lambda array, i: _load(array, i))
def load(array: Array, i: int) -> Any:
    """WIDTH consecutive numbers of a contiguous vector, from index i. There is no check of bounds."""
    return array[i : i + WIDTH].copy()


@_compiled_as(lambda array, i, lanes: _store(array, i, lanes))
def store(array: Array, i: int, lanes: Any) -> None:
    array[i : i + WIDTH] = lanes


@_compiled_as(lambda x: _splat(x))
def splat(x: float) -> Any:
    """A vector with x in every lane."""
    return np.full(WIDTH, x)


@_compiled_as(lambda lanes: _total(lanes))
def total(lanes: Any) -> float:
    return lanes.sum()


@_compiled_as(lambda lanes: _product(lanes))
def product(lanes: Any) -> float:
    return lanes.prod()


@_compiled_as(lambda lanes: _split(lanes))
def split(lanes: Any) -> tuple[Any, Any]:
    """Split positive, normal numbers into their mantissas, from 1/2 to 1, and their powers of two."""
    return np.frexp(lanes)


def _define(operation: Any, instruction: str) -> None:
    """Define an operator that takes lanes on the left, and lanes or a float on the right."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], _broadcast(builder, arguments[1]), flags=["contract"])

    type_callable(operation)(lambda _: lambda a, b: Lanes if a == Lanes and b in (Lanes, types.float64) else None)
    for right in (_LanesType, types.float64):
        lower_builtin(operation, _LanesType, right)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
