"""From stored rows to the columns of a table, in little more memory than their numbers take."""

import math
import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

LARGE = 200_000
"""Past this many rows, columns take compact forms. A vector of ten floats is 500 bytes as a list, and 90 packed."""


class _PackedVectors:
    """A column of vectors of floats, filled in order, whose values lie end to end."""

    def __init__(self, size: int) -> None:
        self._values = array("d")
        self._lengths = np.zeros(size, np.int32)

    def __setitem__(self, index: int, vector: list[float]) -> None:
        self._values.extend(vector)
        self._lengths[index] = len(vector)

    def to_arrow(self) -> Any:
        import pyarrow as pa

        offsets = np.append(0, np.cumsum(self._lengths, dtype=np.int64))
        return pa.LargeListArray.from_arrays(offsets, np.frombuffer(self._values), mask=pa.array(self._lengths == 0))

    def tolist(self) -> list[Any]:
        return self.to_arrow().to_pylist()


def collect(rows: Iterable[tuple[Mapping[str, Any], Mapping[str, Any]]], size: int) -> dict[str, Any]:
    """Turn rows into columns.

    Parameters
    ----------
    rows
        For each row, the values that it shares with others, and its own, which take precedence.
    size
        How many rows there are.

    Returns
    -------
    dict
        By name, a value for each row, in a form that `pandas.Series` takes. A missing value is None or NaN.
    """
    columns: dict[str, Any] = {}
    vectors: Counter[str] = Counter()
    for index, (shared, own) in enumerate(rows):
        for name, value in {**shared, **own}.items():
            column: Any = columns.get(name)
            kind = type(value)
            if value is None:
                columns[name] = column
                continue
            if column is None:
                column = columns[name] = np.full(size, np.nan) if kind is float else [None] * size
            if kind is list and name in own and size > LARGE and set(map(type, value)) == {float}:
                vectors[name] += 1
                if vectors[name] == LARGE // 10 + 1 and type(column) is list:
                    column = columns[name] = _packed(column)
                elif type(column) is np.ndarray:
                    column = columns[name] = _listed(column)
            elif type(column) is not list and not (kind is float and type(column) is np.ndarray):
                column = columns[name] = _listed(column)
            if kind is str:
                value = sys.intern(value)
            elif (kind is int or value == []) and type(column[index - 1]) is kind and column[index - 1] == value:
                value = column[index - 1]
            column[index] = value
    return {name: _finished(columns.pop(name), size) for name in list(columns)}


def _packed(column: list[Any]) -> list[Any] | _PackedVectors:
    """Pack a column of vectors of floats. A column that holds anything else is returned as it is."""
    packed = _PackedVectors(len(column))
    for index, value in enumerate(column):
        if type(value) is list and set(map(type, value)) == {float}:
            packed[index] = value
        elif value is not None:
            return column
    return packed


def _listed(column: Any) -> list[Any]:
    return [None if type(value) is float and math.isnan(value) else value for value in column.tolist()]


def _finished(column: Any, size: int) -> Any:
    import pandas as pd

    if isinstance(column, _PackedVectors):
        return pd.arrays.ArrowExtensionArray(column.to_arrow())
    if size > LARGE and type(column) is list and set(map(type, column)) - {type(None)} == {str}:
        # By default pandas would copy the text of each cell. Here the cells share a few strings.
        return pd.array(column, dtype=pd.StringDtype("python", na_value=np.nan))
    return [None] * size if column is None else column


def frame(columns: dict[str, Any]) -> Any:
    """The DataFrame of stored runs. It takes the columns out of the dict, so that none is held twice."""
    import pandas as pd

    rows = pd.DataFrame({name: pd.Series(columns.pop(name)) for name in list(columns)}, copy=False)
    whole = dict.fromkeys(("n", "p", "dataset", "replicate"), "int64")
    real = dict.fromkeys(("seconds", "cpu_seconds", "load_seconds"), "float64")
    return rows.astype(whole | real)
