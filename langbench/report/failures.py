"""The runs that gave no result, by cause."""

import re
from collections.abc import Iterator

import pandas as pd

from langbench.parts.findings import Table

GRAVEST_FIRST = ("failed", "timeout", "diverged", "skipped")
MOST_CAUSES = 6
"""The rows for one status of one method on one problem."""
_NUMBER = re.compile(r"(?<!line )(?<![\w.])-?\d[\d,]*\.?\d*(e[-+]?\d+)?")


def failures(rows: pd.DataFrame) -> Table:
    """A row for each status, problem, method and cause, with the budgets at which it occurred."""
    rows = rows.reindex(columns=["status", "problem", "method", "task", "message", "budget"])
    rows = rows[rows["status"] != "ok"].astype(dict.fromkeys(["status", "problem", "method", "task", "message"], "str"))
    rows = rows.fillna({"method": rows["task"], "message": ""})
    cells = [
        [*key, len(runs), cause, _budgets(runs)]
        for key, group in rows.groupby(["status", "problem", "method"], sort=False)
        for cause, runs in _causes(group)
    ]
    cells.sort(key=lambda row: GRAVEST_FIRST.index(row[0]))
    return Table("Runs that gave no result", ["Status", "Problem", "Method", "Runs", "Cause", "Budgets"], cells)


def _causes(runs: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each message is a cause. Where they are too many, those that differ only in their numbers are one."""
    causes = runs["message"]
    if causes.nunique() > MOST_CAUSES:
        causes = causes.map(lambda message: _NUMBER.sub("#", message))
    commonest = causes.value_counts().index[:MOST_CAUSES]
    for cause in commonest:
        own = runs[causes == cause]
        yield own["message"].iloc[0] + " (the numbers vary)" * (own["message"].nunique() > 1), own
    if len(rest := runs[~causes.isin(commonest)]):
        yield f"other causes, such as: {rest['message'].iloc[0]}. `export --table rows` has each message", rest


def _budgets(runs: pd.DataFrame) -> str:
    budgets = pd.to_numeric(runs["budget"], errors="coerce").dropna().unique()
    return "; ".join(f"{budget:,.15g}" for budget in sorted(budgets))
