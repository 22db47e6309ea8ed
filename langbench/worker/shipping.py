"""What a worker needs before it can measure a study's runs, packed once by the client and checked on arrival."""

import io
import json
import os
import pickle
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import cloudpickle
import numpy as np

from langbench.errors import InputError
from langbench.parts.base import Part
from langbench.parts.study import StudyKind
from langbench.registry import Registry, register, registered
from langbench.registry.files import digest, import_file, snapshot_of
from langbench.registry.imports import plugin_sources
from langbench.registry.loading import CORE, LIBRARIES
from langbench.registry.sources import source_digest
from langbench.studies.plan import Plan
from langbench.worker.stopping import Mismatch

_SHAPE_BYTES = 64
"""A multiple of eight, which keeps the numbers after it aligned."""


class PartsInUse(Protocol):
    """The classes that some work needs, with the registry and the plugin files that gave them. A `Plan` is one."""

    @property
    def classes(self) -> Sequence[type[Part]]: ...
    @property
    def registry(self) -> Registry: ...
    @property
    def plugins(self) -> Sequence[Path]: ...


@dataclass(frozen=True)
class Shipment:
    """A study as a worker has it."""

    kind: type[StudyKind]
    seed: int
    classes: Sequence[type[Part]]


def installation() -> dict[str, str]:
    """What must be equal on the client and every worker, whatever the study."""
    patterns = ("cluster/*.py", "worker/*.py", "store/*.py", "studies/identity.py")
    files = {file.relative_to(CORE).as_posix(): file for pattern in patterns for file in CORE.glob(pattern)}
    source = digest({name: file.read_bytes() for name, file in files.items()} | {"": source_digest([]).encode()})
    return {
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "langbench": f"{version('langbench')} (source {source[:8]})",
    }


def pack_study(plan: Plan, in_place: bool) -> bytes:
    """Pack a study's parts and seed, in built-in types alone, so that any other langbench can say how it differs."""
    return pickle.dumps(pack_parts(plan, in_place) | {"seed": plan.seed, "kind": pack(plan.kind, plan)})


def unpack_study(packed: bytes, scratch: Path) -> Shipment:
    """Load what `pack_study` packed. Raises Mismatch."""
    study = pickle.loads(packed)
    classes = unpack_parts(study, scratch)
    return Shipment(unpack(study["kind"], classes), study["seed"], classes)


def pack_parts(used: PartsInUse, in_place: bool) -> dict[str, Any]:
    """Pack what a worker needs in order to have the same classes of parts as the client.

    Parameters
    ----------
    used
        The classes, and where they came from.
    in_place
        Lets workers on this machine import a plugin file where it lies, beside any files that it reads.

    Returns
    -------
    dict
        Built-in types only, for `unpack_parts`.

    Raises
    ------
    InputError
        If a class that was given to `register` cannot be pickled.
    """
    live = [cls for cls in used.classes if cls in registered()]
    loaded = [file for file in used.plugins if str(file) in used.registry.origins.values()]
    snapshots = filter(None, (snapshot_of(import_file(file).__name__) for file in loaded))
    try:
        with _by_value(live):
            live_classes = cloudpickle.dumps(live)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        names = ", ".join(cls.name for cls in live)
        raise InputError(f"cannot send {names} to the workers: {error}. Use a plugin file, or workers=0.") from None
    return {
        "installation": installation(),
        "plugins": [(s.file.name, str(s.file) if in_place else None, dict(s.sources)) for s in snapshots],
        "live": live_classes,
        "parts": [(c.kind, c.name, _expected_source(c)) if _is_named(c, used) else None for c in used.classes],
    }


def unpack_parts(packed: Mapping[str, Any], scratch: Path) -> list[Any]:
    """Load on a worker what `pack_parts` packed. This registers classes, so use a process that serves one client.

    Parameters
    ----------
    packed
        The result of `pack_parts`.
    scratch
        An empty folder for the plugin files.

    Returns
    -------
    list
        The classes in the client's order, for `unpack`, with None for those that have no name in the registry.

    Raises
    ------
    Mismatch
        If this process's Python, langbench or installed plugins differ from the client's.
    """
    for name, here in installation().items():
        if here != packed["installation"][name]:
            raise Mismatch(f"has {name} {here}, and the client has {packed['installation'][name]}")
    files = [_plugin_file(scratch / str(index), *plugin) for index, plugin in enumerate(packed["plugins"])]
    Registry.load(files, warn=False)  # a registered class may extend one from a file
    for cls in pickle.loads(packed["live"]):
        register(cls)
    registry = Registry.load(files, warn=False)
    return [_find(registry, *part) if part else None for part in packed["parts"]]


def pack(value: Any, used: PartsInUse) -> bytes:
    """Pickle a value, naming each class in use by its position, as `unpack_parts` lists them."""
    positions = {id(cls): index for index, cls in enumerate(used.classes) if _is_named(cls, used)}

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, obj: Any) -> int | None:
            return positions.get(id(obj))

    buffer = io.BytesIO()
    Packer(buffer).dump(value)
    return buffer.getvalue()


def unpack(packed: bytes, classes: Sequence[type[Part]]) -> Any:
    """Load what `pack` pickled, given the classes from `unpack_parts`."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return classes[position]

    return Unpacker(io.BytesIO(packed)).load()


def _is_named(cls: type[Part], used: PartsInUse) -> bool:
    """Say whether the registry knows the class. One that a study kind or a wrapper makes for itself has no name."""
    return cls in used.registry.origins


def _expected_source(cls: type[Part]) -> str | None:
    """Return the digest that a worker's copy must have, or None for a class whose code is sent with it."""
    sent_by_value = cls in registered() and not _file_of(cls).startswith(LIBRARIES)
    return None if sent_by_value else source_digest([cls])


def _file_of(cls: type[Part]) -> str:
    return getattr(sys.modules.get(cls.__module__), "__file__", None) or ""


def _find(registry: Registry, kind: str, name: str, source: str | None) -> type[Part]:
    if not any((cls.kind, cls.name) == (kind, name) for cls in registry.parts):
        raise Mismatch("; ".join([f"lacks the plugin that gives the {kind} {name}", *registry.faults]))
    cls = registry.find(kind, name)
    if source and source_digest([cls]) != source:
        raise Mismatch(f"has another version of the {kind} {name}, from the plugin {registry.origins[cls]}")
    return cls


def _plugin_file(folder: Path, name: str, original: str | None, sources: Mapping[str, bytes]) -> Path:
    if original and os.path.isfile(original) and plugin_sources(Path(original)) == sources:
        return Path(original)
    for relative, content in sources.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(content)
    return folder / name


@contextmanager
def _by_value(classes: Sequence[type[Part]]) -> Iterator[None]:
    """Send the code of the modules beside a script or notebook, which a worker cannot import."""
    folders = {Path(file).resolve().parent if file else Path.cwd() for file in map(_file_of, classes)}
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if _lies_in(name, module, folders) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _lies_in(name: str, module: ModuleType, folders: set[Path]) -> bool:
    attributes = getattr(module, "__dict__", {})
    file = str(attributes.get("__file__"))
    if name.startswith("langbench") or attributes.get("__name__") != name:
        return False
    local = bool(folders) and file.endswith(".py") and not file.startswith(LIBRARIES)
    return local and any(Path(file).resolve().is_relative_to(folder) for folder in folders)


def pack_data(data: Any) -> bytes:
    """Pack an array as its shape and its numbers, or a density's fields as JSON."""
    if not isinstance(data, np.ndarray):
        return json.dumps(data).encode()
    return b"".join([json.dumps(data.shape).encode().ljust(_SHAPE_BYTES), np.ascontiguousarray(data).data])


def unpack_data(raw: bytes, rows: int) -> Any:
    """Load what `pack_data` packed, without copying an array. Data with no rows are a density's fields."""
    if not rows:
        return json.loads(raw)
    return np.frombuffer(raw, "<f8", offset=_SHAPE_BYTES).reshape(json.loads(raw[:_SHAPE_BYTES]))
