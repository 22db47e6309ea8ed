"""Imports a plugin file and its helpers into a package of their own, named by a hash of their content.

So an edit gives new modules, helpers of the same name in two folders never meet, no stale bytecode is read, and the
code that runs is the code that was hashed. The names are the same on every machine, as pickles and cached kernels need.
"""

import builtins
import hashlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from langbench.registry.imports import module_name, plugin_sources


def plugin_paths(plugins: Iterable[str | os.PathLike[str]] | None) -> list[Path]:
    """Read an argument `plugins`, which may be one file or several."""
    files = [plugins] if isinstance(plugins, str | os.PathLike) else plugins or ()
    return [Path(file).expanduser() for file in files]


def digest(sources: Mapping[str, bytes]) -> str:
    """A hash of named pieces of source, whatever their order and, for Python's, whatever their line ends."""
    texts = {name: text.replace(b"\r\n", b"\n") if name.endswith(".py") else text for name, text in sources.items()}
    pieces = sorted((name, hashlib.sha256(text).hexdigest()) for name, text in texts.items())
    return hashlib.sha256(repr(pieces).encode()).hexdigest()


def unpacked(sources: Mapping[str, bytes]) -> Path:
    """Write these files to a temporary folder, once in each process, and return the first one's path."""
    folder = Path(_scratch().name, digest(sources))
    if not folder.exists():
        for relative, content in sources.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content)
    return folder / next(iter(sources))


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="langbench-files-", ignore_cleanup_errors=True)


class Snapshot(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """One version of a plugin file and its helpers, and the importer that serves it from memory."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.sources = plugin_sources(file)
        self.package = f"langbench_plugin_{digest(self.sources)[:16]}"
        stem = re.sub(r"\W", "_", file.stem)
        self.main = f"{self.package}.{stem}"
        helpers = [path for path in self.sources if path != file.name]
        self.paths = {f"{self.package}.{module_name(path)}": path for path in helpers} | {self.main: file.name}
        self.local = {module_name(path).partition(".")[0] for path in helpers}
        # A helper may import the plugin back; but blackjax.py that imports blackjax means the library.
        if helpers and not _installed(stem, file):
            self.local.add(stem)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name in self.paths:
            return importlib.util.spec_from_file_location(name, self.get_filename(name), loader=self)
        if any(known.startswith(f"{name}.") for known in self.paths):
            return importlib.machinery.ModuleSpec(name, None, is_package=True)
        return None

    def is_package(self, name: str) -> bool:
        return self.paths[name].endswith("/__init__.py")

    def get_filename(self, name: str) -> str:
        return str(self.file.parent / self.paths[name])

    def get_data(self, path: str) -> bytes:
        return self.sources[Path(path).relative_to(self.file.parent).as_posix()]

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        super().exec_module(module)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self.local:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]

    def discard(self) -> None:
        sys.meta_path.remove(self)
        for name in [name for name in sys.modules if name.partition(".")[0] == self.package]:
            del sys.modules[name]


def _installed(name: str, file: Path) -> bool:
    spec = importlib.machinery.PathFinder.find_spec(name)
    return name in sys.stdlib_module_names or bool(spec and spec.origin and Path(spec.origin).resolve() != file)


def snapshot_of(module: str) -> Snapshot | None:
    """The plugin file that a module was loaded from, if it was."""
    package = module.partition(".")[0]
    return next((found for found in sys.meta_path if isinstance(found, Snapshot) and found.package == package), None)


def import_file(file: Path) -> ModuleType:
    """The module of a plugin file as it now is; the same object until it or a helper changes."""
    snapshot = Snapshot(file.resolve())
    loaded = snapshot_of(snapshot.package)
    if loaded and loaded.file != snapshot.file:
        loaded.discard()  # a copy elsewhere has another __file__
        loaded = None
    if loaded is None:
        sys.meta_path.insert(0, snapshot)
        linecache.checkcache()  # or an error would quote a line from before the edit
    return importlib.import_module(snapshot.main)
