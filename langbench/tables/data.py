"""A user's data, from a file or from memory, as the array that a model takes."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.tables import limits
from langbench.tables.columns import Selection
from langbench.tables.memory import SOURCE, read_memory
from langbench.tables.options import DataOptions
from langbench.tables.rows import open_rows
from langbench.wording import counted, shorten


@dataclass(frozen=True)
class Dataset:
    values: Array
    """One observation a row, read-only: the covariates, the intercept, then a regression's response."""
    source: str
    selection: Selection
    incomplete: int = 0
    """Rows dropped for a missing cell."""
    remarks: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """Of the covariates and the intercept."""
        return self.selection.names

    def describe(self) -> str:
        """The rows and columns that were used, and those that were not."""
        clauses = [f"{counted(len(self.values), 'row')}, {self.selection.used()}"]
        if self.incomplete:
            clauses.append(f"dropped {counted(self.incomplete, 'row')} with missing cells")
        clauses += self.selection.left_out()
        return f"{self.source}: {'; '.join([*clauses, *self.remarks])}"


def read_data(source: Any, options: DataOptions, model: Model) -> Dataset:
    """Read a path (`-` is standard input), an array, a nested list or a DataFrame. Raises InputError."""
    if isinstance(source, str | os.PathLike):
        raw = _read_file(Path(source), options, model)
    else:
        values, selection, incomplete = read_memory(source, options, model)
        raw = Dataset(values, SOURCE, selection, incomplete)
    values, remarks = raw.values, raw.remarks
    if not len(values):
        raise nothing_to_read(raw.source, raw.incomplete)
    covariates = values.shape[1] - model.regression
    if options.standardize:
        values[:, :covariates] = _standardized(values[:, :covariates], raw)
        remarks += ("standardized",)
    if options.intercept:
        values = with_intercept(values)
    values = np.ascontiguousarray(values)
    values.flags.writeable = False
    return Dataset(values, raw.source, raw.selection, raw.incomplete, remarks)


def nothing_to_read(source: str, incomplete: int) -> InputError:
    cause = f"each of its {incomplete} rows has a missing cell" if incomplete else "it has no rows"
    return InputError(f"nothing to read in {source}: {cause}")


def with_intercept(values: Array) -> Array:
    """A column of ones between the covariates and the response."""
    return np.concatenate([values[:, :-1], np.ones((len(values), 1)), values[:, -1:]], axis=1)


def _read_file(path: Path, options: DataOptions, model: Model) -> Dataset:
    if os.path.isfile(path) and path.stat().st_size > limits.DATA_BYTES:
        raise InputError(f"the data file {path} is past the limit of {limits.DATA_BYTES // 2**30} GiB")
    blocks, size = [], 0
    with open_rows(path, options, model) as rows:
        for block in rows.blocks():
            blocks.append(block)
            if (size := size + block.size) > limits.DATA_VALUES:
                raise InputError(
                    f"{rows.source} is past the limit of {limits.DATA_VALUES:,} numbers (rows times columns)"
                )
    top = rows.layout.header_line
    remarks = ["no header"] if top is None else [f"the header is line {top}"] if top > 1 else []
    if rows.empty:
        remarks.append(f"passed over {counted(rows.empty, 'empty line')}")
    values = np.concatenate(blocks)
    if _ends_with_total(values):
        warnings.warn(
            f"{rows.source}: the last row is the sum of the others. If it is a total, delete it.", stacklevel=2
        )
    return Dataset(values, rows.source, rows.selection, rows.incomplete, tuple(remarks))


def _ends_with_total(values: Array) -> bool:
    """Small whole numbers, such as 0 and 1, add up by chance."""
    with np.errstate(all="ignore"):
        return len(values) > 4 and abs(values[-1]).max() > 9 and np.allclose(values[:-1].sum(axis=0), values[-1])


def _standardized(columns: Array, raw: Dataset) -> Array:
    for label, constant in zip(raw.selection.labels, (columns == columns[0]).all(axis=0), strict=False):
        if constant:
            raise InputError(
                f"{raw.source}: the column {shorten(label)} is constant, so it cannot be standardized. "
                "Leave it out with --columns; --intercept adds a column of ones."
            )
    # Scaling by a power of two is exact, and keeps the squares from overflowing.
    scaled = np.ldexp(np.ascontiguousarray(columns), -np.frexp(np.abs(columns).max(axis=0))[1])
    return (scaled - scaled.mean(axis=0)) / scaled.std(axis=0)
