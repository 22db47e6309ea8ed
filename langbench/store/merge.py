"""Writing one results folder from several. `conflicts` decides which cases are the same, and which conflict."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from langbench.data.writing import replacing
from langbench.errors import InputError, Stopped
from langbench.store.conflicts import Folder, Joined, StoredCase, join
from langbench.store.database import FILE, create_tables, has_tables, reading, require_store
from langbench.store.rows import RETRIED, to_json
from langbench.store.sessions import parse_session

_PLANNED = "FROM runs WHERE case_id = ? AND replicate < ?"


class Merger:
    """The studies of some open folders, checked against each other. Made by `open_folders`."""

    def __init__(self, sources: Mapping[Folder, sqlite3.Connection]) -> None:
        self._sources = sources
        self.folders = list(sources)
        self.joined: Joined = join(self.folders)

    def write(self, out: Path, labels: Mapping[str, str]) -> None:
        """Create the store in `out`, whole or not at all. Hold `writer.locked` meanwhile."""
        try:
            with replacing(out / FILE) as draft, closing(sqlite3.connect(draft)) as db, db:
                create_tables(db)
                self._copy_cases(db, self._copy_sessions(db, labels))
        except sqlite3.Error as error:
            raise Stopped(f"Cannot write to {out}: {error}. Check the disk space, quota and permissions.") from None

    def _copy_sessions(self, db: sqlite3.Connection, labels: Mapping[str, str]) -> dict[tuple[Folder, int], int | None]:
        """Copy every session, and add the merge's own. Returns their new ids."""
        insert = "INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?)"
        ids, parts, texts = {}, [], []
        for folder in self._sources:
            for id_, each in folder.sessions.items():
                row = folder.kind, each.study, to_json(each.provenance), to_json(each.plugins)
                ids[folder, id_] = db.execute(insert, row).lastrowid
            last = max(folder.sessions)
            for part in folder.sessions[last].provenance.get("merged", [{"folder": folder.name, "session": last}]):
                parts.append({"folder": part["folder"], "session": ids[folder, part["session"]]})
                texts.append(folder.sessions[part["session"]].study)
        provenance = {
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "merged": parts,
            "labels": labels,
            "notes": self.joined.notes,
        }
        db.execute(insert, (folder.kind, "\n# Merged with:\n\n".join(dict.fromkeys(texts)), to_json(provenance), "{}"))
        return ids

    def _copy_cases(self, db: sqlite3.Connection, sessions: Mapping[tuple[Folder, int], int | None]) -> None:
        problems = {
            label: db.execute("INSERT INTO problems VALUES (NULL, ?)", [to_json(columns)]).lastrowid
            for label, columns in self.joined.problems.items()
        }
        for position, copies in enumerate(self.joined.cases):
            first = copies[0]
            row = first.key, problems[first.label], to_json(first.columns)
            id_ = db.execute("INSERT INTO cases VALUES (NULL, ?, ?, ?)", row).lastrowid
            db.execute("INSERT INTO plan VALUES (?, ?, ?)", (position, id_, max(case.replicates for case in copies)))
            # Finished runs go in first, so that one folder's result replaces another's failure.
            for test in ("NOT IN", "IN"):
                query = f"SELECT replicate, session, status, seconds, row {_PLANNED} AND status {test} (?, ?)"
                for case in (case for case in copies if case.key == first.key):
                    runs = self._sources[case.folder].execute(query, (case.id, case.replicates, *RETRIED))
                    rows = ((id_, run[0], sessions[case.folder, run[1]], *run[2:]) for run in runs)
                    db.executemany("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?)", rows)


@contextmanager
def open_folders(folders: Sequence[Path]) -> Iterator[Merger]:
    """Open the folders for reading only. Raises InputError if one is not a results folder, or if they conflict."""
    with ExitStack() as stack:
        sources = {}
        for path in folders:
            require_store(path)
            db = stack.enter_context(reading(path))
            sources[_read(path, db)] = db
        yield Merger(sources)


def _read(path: Path, db: sqlite3.Connection) -> Folder:
    if not has_tables(db):
        raise InputError(f"{path} holds no study yet")
    rows = db.execute("SELECT id, kind, study, provenance, plugins FROM sessions ORDER BY id").fetchall()
    folder = Folder(str(path), rows[-1][1], {row[0]: parse_session(*row[2:]) for row in rows})
    problems = {id_: json.loads(text) for id_, text in db.execute("SELECT id, columns FROM problems")}
    query = "SELECT id, key, problem, columns, replicates FROM plan JOIN cases ON id = case_id ORDER BY position"
    for id_, key, problem, columns, replicates in db.execute(query).fetchall():
        finished = f"SELECT count(*), max(session), row {_PLANNED} AND status NOT IN (?, ?)"
        count, last, row = db.execute(finished, (id_, replicates, *RETRIED)).fetchone()
        made = folder.sessions[last or max(folder.sessions)]
        data = json.loads(row).get("data_hash") if row else None
        case = StoredCase(folder, id_, key, problems[problem], json.loads(columns), replicates, count, made, data)
        folder.cases.append(case)
    return folder
