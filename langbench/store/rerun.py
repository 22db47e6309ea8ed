"""The study that a results folder holds, with its stored code, ready to be run again."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from langbench.errors import InputError
from langbench.registry import Registry
from langbench.registry.files import plugin_paths, unpacked
from langbench.store.database import FILE
from langbench.store.provenance import provenance
from langbench.store.sessions import Session, latest_sessions
from langbench.studies.plan import Plan, StudyLike, plan_study
from langbench.studies.source import DATA_IN_MEMORY, Source
from langbench.wording import note, shorten

Files = Iterable[str | os.PathLike[str]]


def results_folder(study: StudyLike, plugins: Files) -> Path | None:
    """The folder, if the study is named by one. A built-in study's name wins over a folder's."""
    if isinstance(study, Mapping) or not os.path.isfile((folder := Path(os.path.expanduser(study))) / FILE):
        return None
    return None if os.fspath(study).lower() in Registry.load(plugins, warn=False).studies else folder


def plan_stored(folder: Path, plugins: Files, added: Sequence[Any]) -> Plan:
    """Plan the folder's study, which runs its stored code. A plugin file that is given replaces one of its name."""
    session, given = _only_session(folder), plugin_paths(plugins)
    source = _with_files(Source(f"the study in {folder}", session.study, session.keys, folder), session)
    stored = {name: texts for name, texts in session.plugins.items() if name not in {file.name for file in given}}
    models = {Path(written): _unpacked(texts) for written, texts in session.models.items()}
    files = tuple(_unpacked(texts, PurePosixPath(name).parent) for name, texts in stored.items())
    if code := [*stored, *session.models]:
        note(f"This runs the code that is stored in {folder}: {', '.join(code)}. `langbench report` shows it.")
    plan = plan_study(replace(source, moved={**source.moved, **models}, plugins=files), given, added)
    _warn_of_changes(session.provenance, provenance(plan, ""), folder)
    return plan


def _only_session(folder: Path) -> Session:
    session, *others = latest_sessions(folder)
    if any(other.study != session.study for other in others):
        raise InputError(
            f"{folder} was merged from different studies. Run again each folder that went into it, or each study "
            "that its report.html gives under Provenance, and merge the results."
        )
    if DATA_IN_MEMORY in session.study or not session.keys:
        raise InputError(f"the study in {folder} was given its data in Python, and the folder does not hold them")
    return session


def _with_files(source: Source, session: Session) -> Source:
    """Find the files that are not stored: in the folder, here or beside it, by their paths or by their bare names."""
    homes = [source.folder, Path(), source.folder.resolve().parent]
    names = {written: PureWindowsPath(written).name for written in session.needed}  # It takes either slash.
    found, uses = {}, Counter(names.values())
    for written, name in names.items():
        forms = [os.path.expanduser(written), *[name] * (uses[name] == 1)]
        if paths := [home / form for form in forms for home in homes if os.path.exists(home / form)]:
            found[Path(written)] = paths[0]
    if missing := [written for written in names if Path(written) not in found]:
        raise InputError(
            f"{source.name} needs {', '.join(map(shorten, missing))}, which the folder does not hold. Put "
            f"{'them' if missing[1:] else 'it'} in {source.folder}, or in the working directory."
        )
    return replace(source, moved=found)


def _unpacked(texts: Mapping[str, str], within: PurePosixPath | None = None) -> Path:
    """Write a file and its helpers to a temporary folder, and return the file's path."""
    prefix = within.relative_to(within.anchor) if within else PurePosixPath()
    sources = {str(prefix / name): text.encode() for name, text in texts.items()}
    if not sources or any(PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts for name in sources):
        raise InputError(f"the folder is damaged: its files {shorten(', '.join(sources))} cannot be unpacked")
    return unpacked(sources)


def _warn_of_changes(then: Mapping[str, Any], now: Mapping[str, Any], folder: Path) -> None:
    """Say why the new runs may not repeat the stored ones."""
    for line in (line for digest, line in now["data"].items() if digest not in then.get("data", now["data"])):
        warnings.warn(f"these are not the data that {folder} was run on: {line}", stacklevel=2)
    before, after = ({"commit": each.get("commit"), **each.get("packages", {})} for each in (then, now))
    if changed := [f"{name} {old}" for name, old in before.items() if old and after.get(name) not in (None, old)]:
        warnings.warn(f"the results may differ, since {folder} was run with {', '.join(changed)}", stacklevel=2)
