"""Reads an array, a nested list or a DataFrame by the rules that a file follows."""

from typing import Any

import numpy as np

from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.tables.cells import BadCell, read_cell
from langbench.tables.columns import Selection, numbered, select
from langbench.tables.options import DataOptions

SOURCE = "the data"


def read_memory(data: Any, options: DataOptions, model: Model) -> tuple[Array, Selection, int]:
    """The chosen columns of the complete rows, which columns they are, and how many rows were dropped."""
    header, columns = _columns(data)
    selection = select(header, options, model, SOURCE)
    chosen = zip(selection.indices, selection.labels, strict=True)
    values = np.column_stack([_numbers(columns[index], label, options.decimal) for index, label in chosen])
    bad = np.isinf(values) if options.drop_missing else ~np.isfinite(values)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        missing = np.isnan(values[row, column])
        cause = "is missing. Leave such rows out with drop_missing=True." if missing else "is not a finite number"
        raise InputError(f"{_place(row, selection.labels[column])}: the value {cause}")
    incomplete = np.isnan(values).any(axis=1)
    return values[~incomplete], selection, int(incomplete.sum())


def _columns(data: Any) -> tuple[list[str], list[Any]]:
    if hasattr(data, "to_frame") and getattr(data, "name", None) is not None:
        data = data.to_frame()
    if hasattr(data, "iloc") and data.ndim == 2:
        return [str(name).strip() for name in data.columns], [column.to_numpy() for _, column in data.items()]
    try:
        array = np.asanyarray(data) if np.ma.isMaskedArray(data) else np.asarray(data)
    except ValueError:
        raise InputError("the rows of the data differ in length") from None
    if array.dtype.names:
        return list(array.dtype.names), [array[name].ravel() for name in array.dtype.names]
    if array.ndim not in (1, 2):
        found = f"an array of {array.ndim} dimensions" if array.ndim else f"a {type(data).__name__}"
        raise InputError(f"the data must be a path, a DataFrame or an array with one observation a row, not {found}")
    if array.ndim == 2 and not array.shape[1]:
        raise InputError("the data have no columns")
    columns = list(array.T) if array.ndim == 2 else [array]
    return numbered(len(columns)), columns


def _numbers(column: Any, label: str, decimal: str) -> Array:
    if column.dtype.kind in "biuf":
        return np.ma.filled(column.astype(np.float64), np.nan)
    values = np.empty(len(column))
    for row, cell in enumerate(column):
        try:
            values[row] = read_cell(str(cell), decimal if isinstance(cell, str) else ".")
        except BadCell as cause:
            raise InputError(f"{_place(row, label)}: {cause}") from None
    return values


def _place(row: int, label: str) -> str:
    return f"{SOURCE}, row {row} (counting from 0), column {label}"
