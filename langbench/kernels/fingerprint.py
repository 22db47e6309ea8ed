"""What a function reaches, and a hash of it, taken from the objects in memory rather than from files.

Something whose content cannot be read, such as a pointer to a C function, makes the hash unlike any other.
Code that reaches it is then never shared between kernels, cached on disk or matched with a stored run.
"""

import copyreg
import dis
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import BaseModel

_LIBRARIES = sys.stdlib_module_names | {"jax", "llvmlite", "numba", "numpy", "pandas", "pydantic", "scipy"}
_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANTS = (bool, int, float, complex, str, bytes, type(None))
_UNREADABLE = object()
_ONE_OFF = "once_"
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
    seen: dict[Any, tuple[int, Any]] = {}
    todo: list[tuple[Any, tuple[str, ...]]] = [(root, ()) for root in roots]
    while todo:
        thing, names = todo.pop()
        if _is_constant(thing):
            yield thing
            continue
        # Whether two equal tuples are one object differs between processes, so tuples are always walked again.
        if not isinstance(thing, tuple | frozenset):
            key = (id(thing), names) if isinstance(thing, ModuleType) else id(thing)
            if key in seen:
                yield f"item {seen[key][0]} again"
                continue
            seen[key] = len(seen), thing
        label, members = _contents(thing, names)
        yield label
        yield len(members)
        if isinstance(label, FunctionType):
            names = names_in(label.__code__)[1]
        todo += [(member, names) for member in members]


def fingerprint(*roots: Any) -> str:
    """A hash of the code and constants that functions and classes can reach; a one-off if any of it is unreadable."""
    digest = hashlib.sha256()
    for thing in reachable(*roots):
        if thing is _UNREADABLE:
            return _ONE_OFF + uuid.uuid4().hex
        if isinstance(thing, FunctionType):
            digest.update(_code_digest(thing.__code__))
        elif isinstance(thing, np.ndarray | np.generic):
            digest.update(f"{thing.dtype}{thing.shape}".encode() + thing.tobytes())
        else:
            digest.update(repr(thing.__name__ if isinstance(thing, type) else thing).encode() + b",")
    return digest.hexdigest()[:24]


def is_one_off(digest: str) -> bool:
    """Whether a fingerprint says nothing about the code, so that nothing may be filed under it for later."""
    return digest.startswith(_ONE_OFF)


def kernel_fingerprint(kernel: Any) -> str:
    """The fingerprint, worked out again only if a name that the kernel reads has been rebound since."""
    digest, bindings = _remembered.get(kernel, ("", None))
    if bindings is None or any(read() is not value for read, value in bindings):
        _remembered[kernel] = digest, _ = fingerprint(kernel), _bindings(kernel)
    return digest


def _bindings(kernel: Any) -> list[tuple[Callable[[], Any], Any]] | None:
    """A reader of each variable that the kernel uses, with its value; None if one can change without rebinding."""
    readers: list[Callable[[], Any]] = []
    for thing in reachable(kernel):
        if isinstance(thing, FunctionType):
            readers += [partial(thing.__globals__.get, name) for name in names_in(thing.__code__)[0]]
            readers += [partial(getattr, cell, "cell_contents") for cell in _bound_cells(thing)]
    bindings = [(read, read()) for read in readers]
    return bindings if all(_immutable(value) for _, value in bindings) else None


def _immutable(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return in_library(value)
    if isinstance(value, tuple):
        return all(map(_immutable, value))
    return callable(value) or isinstance(value, (*_CONSTANTS, np.number, np.bool_))


def _is_constant(thing: Any) -> bool:
    return type(thing) in _CONSTANTS or (isinstance(thing, np.ndarray | np.generic) and not thing.dtype.hasobject)


def _bound_cells(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable is not bound yet.
            _ = cell.cell_contents
            yield cell


def _contents(thing: Any, names: tuple[str, ...]) -> tuple[Any, list[Any]]:
    """What stands for an object in the hash, and the objects that it holds. `names` are the attributes in use."""
    kind = type(thing)
    if isinstance(thing, tuple | list):
        return "sequence", [kind, *thing]
    if isinstance(thing, dict | MappingProxyType):
        return "mapping", list(thing.items())
    if isinstance(thing, set | frozenset):
        return "set", sorted(thing, key=repr)
    if isinstance(thing, ModuleType):
        if in_library(thing):
            return thing.__name__, []
        return "module", [(name, vars(thing)[name]) for name in names if name in vars(thing)]
    if isinstance(thing, FunctionType):
        return _function_contents(thing)
    if isinstance(thing, type):
        return (f"{thing.__module__}.{thing.__qualname__}", []) if in_library(thing) else (thing, _class_members(thing))
    if isinstance(thing, BaseModel):
        return "instance", [kind, vars(thing), thing.__pydantic_private__]
    if kind.__module__.startswith("llvmlite.ir"):
        return str(thing), []
    if kind.__module__.startswith("numba.core.types"):
        return "type", [kind, thing.key]
    if kind.__module__ == "numba.core.ccallback":
        return _UNREADABLE, []
    if in_library(kind) and (inner := _wrapped(thing)):
        return "wrapper", [inner]
    return _pickled_contents(thing)


def _wrapped(thing: Any) -> Any:
    if isinstance(thing, property):
        return thing.fget
    if isinstance(thing, cached_property):
        return thing.func
    return getattr(thing, "__wrapped__", None) if callable(thing) or isinstance(thing, classmethod) else None


def _pickled_contents(thing: Any) -> tuple[Any, list[Any]]:
    """An object is readable if pickle could rebuild it: from its name, or from a constructor and a state."""
    try:
        reducer = copyreg.dispatch_table.get(type(thing))
        recipe = reducer(thing) if reducer else thing.__reduce_ex__(4)
        if isinstance(recipe, str):
            return pickle.dumps(thing, protocol=4), []
        return "instance", [list(item) if isinstance(item, Iterator) else item for item in recipe]
    except Exception:  # Each class refuses in its own way.
        return _UNREADABLE, []


def _function_contents(function: FunctionType) -> tuple[Any, list[Any]]:
    cells = [cell.cell_contents for cell in _bound_cells(function)]
    home = str(function.__globals__.get("__name__"))
    if home.partition(".")[0] in _LIBRARIES:
        # A closure that a library made, as a decorator does, differs from its siblings only by what it holds.
        importable = getattr(sys.modules.get(function.__module__), function.__qualname__, None) is function
        label = f"{home}.{function.__code__.co_qualname} as {function.__qualname__}"
        return label, [] if importable and in_library(function) else cells
    read = [function.__globals__.get(name) for name in names_in(function.__code__)[0]]
    if _in_core(home):  # The core's other globals are caches.
        read = [v for v in read if callable(v) or _is_constant(v) or isinstance(v, tuple | ModuleType)]
    return function, [*cells, function.__defaults__, function.__kwdefaults__, *read, *_overloads(function)]


def _overloads(function: FunctionType) -> list[Any]:
    """The code that numba compiles in place of a user's function. The core's is hashed with the core's files."""
    templates = sys.modules.get("numba.core.typing.templates")
    if templates is None or _in_core(function.__module__):
        return []
    return _overloads_by_id(len(templates.builtin_registry.globals)).get(id(function), [])


@lru_cache(maxsize=1)
def _overloads_by_id(count: int) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    for value, kind in sys.modules["numba.core.typing.templates"].builtin_registry.globals[:count]:
        for template in getattr(kind, "templates", ()):
            found.setdefault(id(value), []).append(getattr(template, "_overload_func", template))
    return found


def _class_members(cls: type) -> list[Any]:
    if _in_core(cls.__module__):
        return []  # It is hashed with the core's files.
    own = sorted(
        (key, value)
        for key, value in vars(cls).items()
        if not key.startswith(("__", "_abc", "model_")) or _is_special_method(key, value)
    )
    fields = cls.model_fields.items() if issubclass(cls, BaseModel) else ()
    return [*cls.__bases__, *own, *((key, str(field.default)) for key, field in fields)]


def _is_special_method(key: str, value: Any) -> bool:
    """The function that Python 3.14 makes of a class's annotations is none: it holds the whole namespace."""
    return key.startswith("__") and isinstance(value, FunctionType) and not key.startswith("__annotate")


def _in_core(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "langbench"


@lru_cache(maxsize=4096)
def _code_digest(code: CodeType) -> bytes:
    digest = hashlib.sha256(code.co_code + repr((code.co_names, code.co_varnames, code.co_freevars)).encode())
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            digest.update(_code_digest(constant))
        else:  # a set's order changes from process to process
            digest.update(repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant).encode())
    return digest.digest()
