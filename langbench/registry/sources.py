"""A hash of the source that a run depends on, the same on every machine that has the same code."""

import functools
import importlib.util
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from importlib.metadata import entry_points
from pathlib import Path

from langbench.parts.base import Part, nested
from langbench.registry.files import digest, snapshot_of
from langbench.registry.imports import imported, locate
from langbench.registry.loading import CORE, LIBRARIES
from langbench.registry.notebook import registered

_MIDDLE = ("parts", "kernels", "target", "chains", "warmup", "harness", "ensemble", "truth")
MEASURING = (*(f"{layer}/*.py" for layer in _MIDDLE), "analysis/statistics.py", "registry/model_files.py")
"""The files of the core that a plugin can run while it measures."""

_read: dict[Path, tuple[ModuleSpec | None, bytes]] = {}


def source_digest(parts: Iterable[Part | type[Part]]) -> str:
    """Hash the parts, those they wrap, their base classes, the helpers that these import, and the engine."""
    classes = {
        cls for part in parts for cls in ([part] if isinstance(part, type) else [type(inner) for inner in nested(part)])
    }
    sources = {"langbench": _core_digest().encode()}
    for cls in classes:
        # A registered class may have no file, or one edited after its import, so its live code is hashed.
        live = cls in registered() or not _has_source(cls.__module__)
        if live:
            from langbench.kernels.fingerprint import fingerprint

            sources[f"{cls.kind}:{cls.name}"] = fingerprint(cls).encode()
        for base in cls.__mro__:
            top = base.__module__.partition(".")[0]
            if snapshot := snapshot_of(base.__module__):
                sources[snapshot.package] = b""  # the name is a hash of its files
                for relative, source in snapshot.sources.items():
                    own = {*snapshot.local, snapshot.file.stem}
                    outside = [name for name in imported(relative, source) if name.partition(".")[0] not in own]
                    _add_modules(outside, None, sources)
            elif not live or top in _plugin_packages():
                _add_modules([base.__module__], top if issubclass(base, Part) else None, sources)
    return digest(sources)


def _has_source(module: str) -> bool:
    file = str(getattr(sys.modules.get(module), "__file__", ""))
    return file.endswith(".py") and module not in ("__main__", "__mp_main__")


def _add_modules(names: Iterable[str], own_package: str | None, sources: dict[str, bytes]) -> None:
    """Add the modules, and all that they import. Libraries are left out, unless they are `own_package` or a plugin."""
    queue = list(names)
    for name in queue:
        top = name.partition(".")[0]
        folder = _folder(top)
        if folder is None or (
            str(folder).startswith(LIBRARIES) and top != own_package and top not in _plugin_packages()
        ):
            continue
        relative = locate(folder, name)
        if relative and relative not in sources:
            sources[relative] = _as_imported(name, folder / relative)
            queue.extend(imported(relative, sources[relative]))


def _as_imported(name: str, file: Path) -> bytes:
    """The file as it was first read, until its module is reloaded: a later edit is not the code that runs."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or file not in _read or _read[file][0] is not spec:
        _read[file] = spec, file.read_bytes()
    return _read[file][1]


def _folder(top: str) -> Path | None:
    """The folder that holds a top-level module or package."""
    if top in sys.stdlib_module_names or top in ("langbench", "__main__"):
        return None
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # a module made at run time
        return None
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).parent
    return Path(spec.origin).parent if spec and spec.origin else None


@functools.cache
def _plugin_packages() -> frozenset[str]:
    return frozenset(point.module.partition(".")[0] for point in entry_points(group="langbench"))


@functools.cache
def _core_digest() -> str:
    files = [file for pattern in MEASURING for file in CORE.glob(pattern)]
    return digest({file.relative_to(CORE).as_posix(): file.read_bytes() for file in files})
