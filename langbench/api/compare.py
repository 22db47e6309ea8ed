"""`langbench.compare`."""

from __future__ import annotations

from os import PathLike

from langbench.analysis.comparison import Comparison, compare_runs
from langbench.api.results import Results, load
from langbench.errors import InputError

NEEDED = {"budget", "squared_error", "yardstick_seconds"}


def compare(old: Results | str | PathLike[str], new: Results | str | PathLike[str]) -> Comparison:
    """Which methods got slower or less accurate between two cost studies, given as results or as their folders."""
    runs = []
    for side, given in (("old", old), ("new", new)):
        results = given if isinstance(given, Results) else load(given)
        if not set(results.runs.columns) >= NEEDED:
            raise InputError(f"only cost studies can be compared, and the {side} one is of the kind {results.kind}")
        runs.append(results.runs)
    return compare_runs(*runs)
