"""The results folder: one SQLite file of JSON text, written a batch at a time. See docs/study-files.md."""

import json
import math
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from langbench.errors import InputError
from langbench.execution.rows import RETRIED, Outcome, Run, to_json
from langbench.execution.stopping import Stopped
from langbench.parts.study import Case, Problem
from langbench.studies.plan import Plan

FORMAT = 1
FILE = "results.sqlite"
_APPLICATION = int.from_bytes(b"LGVB")
_TABLES = {
    "sessions": "(id INTEGER PRIMARY KEY, kind TEXT, study TEXT, provenance TEXT, plugins TEXT)",
    "problems": "(id INTEGER PRIMARY KEY, columns TEXT)",
    "cases": "(id INTEGER PRIMARY KEY, key TEXT UNIQUE, problem INTEGER, columns TEXT)",
    "plan": "(position INTEGER PRIMARY KEY, case_id INTEGER, replicates INTEGER)",
    "runs": "(case_id INTEGER, replicate INTEGER, session INTEGER, status TEXT, seconds REAL, row TEXT,"
    " PRIMARY KEY (case_id, replicate))",
}
_CURRENT = "plan CROSS JOIN runs ON runs.case_id = plan.case_id AND runs.replicate < plan.replicates"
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
        with _reading(folder) as db:
            query = "SELECT key, replicate, seconds FROM cases JOIN runs ON case_id = id WHERE status NOT IN (?, ?)"
            for key, replicate, seconds in db.execute(query, RETRIED) if _has_tables(db) else ():
                found.setdefault(key, {})[replicate] = seconds
    return found


def read(folder: Path) -> Stored:
    if not (folder / FILE).is_file():
        raise InputError(f"{folder} is not a results folder: it has no {FILE}")
    with _reading(folder) as db:
        if not _has_tables(db):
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
        return Stored(kind, study, json.loads(provenance), planned, _columns(cases, runs, size))


def _columns(cases: Mapping[int, tuple[dict[str, Any], str]], runs: Iterable[Any], size: int) -> dict[str, Any]:
    """A column of floats is an array, a quarter the size of the list that any other column is."""
    columns: dict[str, Any] = {}
    current, shared = None, {}
    for index, (case, replicate, status, text) in enumerate(runs):
        if case != current:
            current, shared = case, cases[case][0] | json.loads(cases[case][1])
        for name, value in (shared | json.loads(text) | {"replicate": replicate, "status": status}).items():
            column = columns.get(name)
            if value is None:
                columns[name] = column
                continue
            if column is None:
                column = columns[name] = np.full(size, np.nan) if type(value) is float else [None] * size
            elif type(value) is not float and type(column) is not list:
                column = columns[name] = [None if math.isnan(x) else x for x in column.tolist()]
            column[index] = sys.intern(value) if type(value) is str else value
    columns = dict.fromkeys(_COLUMNS) | columns
    return {name: [None] * size if column is None else column for name, column in columns.items()}


@contextmanager
def _reading(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / FILE
    try:
        # Not mode=ro: whoever opens the file after a kill has to roll back the unfinished commit.
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, timeout=120)) as db:
            db.executescript("PRAGMA trusted_schema = OFF; PRAGMA query_only = ON; BEGIN")
            _check_format(db, path)
            yield db
    except InputError:
        raise
    except (sqlite3.Error, ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a langbench store: {error}") from None


def _has_tables(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    if not _has_tables(db):
        return
    version = db.execute("PRAGMA user_version").fetchone()[0]
    ours = db.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION
    if ours and version > FORMAT:
        raise InputError(f"{path} has format {version}, and this langbench reads up to {FORMAT}. Upgrade langbench.")
    entries = set(db.execute("SELECT type, name FROM sqlite_master WHERE type != 'index'"))
    if not ours or any(kind != "table" for kind, _ in entries) or not entries >= {("table", t) for t in _TABLES}:
        raise InputError(f"{path} is not a langbench store")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create the folder and keep other runs out of it. The system frees the lock if this process is killed."""
    lock = FileLock(folder / "run.lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing to {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        cause = "it is a file" if folder.is_file() else error.strerror
        raise InputError(f"cannot use {folder} as the results folder: {cause}") from None
    try:
        yield
    finally:
        lock.release()


class Writer:
    """Makes a plan the folder's current study, then adds its runs. Hold `locked` meanwhile."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._path, self._plan = folder / FILE, plan
        self._ids: list[int] = []
        self._session = 0
        with self._reporting():
            self._db = sqlite3.connect(self._path, timeout=600, isolation_level=None)

    def close(self) -> None:
        self._db.close()

    def is_current(self) -> bool:
        """The folder already holds this study, word for word and case for case."""
        db = self._db
        if not _has_tables(db):
            return False
        (study,) = db.execute("SELECT study FROM sessions ORDER BY id DESC").fetchone()
        cases = db.execute("SELECT key, replicates FROM plan JOIN cases ON id = case_id ORDER BY position").fetchall()
        problems = set(db.execute("SELECT columns FROM problems"))
        return (
            study == self._plan.text
            and cases == [(job.key, job.case.replicates) for job in self._plan.jobs]
            and all((_problem_columns(problem),) in problems for problem in self._problems())
        )

    def begin(self, provenance: Mapping[str, Any], plugins: Mapping[str, Any]) -> None:
        plan = self._plan
        with self._transaction() as db:
            if not _has_tables(db):
                db.execute(f"PRAGMA application_id = {_APPLICATION}")
                db.execute(f"PRAGMA user_version = {FORMAT}")
                for name, columns in _TABLES.items():
                    db.execute(f"CREATE TABLE {name} {columns}")
            session = plan.kind.name, plan.text, to_json(provenance), to_json(plugins)
            self._session = db.execute("INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?)", session).lastrowid or 0
            problems = {
                id(problem): db.execute("INSERT INTO problems VALUES (NULL, ?)", [_problem_columns(problem)]).lastrowid
                for problem in self._problems()
            }
            db.executemany(
                "INSERT INTO cases VALUES (NULL, ?, ?, ?)"
                " ON CONFLICT (key) DO UPDATE SET problem = excluded.problem, columns = excluded.columns",
                ((job.key, problems[id(job.case.problem)], _case_columns(job.case)) for job in plan.jobs),
            )
            db.execute("DELETE FROM problems WHERE id NOT IN (SELECT problem FROM cases)")
            ids = dict(db.execute("SELECT key, id FROM cases"))
            self._ids = [ids[job.key] for job in plan.jobs]
            db.execute("DELETE FROM plan")
            entries = ((i, self._ids[i], job.case.replicates) for i, job in enumerate(plan.jobs))
            db.executemany("INSERT INTO plan VALUES (?, ?, ?)", entries)

    def add(self, results: Iterable[tuple[Run, Outcome]]) -> None:
        """All or none. A run that arrives twice, or is retried, replaces its row."""
        with self._transaction() as db:
            rows = ((self._ids[run.job], run.replicate, self._session, *outcome) for run, outcome in results)
            db.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _problems(self) -> Sequence[Problem]:
        return list({id(job.case.problem): job.case.problem for job in self._plan.jobs}.values())

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._reporting(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise Stopped(
                f"Cannot write to {self._path}: {error}. Check the disk space, quota and permissions."
            ) from None


def _problem_columns(problem: Problem) -> str:
    parts = {"problem": problem.label, "model": str(problem.model), "prior": str(problem.prior)}
    return to_json(parts | {"n": problem.n, "p": problem.p, "names": problem.names, "theta": problem.theta})


def _case_columns(case: Case) -> str:
    return to_json({"task": case.task, "dataset": case.dataset, **case.settings, **case.labels})
