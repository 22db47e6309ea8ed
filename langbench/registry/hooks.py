"""The hooks that a plugin implements."""

from collections.abc import Iterable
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
    def langbench_studies(self) -> Iterable[Path]:
        """Study files, which `langbench run` then knows by their stem."""
        raise NotImplementedError
