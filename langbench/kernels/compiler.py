"""Compiles a plain function with everything that it calls, and caches it on disk by content."""

import dis
import hashlib
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
from numba.core.errors import NumbaError, NumbaPerformanceWarning, UnsupportedBytecodeError
from numba.core.registry import cpu_target
from numba.extending import is_jitted

from langbench.errors import CompileError
from langbench.kernels import clock
from langbench.kernels.concurrency import compiling_alone
from langbench.kernels.fingerprint import fingerprint, in_library, is_one_off, names_in, reachable
from langbench.kernels.inlining import ForInlining, link_environments
from langbench.kernels.kernel_cache import TAG_LENGTH, CachedDispatcher
from langbench.kernels.move import make_move
from langbench.parts.transition import Move

# Loops stay scalar without either option; fastmath=True would also delete the tests for NaN.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_INLINE = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": ForInlining}

compile_listeners: list[Callable[[bool], None]] = []
"""Each is called with True when a compilation starts, and with False when it ends."""

_CORE = Path(__file__).parent.parent
_compiled: dict[tuple[str, str], Any] = {}


@contextmanager
def compiling() -> Iterator[None]:
    """Set a compilation apart from the run's seconds and from its timeout."""
    with clock.Paused(compiling=True):
        for listener in compile_listeners:
            listener(True)
        try:
            yield
        finally:
            for listener in compile_listeners:
                listener(False)


def compile_function(
    function: Callable[..., Any], signature: str, variant: str = "", for_c: bool = False, nogil: bool = False
) -> Any:
    """A numba dispatcher with one signature. `variant` names whatever affects the code unseen by the hash.

    With `for_c` it also has an entry that C can call. With `nogil` it lets go of Python's lock while it runs.
    """
    key = (fingerprint(function), signature + variant + "nogil" * nogil)
    if key not in _compiled:
        with compiling(), compiling_alone():
            if key not in _compiled:  # Another thread may have compiled it meanwhile.
                options = {"no_cfunc_wrapper": not for_c, "nogil": nogil}
                _compiled[key] = _compile(function, signature, repr(key), not is_one_off(key[0]), options)
    return _compiled[key]


def compiled(signature: str, nogil: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate one of the engine's own functions, to compile it on first use."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        dispatcher = cache(lambda: compile_function(function, signature, nogil=nogil))
        return wraps(function)(lambda *arguments: dispatcher()(*arguments))

    return decorate


def _compile(function: Callable[..., Any], signature: str, key: str, cache: bool, options: dict[str, bool]) -> Any:
    # numba's own cache misses an edit to a callee, so the hash goes in the name that the cache is filed under.
    # The files cover code that numba reaches unseen (overloads, intrinsics); the CPU keeps hosts that share a
    # cache from racing for one index.
    sources = [thing for thing in reachable(function) if isinstance(thing, FunctionType)]
    files = sorted({Path(source.__code__.co_filename) for source in sources} | _extensions())
    digest = hashlib.sha256(f"{key}{cpu_target.target_context.codegen().magic_tuple()}".encode())
    for file in filter(Path.is_file, files):
        digest.update(file.read_bytes())
    tag, options = digest.hexdigest()[:TAG_LENGTH], OPTIONS | {"nopython": True, **options}
    # Loading needs neither the functions that it calls nor numba's own library, which is slow to import.
    if cache and not function.__closure__:
        dispatcher = CachedDispatcher(_tagged(function, tag, {}, ()), targetoptions=options)
        if dispatcher.load(signature):
            return dispatcher
    cpu_target.target_context.refresh()
    try:
        with warnings.catch_warnings(action="ignore", category=NumbaPerformanceWarning):
            dispatcher = CachedDispatcher(_Copier(tag).copy(function), targetoptions=options)
            if cache:
                dispatcher.enable_caching()
            dispatcher.compile(signature)
            dispatcher.disable_compile()
            link_environments(dispatcher)
            return dispatcher
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise CompileError(_explain(str(error), sources)) from None


@cache
def _extensions() -> frozenset[Path]:
    """The engine's files that extend or configure numba."""
    return frozenset(
        file for file in _CORE.glob("kernels/*.py") if re.search(rb"(from|import) numba", file.read_bytes())
    )


class _Copier:
    """Copies a function with each plain function that it reaches replaced by one that numba inlines.

    The author's functions stay plain Python, and a copy never outlives the globals that it was made from.
    """

    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._done: dict[Any, Any] = {}

    def copy(self, function: Any) -> FunctionType:
        read, names = names_in(function.__code__)
        scope = {name: self._convert(value, names) for name, value in function.__globals__.items() if name in read}
        cells = tuple(CellType(self._convert(cell.cell_contents, names)) for cell in function.__closure__ or ())
        return _tagged(function, self._tag, scope, cells)

    def _convert(self, value: Any, names: tuple[str, ...]) -> Any:
        value = make_move if value is Move else value
        value = value.py_func if is_jitted(value) else value
        if not isinstance(value, FunctionType | ModuleType) or in_library(value):
            return value
        if isinstance(value, ModuleType):
            if (value, names) not in self._done:
                twin = self._done[value, names] = ModuleType(value.__name__)
                vars(twin).update({k: self._convert(getattr(value, k), names) for k in names if hasattr(value, k)})
            return self._done[value, names]
        if value not in self._done:
            self._done[value] = value
            if not _known_to_numba(value):
                self._done[value] = numba.njit(self.copy(value), **_INLINE, **OPTIONS)
        return self._done[value]


def _tagged(function: Any, tag: str, scope: dict[str, Any], cells: tuple[CellType, ...]) -> FunctionType:
    """The function with these globals and this closure, under the name that its code is cached by."""
    scope = scope | {"__name__": __name__, "__builtins__": __builtins__}
    twin = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    twin.__qualname__ = f"{function.__name__}_{tag}"
    return twin


def _known_to_numba(function: FunctionType) -> bool:
    try:
        cpu_target.typing_context.resolve_value_type(function)
    except (ValueError, NumbaError):
        return False
    return True


def _explain(report: str, sources: list[FunctionType]) -> str:
    """The cause and the author's line, out of numba's report."""
    report = re.sub(r"\x1b\[[0-9;]*m", "", report)
    lines = (line.strip() for line in report.splitlines())
    cause = next((line for line in lines if line and not line.startswith("Failed in ")), "numba gave no reason")
    own = {Path(source.__code__.co_filename).resolve() for source in sources}
    place = "a kernel"
    for file, number, text in re.findall(r'File "(.+)", line (\d+):\n(?:.*\n)*?(.*)\n\s*\^', report):
        path = Path(file).resolve()
        if path in own and not path.is_relative_to(_CORE.resolve()):
            place = f"{path.name}, line {number}, `{text.strip()}`"
            break
    if unknown := re.search(r"name '(\w+)' is not defined", cause):  # numba gives no line for this one
        place = next(_uses(unknown[1], sources), place)
        return f"numba cannot compile {place}: the name {unknown[1]} is not defined."
    # Every other plain function has been replaced by one that numba knows.
    if (untyped := re.search(r"Untyped global name '(\w+)'", cause)) and untyped[1] in {s.__name__ for s in sources}:
        return (
            f"numba cannot compile {place}: {untyped[1]} calls itself, and a kernel cannot recurse. "
            "Write it as a loop, or set `compiled = False` on the part to run it as ordinary Python."
        )
    return (
        f"numba cannot compile {place}: {cause.rstrip(':.')}. "
        "A kernel may use numbers, NumPy arrays, `math` and other plain functions; "
        "set `compiled = False` on the part to run it as ordinary Python."
    )


def _uses(name: str, sources: list[FunctionType]) -> Iterator[str]:
    for source in sources:
        for step in dis.get_instructions(source):
            if (step.opname, step.argval) == ("LOAD_GLOBAL", name) and step.positions:
                yield f"{Path(source.__code__.co_filename).name}, line {step.positions.lineno}"
