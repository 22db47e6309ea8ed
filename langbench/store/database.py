"""The results folder's format, one SQLite file of JSON text, and how it is read. See docs/study-files.md."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from langbench.errors import InputError
from langbench.store.columns import collect
from langbench.store.locks import LOCK_FILE, require_locks
from langbench.store.rows import RETRIED

FORMAT = 1
FILE = "results.sqlite"
APPLICATION = int.from_bytes(b"LGVB")
TABLES = {
    "sessions": "(id INTEGER PRIMARY KEY, kind TEXT, study TEXT, provenance TEXT, plugins TEXT)",
    "problems": "(id INTEGER PRIMARY KEY, columns TEXT)",
    "cases": "(id INTEGER PRIMARY KEY, key TEXT UNIQUE, problem INTEGER, columns TEXT)",
    "plan": "(position INTEGER PRIMARY KEY, case_id INTEGER, replicates INTEGER)",
    "runs": "(case_id INTEGER, replicate INTEGER, session INTEGER, status TEXT, seconds REAL, row TEXT,"
    " PRIMARY KEY (case_id, replicate))",
}
_CURRENT = "plan CROSS JOIN runs ON runs.case_id = plan.case_id AND runs.replicate < plan.replicates"
_ACCESS_ERRORS = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PERM),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PROTOCOL),
)
"""These errors mean that the file could not be reached, not that it is damaged."""
_COLUMNS = (
    *("task", "problem", "model", "prior", "n", "p", "names", "theta", "dataset", "replicate", "status", "message"),
    *("seconds", "cpu_seconds", "load_seconds", "host", "cpu", "threads"),
)


@dataclass(frozen=True)
class Stored:
    """The study as last run."""

    kind: str
    study: str
    provenance: Mapping[str, Any]
    planned: int
    columns: dict[str, Any]


Finished = dict[str, dict[int, float]]
"""By a case's key, the seconds of each replicate that need not run again."""


def finished(folder: Path) -> Finished:
    found: Finished = {}
    if (folder / FILE).exists():
        with reading(folder) as db:
            query = "SELECT key, replicate, seconds FROM cases JOIN runs ON case_id = id WHERE status NOT IN (?, ?)"
            for key, replicate, seconds in db.execute(query, RETRIED) if has_tables(db) else ():
                found.setdefault(key, {})[replicate] = seconds
    return found


def read(folder: Path) -> Stored:
    require_store(folder)
    with reading(folder) as db:
        if not has_tables(db):
            raise InputError(f"{folder} holds no study yet")
        kind, study, provenance = db.execute("SELECT kind, study, provenance FROM sessions ORDER BY id DESC").fetchone()
        problems = {id_: json.loads(text) for id_, text in db.execute("SELECT id, columns FROM problems")}
        cases, planned = {}, 0
        query = "SELECT id, problem, columns, replicates FROM plan JOIN cases ON id = case_id"
        for id_, problem, text, replicates in db.execute(query):
            cases[id_] = problems[problem], text
            planned += replicates
        (size,) = db.execute(f"SELECT count(*) FROM {_CURRENT}").fetchone()
        runs = db.execute(f"SELECT runs.case_id, replicate, status, row FROM {_CURRENT} ORDER BY position, replicate")
        return Stored(kind, study, json.loads(provenance), planned, columns_of(cases, runs, size))


def columns_of(cases: Mapping[int, tuple[dict[str, Any], str]], runs: Iterable[Any], size: int) -> dict[str, Any]:
    """Every column of the runs, beginning with those that any study has."""

    def rows() -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        for case, group in groupby(runs, key=itemgetter(0)):
            shared = cases[case][0] | json.loads(cases[case][1])
            for _, replicate, status, text in group:
                yield shared, json.loads(text) | {"replicate": replicate, "status": status}

    columns = collect(rows(), size)
    return {name: None if name in columns else [None] * size for name in _COLUMNS} | columns


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """Open a folder's store for one consistent read. Raises InputError if it cannot be read."""
    path, lock = folder / FILE, folder / LOCK_FILE
    require_locks(lock if lock.exists() else path)  # A store that is being written has a lock file.
    try:
        # Not mode=ro: whoever opens the file after a kill has to roll back the unfinished commit.
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, timeout=120)) as db:
            db.executescript("PRAGMA trusted_schema = OFF; PRAGMA query_only = ON; BEGIN")
            _check_format(db, path)
            yield db
    except InputError:
        raise
    except (sqlite3.Error, ValueError, TypeError, KeyError, RecursionError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _ACCESS_ERRORS:
            raise InputError(
                f"cannot read {path}: {error}. Check its permissions, and that its file system works and has file "
                "locks; or copy the folder to a local disk."
            ) from None
        raise InputError(f"{path} is damaged, or is not a langbench store: {error}") from None


def require_store(folder: Path) -> None:
    """Raise InputError unless the folder has a store."""
    if not (folder / FILE).is_file():
        raise InputError(f"{folder} is not a results folder: it has no {FILE}")


def create_tables(db: sqlite3.Connection) -> None:
    """Make an empty database a store of the current format."""
    db.execute(f"PRAGMA application_id = {APPLICATION}")
    db.execute(f"PRAGMA user_version = {FORMAT}")
    for name, columns in TABLES.items():
        db.execute(f"CREATE TABLE {name} {columns}")


def has_tables(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    if not has_tables(db):
        return
    version = db.execute("PRAGMA user_version").fetchone()[0]
    ours = db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION
    if ours and version > FORMAT:
        raise InputError(f"{path} has format {version}, and this langbench reads up to {FORMAT}. Upgrade langbench.")
    entries = set(db.execute("SELECT type, name FROM sqlite_master WHERE type != 'index'"))
    if not ours or any(kind != "table" for kind, _ in entries) or not entries >= {("table", t) for t in TABLES}:
        raise InputError(f"{path} is not a langbench store")
