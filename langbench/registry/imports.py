"""Which source files a module imports, found without running it."""

import ast
import functools
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

NEVER_LOCAL = sys.stdlib_module_names | {"langbench", "langbench_standard"}


def module_name(relative: str) -> str:
    """The dotted name of a file, given by its path from the folder that imports start in."""
    return relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def locate(folder: Path, name: str) -> str | None:
    """The path from `folder` of the module's source."""
    stem = name.replace(".", "/")
    return next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if (folder / path).is_file()), None)


@functools.lru_cache(maxsize=1024)
def imported(relative: str, source: bytes) -> tuple[str, ...]:
    """Every dotted name that an import anywhere in the file might load, packages before their modules."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return ()  # importing the file reports this, with its line
    names = [name.split(".") for name in _names(tree, PurePosixPath(relative).parent.parts)]
    return tuple(dict.fromkeys(".".join(name[:end]) for name in names for end in range(1, len(name) + 1)))


def _names(tree: ast.AST, package: tuple[str, ...]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, (*base, node.module, alias.name))) for alias in node.names)


def plugin_sources(file: str | Path) -> dict[str, bytes]:
    """A plugin file, then the helpers beside it that it imports, by their paths from its folder."""
    file = Path(file)
    sources = {file.name: file.read_bytes()}
    queue = [file.name]
    for relative in queue:
        for name in imported(relative, sources[relative]):
            found = None if name.partition(".")[0] in NEVER_LOCAL else locate(file.parent, name)
            if found and found not in sources:
                sources[found] = (file.parent / found).read_bytes()
                queue.append(found)
    return sources
