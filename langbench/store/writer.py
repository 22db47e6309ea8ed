"""Adding to a results folder: one study at a time, and a batch of runs at a time."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from langbench.errors import InputError, Stopped
from langbench.parts.study import Case, Problem
from langbench.store.columns import frame
from langbench.store.database import FILE, columns_of, create_tables, has_tables
from langbench.store.locks import LOCK_FILE, refuse_if_unsupported, require_locks
from langbench.store.rows import Record, RunId, to_json
from langbench.studies.identity import file_columns
from langbench.studies.plan import Plan


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create the folder and keep other runs out of it. The system frees the lock if this process is killed."""
    lock = FileLock(folder / LOCK_FILE, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / LOCK_FILE).touch()
        require_locks(folder / LOCK_FILE)
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing to {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        refuse_if_unsupported(error, folder)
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
        """Say whether the folder already holds this study, with the same text and the same cases."""
        db = self._db
        if not has_tables(db):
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
            if not has_tables(db):
                create_tables(db)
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

    def add(self, results: Iterable[tuple[RunId, Record]]) -> None:
        """Store all of these runs or none. A run that arrives twice, or is retried, replaces its row."""
        with self._transaction() as db:
            rows = ((self._ids[run.job], run.replicate, self._session, *record) for run, record in results)
            db.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", rows)

    def rows(self) -> Any:
        """A DataFrame of the plan's stored runs, with their `worker_seconds`. The plan need not have begun."""
        query = (
            "SELECT replicate, status, row, seconds FROM cases JOIN runs ON case_id = id"
            " WHERE key = ? AND replicate < ? ORDER BY replicate"
        )
        jobs = self._plan.jobs
        with self._reporting():
            runs = [
                (index, *run)
                for index, job in enumerate(jobs)
                for run in self._db.execute(query, (job.key, job.case.replicates))
            ]
        problems = {id(problem): json.loads(_problem_columns(problem)) for problem in self._problems()}
        cases = {index: (problems[id(job.case.problem)], _case_columns(job.case)) for index, job in enumerate(jobs)}
        columns = columns_of(cases, (run[:-1] for run in runs), len(runs))
        return frame(columns | {"worker_seconds": [run[-1] for run in runs]})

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
    return to_json(
        parts | {"n": problem.n, "p": problem.p, "names": problem.names, "theta": problem.theta} | file_columns(problem)
    )


def _case_columns(case: Case) -> str:
    return to_json({"task": case.task, "dataset": case.dataset, **case.settings, **case.labels})
