"""Reads an array, a nested list, a DataFrame or a Parquet file by the rules that a file follows."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from langbench.data import limits
from langbench.data.cells import HOW_TO_DROP, BadCell, Cells, read_cell
from langbench.data.columns import ColumnSelection, numbered, select
from langbench.data.levels import HOW_TO_ASK, SAMPLE, Levels, find_levels
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.wording import shorten

SOURCE = "the data"


def read_memory(
    data: Any, options: DataOptions, model: Model, source: str = SOURCE, known: Mapping[int, Levels] | None = None
) -> tuple[Array, ColumnSelection, Mapping[int, Levels], int]:
    """Return the values of the complete rows, the columns in use, their levels, and the number of dropped rows.

    `known` holds the levels that earlier rows of a stream have fixed.
    """
    header, columns = _columns(data)
    selection, cells = select(header, options, model, source), Cells(options)
    columns = [columns[index] for index in selection.indices]
    levels = _find_levels(columns, selection, options, model) if known is None else known
    values = np.empty((len(columns[0]), len(columns)))
    for position, (column, label) in enumerate(zip(columns, selection.labels, strict=True)):
        if position in levels:
            values[:, position] = _read_distinct(column, levels[position].code, levels[position].code, source, label)
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            numbers = np.ma.filled(column.astype(np.float64), np.nan)
            values[:, position] = np.where(np.isin(numbers, cells.codes), np.nan, numbers)
        else:
            advice = f" {HOW_TO_ASK}" * selection.may_have_levels(position, model)
            numbers = _read_distinct(column, cells.number, read_cell, source, label, advice)
            values[:, position] = np.where(np.isin(numbers, cells.codes), np.nan, numbers)
    bad = np.isinf(values) if options.drop_missing else ~np.isfinite(values)
    if bad.any():
        row, position = np.argwhere(bad)[0]
        how = "Leave such rows out with drop_missing=True." if source == SOURCE else HOW_TO_DROP
        cause = f"is missing. {how}" if np.isnan(values[row, position]) else "is not a finite number"
        raise InputError(f"{_place(source, row, selection.labels[position])}: the value {cause}")
    incomplete = np.isnan(values).any(axis=1)
    return values[~incomplete], selection, levels, int(incomplete.sum())


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def read_parquet(path: Path) -> Any:
    """The file as a DataFrame. Raises InputError."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path.expanduser()) as file:
            if file.metadata.num_rows * file.metadata.num_columns > limits.DATA_VALUES:
                raise InputError(f"{path} is past the limit of {limits.DATA_VALUES:,} numbers (rows times columns)")
            return file.read().to_pandas()
    except FileNotFoundError:
        raise InputError(f"the data file {path} does not exist") from None
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {path} as a Parquet file: {shorten(str(error), 200)}") from None


def _columns(data: Any) -> tuple[list[str], list[Any]]:
    if hasattr(data, "to_frame") and getattr(data, "name", None) is not None:
        data = data.to_frame()
    if hasattr(data, "iloc") and data.ndim == 2:
        columns = [item.to_numpy() if isinstance(item.dtype, np.dtype) else item.array for _, item in data.items()]
        return [str(name).strip() for name in data.columns], columns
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


def _find_levels(
    columns: list[Any], selection: ColumnSelection, options: DataOptions, model: Model
) -> dict[int, Levels]:
    """Find levels as in a file, except that a pandas Categorical always holds levels, in its own order."""
    samples = ([] if column.dtype.kind in "biuf" else list(map(str, column[:SAMPLE])) for column in columns)
    levels = find_levels(selection, options, model, samples)
    for position, (column, label) in enumerate(zip(columns, selection.labels, strict=True)):
        if hasattr(column, "categories") and selection.may_have_levels(position, model):
            order = [" ".join(str(name).split()) for name in column.categories]
            if position not in selection.declared:
                levels[position] = Levels(label, Cells(options), asked=True, order=order)
    return levels


def _read_distinct(
    column: Any,
    of_text: Callable[[str], float],
    of_other: Callable[[str], float],
    source: str,
    label: str,
    advice: str = "",
) -> Array:
    """Read each distinct cell once. A cell that is not text has a decimal point, whatever the options say."""
    import pandas as pd

    if np.ma.isMaskedArray(column):
        column = np.array(column.tolist(), dtype=object)  # a masked cell becomes None
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        codes, distinct = pd.factorize(np.array(list(map(str, column))))
    values = np.full(len(distinct) + 1, np.nan)  # pandas codes a missing value as -1
    for code, cell in enumerate(distinct):
        try:
            values[code] = (of_text if isinstance(cell, str) else of_other)(str(cell))
        except BadCell as cause:
            raise InputError(f"{_place(source, int(np.argmax(codes == code)), label)}: {cause}{advice}") from None
    return values[codes]


def _place(source: str, row: int, label: str) -> str:
    return f"{source}, row {row} (counting from 0), column {label}"
