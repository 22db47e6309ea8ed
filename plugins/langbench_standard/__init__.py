"""langbench's built-in parts, registered through the same hooks as anyone's."""

import importlib
import pkgutil
from pathlib import Path

from langbench.plugin import Part, hookimpl


@hookimpl
def langbench_parts() -> list[type[Part]]:
    """Every named part in this package, so that adding a file adds a part."""
    modules = [importlib.import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
    return [
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, Part)
        and member.__module__ == module.__name__
        and "name" in vars(member)
    ]


@hookimpl
def langbench_studies() -> list[Path]:
    """The study files that `langbench run` knows by name."""
    return sorted((Path(__file__).parent / "studies").glob("*.toml"))
