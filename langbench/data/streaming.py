"""A model's rows as they arrive, from a file, a pipe or batches in memory. Their levels are fixed at the start."""

import warnings
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from langbench.data.columns import numbered
from langbench.data.doubts import column_warnings, scale_warnings
from langbench.data.levels import HOW_TO_DECLARE, Coding
from langbench.data.loading import nothing_to_read, read_data
from langbench.data.memory import is_parquet, read_memory
from langbench.data.options import DataOptions
from langbench.data.rows import Rows, open_rows
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.wording import counted, note, shorten

Take = Callable[[Array, tuple[str, ...]], None]
"""Takes a model's rows and the names of their covariates, or raises InputError and takes none."""
_ROWS_FOR_WARNINGS = 10_000
"""The first rows of a stream, which are kept to give the warnings that a whole table would get."""


class RowSource:
    """Reads the rows of one stream, and hands them to `take`."""

    def __init__(self, options: DataOptions, model: Model, take: Take) -> None:
        self._options, self._model, self._take = options, model, take
        self._coding: Coding | None = None
        self._kept: list[Array] = []
        self._count = self._examined = 0
        self._warned: set[str] = set()

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the columns in use. There are none until a row has been taken."""
        return self._coding.selection.labels if self._coding else ()

    def batch(self, data: Any) -> int:
        """Take an array or a DataFrame, whole or not at all, and return how many rows it gave."""
        if self._options.standardize:
            raise InputError("standardize needs all the rows at once. Standardize them yourself, or leave it out.")
        known = self._coding.levels if self._coding else None
        values, selection, levels, _ = read_memory(data, self._options, self._model, known=known)
        now, before = selection.labels, self.labels or selection.labels
        if len(now) != len(before) or (now != before and tuple(numbered(len(now))) not in (now, before)):
            raise InputError(f"these rows have the columns {', '.join(now)}, but earlier ones had {', '.join(before)}")
        if len(values):
            self._deliver(values, self._coding or Coding.settle(values, selection, levels, self._options, self._model))
        return len(values)

    def file(self, path: Path) -> Iterator[None]:
        """Take the rows of a file or a pipe, and yield after each. Raises InputError at the first bad one."""
        piped = str(path) == "-" or not path.expanduser().is_file()
        if self._options.standardize and (str(path) == "-" or path.is_fifo()):
            raise InputError("--standardize needs all the rows at once, so it needs a file, not a pipe")
        if self._options.standardize or is_parquet(path):
            yield from self._from_whole_table(path)
            return
        with open_rows(path, self._options, self._model) as rows:
            rows.look_ahead(1)
            coding = (
                self._coding_from_options(rows)
                if piped or not self._model.regression
                else self._coding_from_first_pass(path)
            )
            rows.levels = coding.levels
            note(f"{rows.source}: {'; '.join([*coding.used(), *rows.selection.left_out()])}")
            for row in rows:
                try:
                    self._deliver(np.array([row]), coding)
                except InputError as error:
                    raise InputError(f"{rows.source}, line {rows.line}: {error}") from None
                yield
        if not self._count:
            raise nothing_to_read(rows.source, rows.incomplete)
        if rows.incomplete:
            warnings.warn(f"{rows.source}: dropped {counted(rows.incomplete, 'row')} with missing cells", stacklevel=2)
        self._warn_of_rows(coding)

    def _from_whole_table(self, path: Path) -> Iterator[None]:
        dataset = read_data(path, self._options, self._model)
        note(dataset.describe())
        for index in range(len(dataset.values)):
            try:
                self._take(dataset.values[index : index + 1], dataset.names)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            yield

    def _coding_from_options(self, rows: Rows) -> Coding:
        """A pipe cannot be read twice, so its levels are those that the options give."""
        for column in rows.levels.values():
            if not column.names:
                raise InputError(
                    f"{rows.source}, line {rows.line + 1}, column {shorten(column.label)}: it holds levels, and a pipe "
                    f"cannot be searched for them. {HOW_TO_DECLARE.format(shorten(column.label))}"
                )
        return Coding(rows.selection, rows.levels, self._options.intercept)

    def _coding_from_first_pass(self, path: Path) -> Coding:
        """Find a file's levels in a first pass. A bad row is left to the second pass unless levels are still open."""
        with open_rows(path, self._options, self._model) as rows:
            rows.look_ahead()
            positions = sorted({*rows.levels, len(rows.selection.labels) - 1})
            if not any(rows.selection.may_have_levels(position, self._model) for position in positions):
                return self._coding_from_options(rows)
            cells = array("d")
            try:
                for row in rows:
                    cells.extend(row)
            except InputError:
                if not cells or any(not column.names for column in rows.levels.values()):
                    raise
        if not cells:
            raise nothing_to_read(rows.source, rows.incomplete)
        values = np.frombuffer(cells).reshape(-1, len(rows.selection.labels))
        return Coding.settle(values, rows.selection, rows.levels, self._options, self._model)

    def _deliver(self, values: Array, coding: Coding) -> None:
        self._take(coding.expand(values), coding.names)
        if self._count < _ROWS_FOR_WARNINGS:
            self._kept.append(values[:_ROWS_FOR_WARNINGS])
        self._coding, self._count = coding, self._count + len(values)
        if self._count >= max(20, 4 * self._examined):
            self._warn_of_rows(coding)

    def _warn_of_rows(self, coding: Coding) -> None:
        """Warn of the columns once and of the scale once, though the figures change as rows arrive."""
        self._examined, values = self._count, np.concatenate(self._kept)
        for subject, doubts in (
            ("columns", column_warnings(values, coding, self._options)),
            ("scale", scale_warnings(coding.expand(values), coding, self._model)),
        ):
            for doubt in () if subject in self._warned else doubts:
                self._warned.add(subject)
                warnings.warn(doubt, stacklevel=5)
