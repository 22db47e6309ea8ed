"""Every part and built-in study that is known, by kind and name."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from langbench.errors import InputError
from langbench.parts.base import Part
from langbench.parts.density import Density
from langbench.registry.companions import how_to_install
from langbench.registry.files import import_file, plugin_paths
from langbench.registry.grammar import construct, expand
from langbench.registry.loading import BrokenPlugin, load_plugin
from langbench.registry.notebook import KINDS, defect, registered
from langbench.registry.sources import source_digest
from langbench.wording import nearest, shorten

BUILT_IN = "standard"


class PluginWarning(UserWarning):
    """A plugin, or one of its parts, was left out."""


class Registry:
    """The built-in parts, then installed plugins, plugin files and registered classes. The first of a name is kept."""

    def __init__(self) -> None:
        self.parts: list[type[Part]] = []
        self.origins: dict[type[Part] | Path, str] = {}
        """The entry point or file that gave each part and study."""
        self.studies: dict[str, Path] = {}
        self.faults: list[str] = []
        """A sentence on each plugin or part that was left out."""
        self._names: dict[str, dict[str, type[Part]]] = {kind: {} for kind in KINDS}
        self._fallbacks: dict[Any, str] = {}
        self._defaults: dict[str, type[Part]] = {}

    @classmethod
    def load(cls, files: Iterable[str | os.PathLike[str]] = (), *, warn: bool = True) -> Registry:
        """Load every plugin as it now is. Each fault is also a PluginWarning, unless `warn` is off."""
        registry = cls()
        for point in sorted(entry_points(group="langbench"), key=lambda point: (point.name != BUILT_IN, point.name)):
            registry._add_plugin(point.name, point.load)
        # The sources are read at import, so that a later edit to a package is not hashed as the code that runs.
        if installed := [part for part in registry.parts if registry.origins[part] != BUILT_IN]:
            source_digest(installed)
        for path in {path.resolve(): path for path in plugin_paths(files)}.values():
            if not path.is_file():
                raise InputError(
                    f"the plugin {path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}"
                )
            registry._add_plugin(str(path), functools.partial(import_file, path))
        for part in registered():
            registry._add_part("register()", part)
        for part, origin in registry._fallbacks.items():
            if defect(part) or part.name.lower() not in registry._names[part.kind]:
                registry._add_part(origin, part)
        for fault in registry.faults if warn else ():
            warnings.warn(fault, PluginWarning, stacklevel=1)
        return registry

    def find(self, kind: str, name: str) -> type[Part]:
        """The class of this name, in any letter case."""
        if found := self._names[kind].get(name.lower()):
            return found
        advice = how_to_install(kind, name)
        if others := self.kinds_of(name):
            advice = f"{name} is the name of {' and '.join(map(_with_article, others))}. {advice}".rstrip()
        elif not advice:
            parts = self._names[kind].values()
            abbreviated = [part.name for part in parts if f"({name.upper()})" in (part.__doc__ or "")]
            advice = f"Did you mean {abbreviated[0]}?" if abbreviated else nearest(name, sorted(p.name for p in parts))
        faults = "".join(f"\nNote: {fault}" for fault in self.faults)
        raise InputError(f"unknown {kind} {shorten(name)}. {advice}{faults}")

    def kinds_of(self, name: str) -> list[str]:
        """The kinds that have a part of this name. A fallback part counts only where no other has the name."""
        return self.owners_of(name) or [kind for kind in KINDS if name.lower() in self._names[kind]]

    def owners_of(self, name: str) -> list[str]:
        """The kinds in which this name is taken, so that a new part could not have it."""
        found = {kind: self._names[kind].get(name.lower()) for kind in KINDS}
        return [kind for kind, part in found.items() if part and part not in self._fallbacks]

    def default(self, role: str) -> Any:
        """The part that fills a role when the user names none, whatever has since taken its name."""
        return construct(self.default_class(role), {})

    def default_class(self, role: str) -> type[Part]:
        return self._defaults[role]

    def build(self, kind: str, expression: str) -> list[tuple[str, Any]]:
        """Each part that the expression names, beside its text as written with sweeps expanded."""
        prefix, colon, rest = expression.partition(":")
        if colon and prefix.strip().lower() in KINDS:
            if prefix.strip().lower() != kind:
                raise InputError(f"{shorten(expression)} is given where {_with_article(kind)} is needed")
            expression = rest
        return expand(kind, expression, self.find)

    def one(self, kind: str, expression: str | Part) -> Any:
        """The single part that the expression names. A part of the right kind stands for itself."""
        if isinstance(expression, Part) and expression.kind == kind:
            return expression
        if not isinstance(expression, str):
            for cls in self._names[kind].values():
                if issubclass(cls, Density) and (adopted := cls.from_object(expression)) is not None:
                    return adopted
            raise InputError(f"give the {kind} by name, or as an instance of its class, not as {expression!r}")
        built = self.build(kind, expression)
        if len(built) > 1:
            raise InputError(f"{shorten(expression)} is a sweep of {len(built)}, but one {kind} is needed here")
        return built[0][1]

    def _add_plugin(self, origin: str, load: Callable[[], object]) -> None:
        try:
            parts, studies, fallbacks, defaults = load_plugin(load)
        except BrokenPlugin as reason:
            self.faults.append(f"the plugin {origin} {reason}")
            return
        for part in parts:
            self._add_part(origin, part)
        self._fallbacks |= dict.fromkeys(fallbacks, origin)
        self._defaults = dict(defaults) | self._defaults
        for study in studies:
            if not study.is_file():
                self.faults.append(f"the plugin {origin} names the study {study}, which does not exist")
            elif self.studies.setdefault(study.stem, study) != study:
                self.faults.append(f"the study {study.stem} from {origin} is left out: the name is in use")
            else:
                self.origins[study] = origin

    def _add_part(self, origin: str, part: Any) -> None:
        if cause := defect(part):
            self.faults.append(f"the plugin {origin} has a faulty part: {cause}")
            return
        holder = self._names[part.kind].setdefault(part.name.lower(), part)
        if holder is not part:
            self.faults.append(
                f"the {part.kind} {part.name} from {origin} is left out: the name is in use by the plugin "
                f"{self.origins[holder]}. Give the class {part.__name__} another name."
            )
        elif part not in self.origins:
            self.origins[part] = origin
            self.parts.append(part)


def build(kind: str, expression: str, plugins: Iterable[str | os.PathLike[str]] = ()) -> Any:
    """Build the part that an expression names.

    Parameters
    ----------
    kind : str
        The kind of part, such as "model".
    expression : str
        Such as "logistic(scale=2)".
    plugins : iterable of path
        Plugin files to load.

    Returns
    -------
    Part
        The part.

    Raises
    ------
    InputError
        If the kind is unknown, or the expression does not name exactly one valid part.
    """
    if kind not in KINDS:
        raise InputError(f"unknown kind {shorten(str(kind))}. {nearest(str(kind), KINDS)}")
    registry = Registry.load(plugins)
    registry.faults.append(
        "build knows only the plugin files that it is given. A study kind gets the study's own from study.build in "
        "`cases`, and passes the part on in the case's `parts`."
    )
    return registry.one(kind, expression)


def _with_article(kind: str) -> str:
    return f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}{' method' if kind == 'online' else ''}"
