"""How compiled kernels find their data and call one another: through a table of 64-bit words.

A table holds the address of each operation, then the data. Since a caller needs only the table's address, each
model, prior and scheme compiles once, whatever it is combined with. Arrays rebuilt from a table own no memory, so
they cost no reference counting.
"""

import ctypes
import struct
from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, overload_method, register_model
from numba.np.arrayobj import populate_array

from langbench.errors import CompileError

POSTERIOR_OPERATIONS = ("gradient", "potential", "potential_and_gradient", "hessian", "minibatch", "minibatch_at")
OPERATIONS = (*POSTERIOR_OPERATIONS, "normals", "uniform", "execute")
ENTRY = "float64(int64, int64, int64, int64, int64, int64, int64)"
"""The table, then the address and length of each of three vectors."""

_WORD = ir.IntType(64)
_VECTOR = types.float64[::1]
_FLOATS, _INTEGERS = (float, np.floating), (int, np.integer, np.bool_)
_FLOAT_BYTES, _WORD_BYTES = struct.Struct("d"), struct.Struct("q")


class Table:
    """The words that describe some data. It holds references to the arrays, so that their addresses stay valid."""

    def __init__(self, data: Any) -> None:
        self.inner: list[Any] = []
        self._arrays: list[np.ndarray] = []
        self._positions: dict[int, int] = {}
        words = [0] * len(OPERATIONS)
        self.layout = self._pack(data, words)
        self.words = np.array(words, dtype=np.int64)
        self.address = _address(self.words)

    def swap(self, old: np.ndarray, new: np.ndarray) -> None:
        """Point the table at another array of the same shape and type. The words are copied first."""
        position = self._positions[id(old)]
        self._arrays, self.words = [*self._arrays, new], self.words.copy()
        self._positions = self._positions | {id(new): position}
        self.words[position] = _address(new)
        self.address = _address(self.words)

    def overwrite_last(self, value: Any) -> bool:
        """Put a value in the place of the data's last item, unless its layout differs. Callers keep their address."""
        words: list[int] = []
        tables = len(self.inner)
        if self._pack(value, words) != self.layout[2][-1] or len(self.inner) > tables:
            return False
        self.words[len(self.words) - len(words) :] = words
        return True

    def _pack(self, value: Any, words: list[int]) -> Any:
        """Append the value's words, and return its layout. Every run packs dozens, so the usual kinds come first."""
        if isinstance(value, np.ndarray) and (kind := value.dtype).kind in "fiub":
            self._arrays.append(array := np.ascontiguousarray(value))
            self._positions[id(array)] = len(words)
            words += (_address(array), *array.shape)
            return "array", kind.char, array.ndim
        if isinstance(value, tuple):
            return "tuple", type(value), tuple([self._pack(item, words) for item in value])
        if isinstance(value, _FLOATS):
            words += _WORD_BYTES.unpack(_FLOAT_BYTES.pack(value))
            return ("float",)
        if isinstance(value, Table):
            self.inner.append(value)
            words.append(value.address)
            return ("table",)
        if isinstance(value, _INTEGERS):
            words.append(int(value))
            return ("int",)
        raise CompileError(f"a kernel reads numbers, numeric arrays and tuples of them, not {type(value).__name__}")


def _address(array: np.ndarray) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # It is read-only or empty. This way takes several times as long.
        return array.ctypes.data


class _TableType(types.Type):
    def __init__(self) -> None:
        super().__init__("Posterior")


@register_model(_TableType)
class _TableModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD)


def describe(layout: Any) -> str:
    """Text that differs whenever the compiled code must."""
    if layout[0] != "tuple":
        return repr(layout)
    return f"{getattr(layout[1], '_fields', '')}({','.join(map(describe, layout[2]))})"


@cache
def unpacker(layout: Any) -> Any:
    """A compiled function from a table's address to its data."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        words = (_word(builder, arguments[0], index) for index in range(len(OPERATIONS), 2**31))
        return _rebuild(context, builder, layout, words)

    return intrinsic(lambda _, address: (_type_of(layout)(types.int64), generate))


def _type_of(layout: Any) -> Any:
    if layout[0] == "array":
        return types.Array(numba.from_dtype(np.dtype(layout[1])), layout[2], "C")
    if layout[0] == "tuple":
        return types.BaseTuple.from_types([_type_of(item) for item in layout[2]], layout[1])
    return {"table": _TableType(), "float": types.float64, "int": types.int64}[layout[0]]


def _rebuild(context: Any, builder: Any, layout: Any, words: Iterator[Any]) -> Any:
    kind = _type_of(layout)
    if layout[0] == "array":
        return _borrow(context, builder, kind, next(words), [next(words) for _ in range(kind.ndim)])
    if layout[0] == "tuple":
        return context.make_tuple(builder, kind, [_rebuild(context, builder, item, words) for item in layout[2]])
    return builder.bitcast(next(words), context.get_value_type(kind))


def _word(builder: Any, address: Any, index: int) -> Any:
    return builder.load(builder.gep(builder.inttoptr(address, _WORD.as_pointer()), [_WORD(index)]))


def _borrow(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    item = context.get_data_type(kind.dtype)
    strides = [size := _WORD(context.get_abi_sizeof(item))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    populate_array(array, builder.inttoptr(address, item.as_pointer()), shape, strides, size, None)
    return array._getvalue()


@intrinsic
def vector(_: Any, address: Any, length: Any) -> Any:
    """The float64 vector at an address."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _borrow(context, builder, _VECTOR, arguments[0], [arguments[1]])

    return _VECTOR(types.int64, types.int64), generate


@intrinsic
def call(_: Any, table: Any, slot: Any, x: Any, out: Any, extra: Any) -> Any:
    """Run one of a table's operations, passing on any exception."""
    if not all(isinstance(a, types.Array) and a.copy(readonly=False) == _VECTOR for a in (x, out, extra)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = [arguments[0]]
        for kind, value in zip(signature.args[2:], arguments[2:], strict=True):
            array = context.make_array(kind)(context, builder, value)
            words += [builder.ptrtoint(array.data, _WORD), array.nitems]
        kinds, convention = [types.int64] * len(words), context.call_conv
        address = _word(builder, builder.add(arguments[0], builder.shl(arguments[1], _WORD(3))), 0)
        function = builder.inttoptr(address, convention.get_function_type(types.float64, kinds).as_pointer())
        status, result = convention.call_function(builder, function, types.float64, kinds, words)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(table, types.int64, x, out, extra), generate


def _define(name: str, body: Callable[..., Any]) -> None:
    """Give tables a method in compiled code. numba wants a typing function with the body's own signature."""
    overload_method(_TableType, name, jit_options={"forceinline": True})(wraps(body)(lambda *_: body))


_define("gradient", lambda table, x, out: call(table, 0, x, out, x))
_define("potential", lambda table, x: call(table, 1, x, x, x))
_define("potential_and_gradient", lambda table, x, out: call(table, 2, x, out, x))
_define("hessian", lambda table, x, out: call(table, 3, x, out, x))
_define("minibatch", lambda table, x, picks, out: call(table, 4, x, out, picks))
_define("minibatch_at", lambda table, x, rows, out: call(table, 5, x, out, np.asarray(rows, np.float64)))
_define("normals", lambda table, out: call(table, 6, out, out, out))
_define("uniform", lambda table: call(table, 7, vector(0, 0), vector(0, 0), vector(0, 0)))
_define("execute", lambda table, x, out, extra: call(table, 8, x, out, extra))


def float_or_zero(returned: Any) -> float:
    """What a kernel returned, if that is a float. It works in compiled code too, where the type may be None's."""
    return returned if isinstance(returned, float) else 0.0


overload(float_or_zero, jit_options={"forceinline": True})(
    lambda returned: (lambda returned: returned) if isinstance(returned, types.Float) else lambda returned: 0.0
)
