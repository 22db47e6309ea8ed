"""Plain descriptions of what the registry holds."""

import inspect
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from langbench.registry.catalogue import Registry
from langbench.registry.notebook import KINDS

STUDY_FILE = "study file"


@dataclass(frozen=True)
class Entry:
    """A part or a built-in study, as `langbench list` shows it.

    Parameters
    ----------
    kind, name : str
        Such as "scheme" and "euler".
    parameters : dict
        The default of each parameter. It is None where there is none, or where the parameter is tuned.
    summary : str
        The first paragraph of its docstring.
    plugin : str
        The plugin that provides it.
    """

    kind: str
    name: str
    parameters: dict[str, Any]
    summary: str
    plugin: str


def entries(registry: Registry) -> list[Entry]:
    """Every part, by kind and name, then the studies that are known by name."""
    parts = sorted(registry.parts, key=lambda part: (KINDS.index(part.kind), part.name))
    described = [
        Entry(
            part.kind,
            part.name,
            {key: _default(field) for key, field in part.model_fields.items()},
            " ".join(inspect.cleandoc(part.__doc__ or "").partition("\n\n")[0].split()),
            registry.origins[part],
        )
        for part in parts
    ]
    files = sorted(registry.studies.items())
    return described + [Entry(STUDY_FILE, name, {}, _heading(path), registry.origins[path]) for name, path in files]


def _default(field: FieldInfo) -> Any:
    value = None if field.is_required() else field.get_default(call_default_factory=True)
    return value if value is None or isinstance(value, int | float | str | tuple | list) else str(value)


def _heading(study: Path) -> str:
    """The first sentence of the comment that opens the file."""
    comment = re.match(r"(#.*\n)*", study.read_text(encoding="utf-8"))
    text = " ".join(line.lstrip("# ") for line in comment[0].splitlines()) if comment else ""
    return re.split(r"(?<=[.?]) ", text, maxsplit=1)[0]
