"""Which cases of several results folders are the same case, and what keeps folders from being merged.

A case's key covers its source code, and so changes with each release. So cases are also matched by their columns.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from langbench.errors import InputError
from langbench.store.rows import to_json
from langbench.store.sessions import Session
from langbench.studies.identity import digest
from langbench.wording import shorten

AXES = ("task", "dataset", "budget", "step", "method", "scheme", "estimator")
"""The columns along which one folder may extend another. Any other is a setting, on which they must agree."""
STUDY_WIDE = ("target", "judge")
"""The settings that must agree even between different problems."""
_DEFINITION = ("model", "prior", "n", "p", "theta", "model_hash")


@dataclass(eq=False)
class Folder:
    name: str
    kind: str
    sessions: Mapping[int, Session]
    cases: list[StoredCase] = field(default_factory=list)


@dataclass(eq=False)
class StoredCase:
    folder: Folder
    id: int
    key: str
    problem: Mapping[str, Any]
    columns: Mapping[str, Any]
    replicates: int
    finished: int
    session: Session
    """The session that ran it."""
    data: str | None
    """The hash of its data set, if its rows have one."""

    @property
    def label(self) -> str:
        return self.problem["problem"]

    @property
    def seed(self) -> str | None:
        return self.session.provenance.get("seed")

    @property
    def engine(self) -> str | None:
        """A digest of the source of the study kind and of the engine."""
        return self.session.provenance.get("sources", {}).get(f"study:{self.folder.kind}")


@dataclass(frozen=True)
class Joined:
    problems: Mapping[str, Mapping[str, Any]]
    cases: Sequence[Sequence[StoredCase]]
    """The copies of each case, with the one to keep first."""
    notes: Sequence[str]
    """What a reader of the merged results should be told."""


def join(folders: Sequence[Folder]) -> Joined:
    """The folders' cases, each once. Raises InputError with the cause if the folders conflict."""
    notes = [note for each in folders for note in each.sessions[max(each.sessions)].provenance.get("notes", [])]
    for first, second in itertools.combinations(folders, 2):
        if first.kind != second.kind:
            _refuse(first, second, f"they hold different kinds of study, {first.kind} and {second.kind}")
        _check_settings(first.cases, second.cases, "", only=STUDY_WIDE)
        _check_sources(first, second)
        _check_methods(first, second)
        _share_names(first, second)
        theirs = _by_problem(second.cases)
        for label, own in _by_problem(first.cases).items():
            if label in theirs:
                _check_problem(own, theirs[label])
    cases = [case for folder in folders for case in folder.cases]
    groups = sorted(_copies(cases), key=_order(cases))
    if len({copies[0].engine for copies in groups if copies[0].finished}) > 1:
        notes.append(
            "The runs come from different releases of langbench or of the study kind, whose speed and tuning may "
            "differ. Where several folders hold a case, only one release's runs of it are kept."
        )
    problems = {label: _fullest_columns(own) for label, own in _by_problem(cases).items()}
    return Joined(problems, groups, list(dict.fromkeys(notes)))


def _refuse(first: Folder, second: Folder, cause: str) -> NoReturn:
    raise InputError(f"cannot merge {first.name} and {second.name}: {cause}.")


def _by_problem(cases: Iterable[StoredCase]) -> dict[str, list[StoredCase]]:
    found: dict[str, list[StoredCase]] = {}
    for case in cases:
        found.setdefault(case.label, []).append(case)
    return found


def _fullest_columns(cases: Sequence[StoredCase]) -> Mapping[str, Any]:
    """Return the longest record of a problem's columns, since a later release may store more of them."""
    return max((case.problem for case in cases), key=len)


def _differences(first: Mapping[str, Any], second: Mapping[str, Any], keys: Iterable[str]) -> str:
    return "; ".join(
        f"`{key}` is {shorten(to_json(first.get(key)))} in one and {shorten(to_json(second.get(key)))} in the other"
        for key in keys
        if digest(first.get(key)) != digest(second.get(key))
    )


def _identity_digests(cases: Sequence[StoredCase]) -> set[str]:
    """Digests that only cases of the same problem share: their keys, and their definition with its data."""
    definition = [cases[0].problem.get(key) for key in _DEFINITION]
    return {case.key for case in cases} | {digest([definition, case.data]) for case in cases if case.data}


def _share_names(first: Folder, second: Folder) -> None:
    """Give a problem that the two folders name differently the name that it has in the first."""
    known = {label: _identity_digests(own) for label, own in _by_problem(first.cases).items()}
    problems = _by_problem(second.cases)
    for label, own in problems.items():
        digests = _identity_digests(own)
        same = [name for name in known if known[name] & digests]
        if same and label not in same:
            name = same[0]
            if name in problems:
                _refuse(first, second, f"the problem “{name}” of the first is “{label}” in the second")
            for case in own:
                case.problem = {**case.problem, "problem": name}


def _check_problem(own: Sequence[StoredCase], theirs: Sequence[StoredCase]) -> None:
    """Refuse two different problems under one name."""
    first, second = (max(cases, key=lambda case: case.finished) for cases in (own, theirs))
    pair, where = (first.folder, second.folder), f"the problem “{first.label}”"
    advice = "Give the problems different names, and run each study again to store the name"
    if cause := _differences(first.problem, second.problem, _DEFINITION):
        _refuse(*pair, f"{where} is not the same in both: {cause}. {advice}")
    if first.problem["theta"] is not None and _differ(first.seed, second.seed):
        _refuse(*pair, f"the seeds differ ({first.seed} and {second.seed}), and so do the simulated data of {where}")
    hashes = [{case.columns["dataset"]: case.data for case in cases if case.data} for cases in (own, theirs)]
    tables = [set(case.session.provenance.get("data", ())) for case in (first, second)]
    # Where the rows hold no hash, the digests of each study's tables are all there is to go by.
    given = first.problem["theta"] is None and first.problem["n"] > 0
    unrelated = given and not all(hashes) and all(tables) and not tables[0] & tables[1]
    if unrelated or any(_differ(value, hashes[1].get(dataset)) for dataset, value in hashes[0].items()):
        _refuse(*pair, f"the data of {where} differ. {advice}")
    _check_settings(own, theirs, f" on {where}")


def _differ(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


def _check_settings(
    own: Sequence[StoredCase], theirs: Sequence[StoredCase], where: str, only: Sequence[str] = ()
) -> None:
    """Refuse a setting that is constant in each study but differs between them, since tables would pool the runs."""
    ours, others = _constants(own), _constants(theirs)
    for task in ours.keys() & others.keys():
        shared = only or [key for key in ours[task] if key in others[task] and key not in AXES]
        if cause := _differences(ours[task], others[task], shared):
            _refuse(own[0].folder, theirs[0].folder, f"their settings differ{where}: {cause}")


def _constants(cases: Iterable[StoredCase]) -> dict[str, dict[str, Any]]:
    """By task, the columns that have one value."""
    found: dict[str, dict[str, Any]] = {}
    for case in cases:
        so_far = found.get(task := case.columns["task"], case.columns)
        found[task] = {key: value for key, value in so_far.items() if case.columns.get(key) == value}
    return found


def _check_sources(first: Folder, second: Folder) -> None:
    """Refuse two versions of a part under one name."""
    ours, theirs = _parts(first), _parts(second)
    for part in ours.keys() & theirs.keys():
        kind, _, name = part.partition(":")
        pair = ours[part], theirs[part]
        if pair[0].engine == pair[1].engine:
            versions = [case.session.provenance["sources"][part] for case in pair]
        else:  # Every digest differs between releases, so only the stored text of a plugin can tell.
            versions = [sorted(_plugin_texts(case.session, name)) for case in pair]
        if versions[0] != versions[1]:
            cause = (
                f"the source code of the {kind} {name} differs. Run both with one version of its plugin, or rename one"
            )
            _refuse(first, second, cause)


def _check_methods(first: Folder, second: Folder) -> None:
    """Refuse a scheme and a sampler under one name. Only a scheme has an estimator."""
    ours, theirs = (
        {str(case.columns.get("method")): bool(case.columns.get("estimator")) for case in folder.cases}
        for folder in (first, second)
    )
    for method in ours.keys() & theirs.keys():
        if ours[method] != theirs[method]:
            _refuse(first, second, f"{method} is a scheme in one and a sampler in the other")


def _parts(folder: Folder) -> dict[str, StoredCase]:
    """For each part that some run used, a case that used it."""
    found: dict[str, StoredCase] = {}
    for case in folder.cases:
        if case.finished:
            text = f"{folder.kind} {case.problem['model']} {case.problem['prior']} {list(case.columns.values())}"
            words = set(re.findall(r"\w+", text))
            found |= {part: case for part in case.session.provenance.get("sources", ()) if part.split(":")[1] in words}
    return found


def _plugin_texts(session: Session, name: str) -> Iterator[str]:
    naming = re.compile(rf"""\bname\b[^=\n]*=\s*["']{re.escape(name)}["']""")
    for sources in session.plugins.values():
        if any(map(naming.search, sources.values())):
            yield from sources.values()


def _copies(cases: Sequence[StoredCase]) -> Iterator[list[StoredCase]]:
    """Group the copies of each case. The one with most runs is first, so that a point's times share a machine."""
    shared: dict[str, set[str]] = {}
    for case in cases:
        shared.setdefault(case.columns["task"], set(case.columns) - {"scheme"}).intersection_update(case.columns)
    groups: dict[str, list[StoredCase]] = {}
    identity_of_key: dict[str, str] = {}
    for case in cases:
        identity = digest([case.label, {key: case.columns[key] for key in shared[case.columns["task"]]}])
        if any(other.folder is case.folder for other in groups.get(identity, ())):
            identity = case.key  # The kind has cases that differ in no column.
        groups.setdefault(identity_of_key.setdefault(case.key, identity), []).append(case)
    for copies in groups.values():
        for first, second in itertools.combinations(copies, 2):
            _check_copies(first, second)
        # Between releases the later run wins a tie, and between copies of one key the earlier folder.
        started = {case.key: case.session.provenance.get("started", "") for case in copies}
        yield sorted(copies, key=lambda case: (case.finished, started[case.key]), reverse=True)


def _check_copies(first: StoredCase, second: StoredCase) -> None:
    if first.key == second.key or not (first.finished and second.finished):
        return
    where = f"{first.columns.get('method', first.columns['task'])} on “{first.label}”"
    if first.seed != second.seed:
        # A reference's one run is the same measurement under any seed, but replicates would be lost.
        if "method" in first.columns or max(first.replicates, second.replicates) > 1:
            cause = f"the seeds differ ({first.seed} and {second.seed}), and both hold runs of {where}"
            _refuse(first.folder, second.folder, cause)
    elif first.engine == second.engine:
        keys = sorted({*first.columns, *second.columns} - {"scheme"})
        cause = _differences(first.columns, second.columns, keys) or "its data, reference or source code differ"
        _refuse(first.folder, second.folder, f"{where} is not the same in both: {cause}")


def _order(cases: Sequence[StoredCase]) -> Any:
    """A sort key that lists cases as one study would: by problem, then method, budget and data set."""
    problems = {label: index for index, label in enumerate(_by_problem(cases))}
    groups = dict.fromkeys((case.columns["task"], str(case.columns.get("method"))) for case in cases)
    methods = {group: index for index, group in enumerate(groups)}

    def key(copies: Sequence[StoredCase]) -> tuple[float, ...]:
        columns = copies[0].columns
        budget = columns["budget"] if isinstance(columns.get("budget"), int | float) else 0
        return (
            problems[copies[0].label],
            methods[columns["task"], str(columns.get("method"))],
            budget,
            columns["dataset"],
        )

    return key
