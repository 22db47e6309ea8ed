"""What to tell a user who gives `run` a model or its data in place of a study."""

from contextlib import suppress
from pathlib import Path

from langbench.registry import Registry
from langbench.registry.grammar import leading_name
from langbench.registry.model_files import FileDensity

_MODELS = (".stan", ".py", ".so", ".dll", ".dylib")
_DATA = (".json", ".zip", ".csv", ".tsv", ".parquet", ".r", ".gz")
_HEAD_BYTES = 100_000


def pointer_to_race(study: str, registry: Registry) -> str | None:
    """The message, or None if it may be meant for a study."""
    path, kinds = Path(study), registry.kinds_of(leading_name(study))
    if path.suffix.lower() in _MODELS:
        what, arguments = "a model", f'[DATA] --density "{_reader(path, registry)}({study!r})"'
    elif path.suffix.lower() in _DATA:
        what, arguments = "a file of data", f"{study} --density D (or --model M)"
    elif "density" in kinds:
        what, arguments = "a density", f'[DATA] --density "{study}"'
    elif "model" in kinds:
        what, arguments = "a model", f'DATA --model "{study}"'
    else:
        return None
    return f"{study} is {what}, not a study file. To find which sampler suits it, run: langbench race {arguments}"


def _reader(path: Path, registry: Registry) -> str:
    """The density that is named like the file's suffix, or like a library that the file imports."""
    names = [part.name for part in registry.parts if issubclass(part, FileDensity)]
    head = b""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    imported = (name for name in names if any(f"{word} {name}".encode() in head for word in ("import", "from")))
    return next((name for name in names if path.suffix.lower() == f".{name}"), next(imported, "LANGUAGE"))
