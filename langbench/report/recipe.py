"""How to run a study again from its page."""

import glob
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from langbench.store.sessions import Session


@dataclass(frozen=True)
class Recipe:
    """The command, the files that the page holds, by the paths to save them under, and those that it does not."""

    folder: str
    """For a part of a merged folder, where it came from."""
    command: str
    files: Mapping[str, str]
    wanted: list[str]
    data: list[str]
    """A line on what was read from each table."""


def recipe(session: Session) -> Recipe:
    """The recipe for the study of one session."""
    named = session.keys.get("plugins", [])
    paths = [PurePosixPath(path) for path in ([named] if isinstance(named, str) else named)]
    files, command = {"study.toml": session.study}, ["langbench", "run", "study.toml"]
    for name, sources in session.plugins.items():
        stored = PurePosixPath(name)
        alike = [path for path in paths if path.match(glob.escape(name)) or stored.match(glob.escape(str(path)))]
        written = max(alike, key=lambda path: len(path.parts), default=None)
        files |= {str((written or stored).parent / relative): text for relative, text in sources.items()}
        if not written:
            command += ["--plugin", name]
    for path, sources in session.models.items():
        files |= {str(PurePosixPath(path).parent / relative): text for relative, text in sources.items()}
    data = list(session.provenance.get("data", {}).values())
    return Recipe(session.folder, shlex.join(command), files, session.needed, data)
