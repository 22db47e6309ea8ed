"""The hooks that a plugin implements."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pluggy

from langbench.parts.base import Part

hookspec = pluggy.HookspecMarker("langbench")
hookimpl = pluggy.HookimplMarker("langbench")


class Hooks:
    @hookspec
    def langbench_parts(self) -> Iterable[type[Part]]:
        """The classes of the plugin's parts."""
        raise NotImplementedError

    @hookspec
    def langbench_fallback_parts(self) -> Iterable[type[Part]]:
        """Classes that give up their name, without a warning, to any other plugin's part of that name."""
        raise NotImplementedError

    @hookspec
    def langbench_defaults(self) -> Mapping[str, type[Part]]:
        """The parts that commands use when the user names none, by role. The first plugin to fill a role keeps it."""
        raise NotImplementedError

    @hookspec
    def langbench_studies(self) -> Iterable[Path]:
        """Study files, which `langbench run` then knows by their stem."""
        raise NotImplementedError
