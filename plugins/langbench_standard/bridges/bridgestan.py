"""BridgeStan's C interface, of which only functions that every release since 2.0 has are used."""

import ctypes
import re
import sys
from ctypes import c_bool, c_char_p, c_double, c_int, c_uint, c_void_p
from typing import Any

import numpy as np

from langbench.plugin import Array

SEED = 1234
"""It is fixed because any random numbers in `transformed data` must be the same in every process."""
_INDICES = re.compile(r"(?:\.\d+)+")


class StanError(Exception):
    """What Stan reported."""


@ctypes.CFUNCTYPE(None, c_void_p, c_int)
def _print(text: int, length: int) -> None:
    """Send a program's `print` to standard error, since standard output holds the results."""
    sys.stderr.write(ctypes.string_at(text, length).decode(errors="replace"))


class StanModel:
    """A library's model, bound to data in Stan's JSON. It lasts as long as the process."""

    def __init__(self, library: ctypes.CDLL, data: str) -> None:
        self._library, self._data = library, data
        if hasattr(library, "bs_set_print_callback"):
            self._checked("bs_set_print_callback", c_int, ctypes.cast(_print, c_void_p))
        self.handle: int = self._checked("bs_model_construct", c_void_p, c_char_p(data.encode()), c_uint(SEED))
        self.dimension: int = self._call("bs_param_unc_num", c_int, c_void_p(self.handle))

    def again(self) -> "StanModel":
        """Another instance, which shares no scratch space with this one."""
        return StanModel(self._library, self._data)

    def takes_threads(self) -> bool:
        """Without this flag, all of a library's models share one stack for their gradients."""
        return "STAN_THREADS=true" in self._info()

    def address(self, function: str) -> int:
        return address(self._library, function)

    def names(self, transformed: bool, generated: bool) -> list[str]:
        """Of the parameters, then perhaps the transformed ones and the generated quantities, as in `theta[1]`."""
        listed = self._call("bs_param_names", c_char_p, c_void_p(self.handle), c_bool(transformed), c_bool(generated))
        return [_INDICES.sub(lambda dots: f"[{dots[0][1:].replace('.', ',')}]", n) for n in listed.decode().split(",")]

    def versions(self) -> dict[str, str]:
        """Those of BridgeStan and Stan that the library was built with, as far as it tells."""
        found = re.findall(r"(\w*Stan) version: (\S+)", self._info())
        return {f"{name} (compiled)": version for name, version in found}

    def _info(self) -> str:
        if not hasattr(self._library, "bs_model_info"):
            return ""
        return self._call("bs_model_info", c_char_p, c_void_p(self.handle)).decode(errors="replace")

    def new_rng(self) -> int:
        return self._checked("bs_rng_construct", c_void_p, c_uint(SEED))

    def log_density(self, x: Array) -> float:
        value, gradient = c_double(), np.empty(x.size)
        arguments = c_bool(True), c_bool(True), _pointer(x), c_void_p(ctypes.addressof(value)), _pointer(gradient)
        self._checked("bs_log_density_gradient", c_int, c_void_p(self.handle), *arguments)
        return value.value

    def constrain(self, x: Array, count: int, rng: int = 0) -> Array:
        """The `count` entries of the parameters or, given a generator, of all the values."""
        out = np.empty(count)
        arguments = c_bool(rng), c_bool(rng), _pointer(x), _pointer(out), c_void_p(rng)
        self._checked("bs_param_constrain", c_int, c_void_p(self.handle), *arguments)
        return out

    def unconstrain(self, parameters: Array) -> Array:
        x = np.empty(self.dimension)
        self._checked("bs_param_unconstrain", c_int, c_void_p(self.handle), _pointer(parameters), _pointer(x))
        return x

    def _call(self, function: str, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *map(type, arguments))(self.address(function))(*arguments)

    def _checked(self, function: str, result: Any, *arguments: Any) -> Any:
        """Call a function whose last argument receives a message if it fails. Raises StanError."""
        message = c_char_p()
        returned = self._call(function, result, *arguments, ctypes.pointer(message))
        if returned is None if result is c_void_p else returned != 0:
            text = (message.value or f"{function} failed".encode()).decode(errors="replace").strip()
            if message:
                self._call("bs_free_error_msg", None, message)
            raise StanError(text)
        return returned


def address(library: ctypes.CDLL, function: str) -> int:
    return ctypes.cast(getattr(library, function), c_void_p).value or 0


def _pointer(array: Array) -> c_void_p:
    return c_void_p(array.ctypes.data)
