"""A user's data, from a file or from memory, as the array that a model takes."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from langbench.data import limits
from langbench.data.columns import ColumnSelection
from langbench.data.doubts import column_warnings, scale_warnings
from langbench.data.levels import Coding, Levels
from langbench.data.memory import SOURCE, is_parquet, read_memory, read_parquet
from langbench.data.options import DataOptions
from langbench.data.rows import open_rows
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.wording import counted, shorten


@dataclass(frozen=True)
class Dataset:
    values: Array
    """One observation a row, read-only: the covariates, the intercept, any trials, then a regression's response."""
    model: Model
    """The model to use on these rows. It differs from the one that was given if they have trials."""
    coding: Coding
    incomplete: int = 0
    """Rows dropped for a missing cell."""
    remarks: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the covariates and the intercept."""
        return self.coding.names

    def describe(self) -> str:
        """The rows and columns that were used, and those that were not."""
        selection, clauses = self.coding.selection, self.coding.used()
        if self.incomplete:
            clauses.append(f"dropped {counted(self.incomplete, 'row')} with missing cells")
        clauses += [*selection.left_out(), *self.remarks]
        return f"{selection.source}: {counted(len(self.values), 'row')}, {'; '.join(clauses)}"


def read_data(source: Any, options: DataOptions, model: Model) -> Dataset:
    """Read a table for a model, and warn of anything in it that is likely to mislead.

    Parameters
    ----------
    source
        A path (`-` is standard input), an array, a nested list or a DataFrame.
    options
        Which columns to use, and how to read them.
    model
        It decides whether there is a response, and whether that may have levels.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        With the place and the cause, where the table cannot be read.
    """
    model, remarks = options.model_for(model), list[str]()
    if not isinstance(source, str | os.PathLike):
        values, selection, levels, incomplete = read_memory(source, options, model, SOURCE)
    elif os.path.isfile(path := Path(source)) and path.stat().st_size > limits.DATA_BYTES:
        raise InputError(f"the data file {path} is past the limit of {limits.DATA_BYTES // 2**30} GiB")
    elif is_parquet(path):
        values, selection, levels, incomplete = read_memory(read_parquet(path), options, model, str(path))
    else:
        values, selection, levels, incomplete = _read_text(path, options, model, remarks)
    if not len(values):
        raise nothing_to_read(selection.source, incomplete)
    coding = Coding.settle(values, selection, levels, options, model)
    doubts = list(column_warnings(values, coding, options))
    if options.standardize:
        numeric = coding.numeric()
        values[:, numeric] = _standardized(values[:, numeric], [selection.labels[at] for at in numeric], selection)
        remarks.append("standardized")
    values = np.ascontiguousarray(coding.expand(values))
    values.flags.writeable = False
    for doubt in [*doubts, *scale_warnings(values, coding, model)]:
        warnings.warn(doubt, stacklevel=2)
    return Dataset(values, model, coding, incomplete, tuple(remarks))


def nothing_to_read(source: str, incomplete: int) -> InputError:
    cause = f"each of its {incomplete} rows has a missing cell" if incomplete else "it has no rows"
    return InputError(f"nothing to read in {source}: {cause}")


def _read_text(
    path: Path, options: DataOptions, model: Model, remarks: list[str]
) -> tuple[Array, ColumnSelection, Mapping[int, Levels], int]:
    """Read a text file as `read_memory` reads an array, and add to `remarks`."""
    blocks, size = [], 0
    with open_rows(path, options, model) as rows:
        rows.look_ahead()
        for block in rows.blocks():
            blocks.append(block)
            if (size := size + block.size) > limits.DATA_VALUES:
                raise InputError(
                    f"{rows.source} is past the limit of {limits.DATA_VALUES:,} numbers (rows times columns)"
                )
    top = rows.layout.header_line
    remarks += ["no header"] if top is None else [f"the header is line {top}"] if top > 1 else []
    if rows.empty:
        remarks.append(f"passed over {counted(rows.empty, 'empty line')}")
    values = np.concatenate(blocks)
    if _ends_with_total(np.delete(values, list(rows.levels), axis=1) if rows.levels else values):
        warnings.warn(
            f"{rows.source}: the last row is the sum of the others. If it is a total, delete it.", stacklevel=2
        )
    return values, rows.selection, rows.levels, rows.incomplete


def _ends_with_total(values: Array) -> bool:
    """Say whether the last row is the sum of the others. Small whole numbers are ignored: they add up by chance."""
    with np.errstate(all="ignore"):
        return (
            len(values) > 4 and abs(values[-1]).max(initial=0) > 9 and np.allclose(values[:-1].sum(axis=0), values[-1])
        )


def _standardized(columns: Array, labels: list[str], selection: ColumnSelection) -> Array:
    for label, constant in zip(labels, (columns == columns[0]).all(axis=0), strict=True):
        if constant:
            raise InputError(
                f"{selection.source}: the column {shorten(label)} is constant, so it cannot be standardized. "
                "Leave it out with --columns; --intercept adds a column of ones."
            )
    # Scaling by a power of two is exact, and keeps the squares from overflowing.
    scaled = np.ldexp(np.ascontiguousarray(columns), -np.frexp(np.abs(columns).max(axis=0))[1])
    return (scaled - scaled.mean(axis=0)) / scaled.std(axis=0)
