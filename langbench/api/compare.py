"""`langbench.compare`."""

from __future__ import annotations

from os import PathLike

from langbench.analysis.comparison import Comparison, compare_runs
from langbench.api.results import Results, load
from langbench.errors import InputError

NEEDED = {"budget", "squared_error", "yardstick_seconds"}


def compare(old: Results | str | PathLike[str], new: Results | str | PathLike[str]) -> Comparison:
    """Find which methods got slower or less accurate between two cost studies.

    Parameters
    ----------
    old, new
        The results of the two studies, or their folders.

    Returns
    -------
    Comparison
        The ratios of seconds and of RMSE, new over old, for each problem, method and budget that both have.

    Raises
    ------
    InputError
        If either is not a cost study, their targets differ, or they have nothing in common.
    """
    runs = []
    for side, given in (("old", old), ("new", new)):
        results = given if isinstance(given, Results) else load(given)
        if not set(results.runs.columns) >= NEEDED:
            raise InputError(f"only cost studies can be compared, and the {side} one is of the kind {results.kind}")
        runs.append(results.runs)
    return compare_runs(*runs)
