"""What a function reaches, and a hash of it, taken from the objects in memory rather than from files."""

import hashlib
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

_LIBRARIES = sys.stdlib_module_names | {"jax", "llvmlite", "numba", "numpy", "pandas", "pydantic", "scipy"}
_CONSTANTS = (bool, int, float, complex, str, bytes, np.generic, type(None))


def in_library(thing: Any) -> bool:
    """Whether a module, class or function belongs to Python or to a library whose code is not followed."""
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    return (module or "").partition(".")[0] in _LIBRARIES


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that some code mentions."""
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in names_in(constant))
    return (*code.co_names, *inner)


def reachable(*roots: Any) -> Iterator[Any]:
    """Every function, class and constant that the roots can reach, in an order that depends on nothing else."""
    seen: dict[Any, Any] = {}
    todo: list[tuple[Any, tuple[str, ...]]] = [(root, ()) for root in roots]
    while todo:
        thing, names = todo.pop()
        if isinstance(thing, (*_CONSTANTS, np.ndarray)):
            yield thing
            continue
        key = (id(thing), names) if isinstance(thing, ModuleType) else id(thing)
        if key in seen:
            continue
        seen[key] = thing
        if isinstance(thing, tuple):
            yield len(thing)
            todo += [(item, names) for item in thing]
        elif isinstance(thing, ModuleType):
            if not in_library(thing):
                todo += [(vars(thing)[name], names) for name in names if name in vars(thing)]
        elif isinstance(thing, FunctionType | type) and not in_library(thing):
            yield thing
            names = names_in(thing.__code__) if isinstance(thing, FunctionType) else ()
            todo += [(member, names) for member in _members(thing, names)]
        elif inner := _wrapped(thing):
            todo.append((inner, names))
        elif callable(thing):
            yield str(getattr(thing, "__name__", ""))


def fingerprint(*roots: Any) -> str:
    """A hash of the code and constants that functions and classes can reach."""
    digest = hashlib.sha256()
    for thing in reachable(*roots):
        if isinstance(thing, FunctionType):
            digest.update(_code_digest(thing.__code__))
        elif isinstance(thing, np.ndarray):
            digest.update(f"{thing.dtype}{thing.shape}".encode() + thing.tobytes())
        else:
            digest.update(repr(thing.__name__ if isinstance(thing, type) else thing).encode() + b",")
    return digest.hexdigest()[:24]


def _wrapped(thing: Any) -> Any:
    if isinstance(thing, property):
        return thing.fget
    return getattr(thing, "__wrapped__", None) if callable(thing) or isinstance(thing, classmethod) else None


def _members(thing: FunctionType | type, names: tuple[str, ...]) -> list[Any]:
    if isinstance(thing, FunctionType):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [*cells, thing.__defaults__, *(thing.__globals__[name] for name in names if name in thing.__globals__)]
    if thing.__module__.partition(".")[0] == "langbench":
        return []  # the core's classes are hashed with its files
    own = sorted((key, value) for key, value in vars(thing).items() if not key.startswith(("__", "_abc", "model_")))
    fields = thing.model_fields.items() if issubclass(thing, BaseModel) else ()
    return [*thing.__bases__, *own, *((key, str(field.default)) for key, field in fields)]


def _code_digest(code: CodeType) -> bytes:
    digest = hashlib.sha256(code.co_code + repr((code.co_names, code.co_varnames, code.co_freevars)).encode())
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            digest.update(_code_digest(constant))
        else:  # a set's order changes from process to process
            digest.update(repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant).encode())
    return digest.digest()
