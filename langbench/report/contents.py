"""What a report holds: a kind's findings, and what every kind shares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from langbench.parts.findings import Figure, Findings, Table
from langbench.report.failures import failures
from langbench.report.recipe import Recipe, recipe
from langbench.report.style import Style, styles
from langbench.report.text import cells
from langbench.store.rows import RETRIED
from langbench.store.sessions import Session
from langbench.wording import counted

WAIT_RATIO, WAIT_SECONDS = 1.5, 1e-3
"""A timing is spoiled when its wall time exceeds its CPU time by both this factor and this much."""
SPOILED_IN_ALL, SPOILED_IN_ONE = 0.05, 0.25
"""The shares of all runs, and of one method's at one budget, that earn a warning. Fewer do not move a median."""
MOST_RANKED = 72
"""More rows than this would scroll the verdict far out of sight."""
POINT = ["problem", "method", "budget"]


@dataclass(frozen=True, eq=False)
class Report:
    findings: Findings
    rows: pd.DataFrame
    provenance: Mapping[str, Any]
    study: str
    sessions: Sequence[Session] = ()
    """The calls of `run` that would make the results again. By default there is one, of `study`."""
    done: float = 1.0
    """The share of the study's runs that are stored."""
    cautions: Sequence[str] = ()
    """Those of the findings' warnings that belong beside the verdict."""
    choice: str = ""
    """A sentence on which of the study's methods and problems were chosen."""
    known_styles: Mapping[str, Style] = field(default_factory=dict)
    """The styles that series have in the report of the whole study."""
    uses_seconds: bool = True

    @property
    def figures(self) -> list[Figure]:
        return [item for section in self.findings.sections for item in section.items if isinstance(item, Figure)]

    @property
    def short_ranking(self) -> list[Table]:
        """The tables of the ranking that follow the verdict in a terminal or a notebook."""
        tables = list(self.findings.ranking)
        if links := {each.link for item in self.findings.verdict for each in cells(item) if each.link}:
            tables = [table for table in tables if any(each.anchor in links for each in cells(table))]
        return tables if sum(len(table.rows) for table in tables) <= MOST_RANKED else []

    @cached_property
    def styles(self) -> dict[str, Style]:
        return {name: self.known_styles.get(name, style) for name, style in styles(self.figures).items()}

    @property
    def provisional(self) -> str:
        """A few words for a title or a caption, if the study is unfinished."""
        return f"Provisional: {min(round(100 * self.done), 99)}% of the runs are done" if self.done < 1 else ""

    @cached_property
    def failures(self) -> Table:
        return failures(self.rows)

    @cached_property
    def warnings(self) -> list[str]:
        return [*self.findings.warnings, *self._timing_warnings()]

    @cached_property
    def notices(self) -> list[str]:
        """The warnings that put the whole verdict in doubt."""
        failed = int(self.rows["status"].isin(RETRIED).sum())
        lost = [f"{counted(failed, 'run')} failed or timed out, and the verdict leaves them out."] * (failed > 0)
        return [*self.cautions, *self._timing_warnings(), *lost]

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe(session) for session in self.sessions or [Session(self.study, self.provenance)]]

    @cached_property
    def hosts(self) -> Table:
        groups = self._timings.groupby(["host", "cpu"], dropna=False)
        totals = groups.agg(runs=("seconds", "size"), spoiled=("spoiled", "sum"), seconds=("seconds", "sum"))
        columns = ["Host", "CPU", "Runs", "Spoiled timings", "Seconds measured"]
        return Table("Where the runs were timed", columns, totals.reset_index().to_numpy().tolist())

    @cached_property
    def facts(self) -> Table:
        parts = {f"from {session.folder}": _facts(session.provenance) for session in self.sessions if session.folder}
        return Table("Versions and digests", ["Key", "Value"], list(_flatten(_facts(self.provenance) | parts)))

    @cached_property
    def _timings(self) -> pd.DataFrame:
        rows = self.rows.reindex(columns=[*POINT, "status", "host", "cpu", "seconds", "cpu_seconds", "threads"])
        rows = rows[rows["status"] == "ok"].astype(dict.fromkeys(["seconds", "cpu_seconds", "threads"], float))
        wall, cpu = rows["seconds"], rows["cpu_seconds"]
        return rows.assign(spoiled=(wall > WAIT_RATIO * cpu) & (wall > cpu + WAIT_SECONDS))

    def _timing_warnings(self) -> Iterator[str]:
        if not self.uses_seconds:
            return
        rows = self._timings
        spoiled = int(rows["spoiled"].sum())
        points = rows.groupby(POINT)["spoiled"].mean()
        if spoiled > SPOILED_IN_ALL * len(rows) or (points > SPOILED_IN_ONE).any():
            yield (
                f"In {spoiled:,} of {len(rows):,} runs the wall time was over {WAIT_RATIO} times the CPU time: the "
                "machine was busy, or the run waited. Their seconds are too high; errors and gradients are unaffected."
            )
        if shared := int((rows["threads"] > 1).sum()):
            yield (
                f"{shared:,} runs were timed on multi-threaded workers, where runs slow each other down. "
                "Start workers with --nthreads 1."
            )
        if len(kinds := sorted(rows["cpu"].dropna().unique())) > 1:
            yield f"Runs were timed on {len(kinds)} kinds of CPU ({'; '.join(kinds)}): compare gradients, not seconds."


def _facts(provenance: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in provenance.items() if key not in ("merged", "models") and value is not None}


def _flatten(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flatten(inner, f"{path} / {key}" if path else str(key))
    elif not isinstance(value, list | tuple):
        yield path, str(value)
    elif any(isinstance(inner, Mapping) for inner in value):
        yield from _flatten(dict(enumerate(value, 1)), path)
    else:
        yield path, ", ".join(map(str, value))
