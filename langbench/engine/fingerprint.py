"""What a function reaches, and a hash of it, taken from the objects in memory rather than from files."""

import dis
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import BaseModel

_LIBRARIES = sys.stdlib_module_names | {"jax", "llvmlite", "numba", "numpy", "pandas", "pydantic", "scipy"}
_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANTS = (bool, int, float, complex, str, bytes, np.generic, type(None))
_remembered: WeakKeyDictionary[Any, tuple[str, Any]] = WeakKeyDictionary()


def in_library(thing: Any) -> bool:
    """Whether a module, class or function belongs to Python or to a library whose code is not followed."""
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    return (module or "").partition(".")[0] in _LIBRARIES


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals that some code reads, and the attributes."""
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    steps = list(dis.get_instructions(code))
    return (
        (*(step.argval for step in steps if step.opname == "LOAD_GLOBAL"), *(n for names in inner for n in names[0])),
        (*(step.argval for step in steps if step.opname in _ATTRIBUTE), *(n for names in inner for n in names[1])),
    )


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
        if isinstance(thing, tuple | list | dict | set | frozenset):
            yield len(thing)
            items = sorted(thing, key=repr) if isinstance(thing, set | frozenset) else thing
            todo += [(item, names) for item in (thing.items() if isinstance(thing, dict) else items)]
        elif isinstance(thing, ModuleType):
            if not in_library(thing):
                todo += [(vars(thing)[name], names) for name in names if name in vars(thing)]
        elif isinstance(thing, FunctionType | type) and not in_library(thing):
            yield thing
            names = names_in(thing.__code__)[1] if isinstance(thing, FunctionType) else ()
            todo += [(member, names) for member in _members(thing)]
        elif isinstance(thing, BaseModel) or (is_dataclass(thing) and not isinstance(thing, type)):
            todo += [(type(thing), ()), (getattr(thing, "__dict__", None), names)]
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


def kernel_fingerprint(kernel: Any) -> str:
    """The fingerprint, worked out again only if a name that the kernel reads has been rebound since."""
    digest, bindings = _remembered.get(kernel, ("", None))
    if bindings is None or any(scope.get(name) is not value for scope, name, value in bindings):
        _remembered[kernel] = digest, _ = fingerprint(kernel), _bindings(kernel)
    return digest


def _bindings(kernel: Any) -> list[tuple[Any, str, Any]] | None:
    """Each global that it reads, with its value; None if it reads anything that can change without rebinding."""
    bindings = []
    for thing in reachable(kernel):
        if isinstance(thing, FunctionType):
            read = [(thing.__globals__, name, thing.__globals__.get(name)) for name in names_in(thing.__code__)[0]]
            if not all(map(_fixed, (value for *_, value in read))) or not all(map(callable, _cells(thing))):
                return None
            bindings += read
    return bindings


def _fixed(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return in_library(value)
    return all(map(_fixed, value)) if isinstance(value, tuple) else callable(value) or isinstance(value, _CONSTANTS)


def _cells(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that is not bound yet
            yield cell.cell_contents


def _wrapped(thing: Any) -> Any:
    if isinstance(thing, property):
        return thing.fget
    return getattr(thing, "__wrapped__", None) if callable(thing) or isinstance(thing, classmethod) else None


def _members(thing: FunctionType | type) -> list[Any]:
    core = (thing.__module__ or "").partition(".")[0] == "langbench"
    if isinstance(thing, FunctionType):
        read = [thing.__globals__.get(name) for name in names_in(thing.__code__)[0]]
        # The core's own lists and dictionaries are caches.
        return [
            *_cells(thing),
            thing.__defaults__,
            *(value for value in read if not (core and isinstance(value, list | dict))),
        ]
    if core:
        return []  # hashed with the core's files
    own = sorted((key, value) for key, value in vars(thing).items() if not key.startswith(("__", "_abc", "model_")))
    fields = thing.model_fields.items() if issubclass(thing, BaseModel) else ()
    return [*thing.__bases__, *own, *((key, str(field.default)) for key, field in fields)]


@lru_cache(maxsize=4096)
def _code_digest(code: CodeType) -> bytes:
    digest = hashlib.sha256(code.co_code + repr((code.co_names, code.co_varnames, code.co_freevars)).encode())
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            digest.update(_code_digest(constant))
        else:  # a set's order changes from process to process
            digest.update(repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant).encode())
    return digest.digest()
