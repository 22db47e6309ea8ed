"""What a results folder remembers of the study that filled it: its text, its plugins and its provenance."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from langbench.store.database import reading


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


def latest_sessions(folder: Path) -> list[Session]:
    """The session that last ran in the folder or, if it was merged since, that of each folder that went into it."""
    with reading(folder) as db:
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
