"""What a results folder remembers of the study that filled it: its text, its code and its provenance."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from langbench.errors import InputError
from langbench.store.database import has_tables, reading

_QUOTED_PATH = re.compile(r"""['"]([^'"]+\.[A-Za-z]\w*)['"]""")


@dataclass(frozen=True)
class Session:
    """One call of `run`."""

    study: str
    provenance: Mapping[str, Any] = field(default_factory=dict)
    plugins: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By each plugin file's name, the text of that file and of its helpers."""
    folder: str = ""
    """In a merged folder, the name of the folder that it came from."""

    @property
    def keys(self) -> dict[str, Any]:
        """The study's keys. There are none where a study given in Python holds values that TOML cannot."""
        try:
            keys = tomllib.loads(self.study)
        except tomllib.TOMLDecodeError:
            return {}
        return keys | {"problems": [keys["problems"]]} if isinstance(keys.get("problems"), dict) else keys

    @property
    def models(self) -> Mapping[str, Mapping[str, str]]:
        """By each model file's path in the study, the text of that file and of its helpers."""
        return self.provenance.get("models", {})

    @property
    def needed(self) -> list[str]:
        """The paths in the study of the files that are not stored: its data, references and compiled models."""
        paths = (path for problem in self.keys.get("problems", []) for path in _paths(problem))
        return [path for path in dict.fromkeys(paths) if path not in self.models]


def _paths(problem: Mapping[str, Any]) -> Iterator[str]:
    reference = problem.get("reference")
    given = [problem.get("data"), problem.get("posteriordb"), *(reference if type(reference) is list else [reference])]
    yield from (path for path in given if isinstance(path, str))
    for key in ("density", "model"):
        yield from _QUOTED_PATH.findall(str(problem.get(key, "")))


def latest_sessions(folder: Path) -> list[Session]:
    """The session that last ran in the folder or, if it was merged since, that of each folder that went into it."""
    with reading(folder) as db:
        if not has_tables(db):
            raise InputError(f"{folder} holds no study yet")
        query = "SELECT study, provenance, plugins FROM sessions"
        last = parse_session(*db.execute(f"{query} ORDER BY id DESC").fetchone())
        found = [
            replace(
                parse_session(*db.execute(f"{query} WHERE id = ?", [part["session"]]).fetchone()), folder=part["folder"]
            )
            for part in last.provenance.get("merged", [])
        ]
        return found or [last]


def parse_session(study: str, provenance: str, plugins: str) -> Session:
    """A session from its row of the store."""
    return Session(study, json.loads(provenance), json.loads(plugins))


def stored_labels(session: Session) -> list[tuple[str, str]]:
    """The pairs of method and label in the session's study, or those that a merge settled on."""
    table = session.provenance["labels"] if "merged" in session.provenance else session.keys.get("labels")
    return [pair for pair in table.items() if isinstance(pair[1], str)] if isinstance(table, Mapping) else []
