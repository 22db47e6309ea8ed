"""What a report holds: a kind's findings, and what every kind shares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from langbench.parts.findings import Figure, Findings, Table

WAIT_RATIO, WAIT_SECONDS = 1.5, 1e-3
"""A timing is spoiled when its wall time exceeds its CPU time by both this factor and this much."""
SPOILED_IN_ALL, SPOILED_IN_ONE = 0.05, 0.25
"""The shares of all runs, and of one method's at one budget, that earn a warning. Fewer do not move a median."""
GRAVEST_FIRST = ("failed", "timeout", "diverged", "skipped")
POINT = ["problem", "method", "budget"]


@dataclass(frozen=True, eq=False)
class Report:
    findings: Findings
    rows: pd.DataFrame
    provenance: Mapping[str, Any]
    study: str

    @property
    def figures(self) -> list[Figure]:
        return [item for section in self.findings.sections for item in section.items if isinstance(item, Figure)]

    @cached_property
    def failures(self) -> Table:
        """The runs that are not `ok`: a row for each status, problem and method, with one of their messages."""
        rows = self.rows.reindex(columns=["status", "problem", "method", "task", "message"]).astype("str")
        rows = rows[rows["status"] != "ok"].fillna({"method": rows["task"], "message": ""})
        groups = rows.groupby(["status", "problem", "method"], sort=False)["message"].agg(["size", "first"])
        cells = groups.reset_index().sort_values(
            "status", key=lambda status: status.map(GRAVEST_FIRST.index), kind="stable"
        )
        return Table(
            "Runs that gave no result", ["Status", "Problem", "Method", "Runs", "Cause"], cells.to_numpy().tolist()
        )

    @cached_property
    def warnings(self) -> list[str]:
        return [*self.findings.warnings, *self._timing_warnings()]

    @cached_property
    def hosts(self) -> Table:
        groups = self._timings.groupby(["host", "cpu"], dropna=False)
        cells = groups.agg(runs=("seconds", "size"), spoiled=("spoiled", "sum"), seconds=("seconds", "sum"))
        columns = ["Host", "CPU", "Runs", "Spoiled timings", "Seconds measured"]
        return Table("Where the runs were timed", columns, cells.reset_index().to_numpy().tolist())

    @cached_property
    def facts(self) -> Table:
        return Table("What is needed to repeat the study", ["Key", "Value"], list(_flatten(self.provenance)))

    @cached_property
    def _timings(self) -> pd.DataFrame:
        rows = self.rows.reindex(columns=[*POINT, "status", "host", "cpu", "seconds", "cpu_seconds", "threads"])
        rows = rows[rows["status"] == "ok"].astype(dict.fromkeys(["seconds", "cpu_seconds", "threads"], float))
        wall, cpu = rows["seconds"], rows["cpu_seconds"]
        return rows.assign(spoiled=(wall > WAIT_RATIO * cpu) & (wall > cpu + WAIT_SECONDS))

    def _timing_warnings(self) -> Iterator[str]:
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
