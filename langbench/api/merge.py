"""Joining results folders."""

import os
from collections.abc import Iterable
from pathlib import Path

from langbench.api.results import Results
from langbench.api.selection import Labels, label_pairs
from langbench.errors import InputError
from langbench.registry import Registry
from langbench.store import database
from langbench.store.merge import open_folders
from langbench.store.sessions import stored_labels
from langbench.store.writer import locked
from langbench.studies.labels import Methods, refuse_shared_names
from langbench.wording import note

PathLike = str | os.PathLike[str]


def merge(
    folders: Iterable[PathLike | Results], out: PathLike, *, labels: Labels = (), plugins: Iterable[PathLike] = ()
) -> Results:
    """Make one results folder from several, and write its report.html. The inputs are not changed.

    A run that several folders hold counts once, and every run keeps its host and CPU.

    Parameters
    ----------
    folders : iterable of path or Results
        Two or more folders that hold one kind of study.
    out : path
        The new folder. It may not hold results yet.
    labels : mapping
        Labels by method, which replace those of the folders.
    plugins : iterable of path
        Needed only where the study's kind comes from a plugin file.

    Returns
    -------
    Results
        Of the new folder.

    Raises
    ------
    InputError
        If the folders conflict. The message names the cause, and nothing is written.
    """
    given = [folders] if isinstance(folders, str | os.PathLike | Results) else folders
    paths = [each.folder if isinstance(each, Results) else Path(each).expanduser() for each in given]
    if len(paths) < 2:
        raise InputError("merge needs two or more results folders")
    destination, registry = Path(out).expanduser(), Registry.load(plugins)
    for path in paths:
        if destination.resolve().is_relative_to(path.resolve()):
            raise InputError(f"merge never changes its input {path}. Choose a new folder for --out.")
    _refuse_results(destination)
    with open_folders(paths) as merger:
        cases = [case for copies in merger.joined.cases for case in copies]
        registry.find("study", cases[0].folder.kind)  # The report needs the kind, so stop now if it is not loaded.
        methods = Methods((case.columns for case in cases), registry)
        last = (folder.sessions[max(folder.sessions)] for folder in merger.folders)
        names = _labels(methods, [pair for session in last for pair in stored_labels(session)], labels)
        with locked(destination):
            _refuse_results(destination)
            merger.write(destination, names)
    results = Results(destination, registry)
    repeated = sum(case.finished for case in cases) - (len(results.rows) - results.failures)
    note(f"{len(results.rows):,} runs from {len(paths)} folders; {repeated:,} more were repeats, which count once")
    results.report()
    return results


def _refuse_results(folder: Path) -> None:
    if (folder / database.FILE).exists():
        raise InputError(f"{folder} already holds results. Choose a new folder for --out.")


def _labels(methods: Methods, stored: list[tuple[str, str]], given: Labels) -> dict[str, str]:
    pairs = label_pairs(given)
    for text, _ in pairs:
        if not methods.matching(text):
            raise methods.unknown(text)
    new = methods.labelled(pairs)
    kept = ((method, label) for text, label in stored for method in methods.matching(text) if method not in new)
    try:
        labels = methods.labelled(kept) | new
        refuse_shared_names(methods.names, labels)
    except InputError as error:
        raise InputError(
            f"cannot merge, since the labels conflict: {str(error).rstrip('.')}. Settle it with --label METHOD NAME."
        ) from None
    return labels
