"""A density's data: none, a table, the fields of a JSON file, or what it simulates."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from langbench.data.documents import is_document, read_fields
from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.parts.density import Density
from langbench.wording import counted


@dataclass(frozen=True)
class DensityData:
    values: Any
    """None, a read-only array with one observation a row, or a dict of numbers and nested lists."""
    description: str | None = None

    @property
    def rows(self) -> int:
        return len(self.values) if isinstance(self.values, np.ndarray) else 0

    @property
    def digest(self) -> str | None:
        if self.values is None:
            return None
        if isinstance(self.values, np.ndarray):
            return table_digest(self.values)
        return hashlib.sha256(json.dumps(self.values, sort_keys=True).encode()).hexdigest() + "-json"


def density_data(density: Density, source: Any, options: DataOptions) -> DensityData:
    """Read or simulate the data. The seed is fixed, so that studies can be compared. Raises InputError."""
    if source is None or isinstance(source, Mapping) or is_document(source):
        if given := sorted(options.model_fields_set):
            raise InputError(f"the option {given[0]} is for a table of data, and the density {density} was given none")
    else:
        dataset = read_data(source, options, density)  # type: ignore[arg-type]
        if density.columns_as_fields:
            return DensityData(_columns(dataset.names, dataset.values), dataset.describe())
        return DensityData(read_only_table(dataset.values), dataset.describe())
    if source is None:
        simulated = density.simulate(np.random.default_rng(0))
        if simulated is None:
            return DensityData(None)
        values = (
            _fields(simulated, "the simulated data") if isinstance(simulated, Mapping) else read_only_table(simulated)
        )
        return DensityData(values, f"{density}: no data were given, so they are simulated")
    title = "the data" if isinstance(source, Mapping) else str(source)
    fields = _fields(source if isinstance(source, Mapping) else read_fields(Path(source)), title)
    return DensityData(fields, f"{title}: {counted(len(fields), 'field')}")


def table_digest(table: np.ndarray) -> str:
    """Hash a table from `read_only_table`. Stored results depend on every character of the digest."""
    return hashlib.sha256(table.data).hexdigest() + "-" + "x".join(map(str, table.shape))


def read_only_table(values: Any) -> np.ndarray:
    """Return the values as contiguous little-endian floats, whose bytes are the same on every machine."""
    table = np.ascontiguousarray(values, dtype="<f8")
    table.flags.writeable = False
    return table


def _columns(names: Sequence[str], table: np.ndarray) -> dict[str, Any]:
    """A column of whole numbers becomes integers, which also serve where reals are wanted."""
    whole = ((table == np.round(table)) & (np.abs(table) < 2**31)).all(axis=0)
    columns = (column.astype(int) if is_whole else column for column, is_whole in zip(table.T, whole, strict=True))
    return {"N": len(table)} | {name: column.tolist() for name, column in zip(names, columns, strict=True)}


def _fields(fields: Any, title: str) -> dict[str, Any]:
    """Convert the fields to JSON's types, so that a dict of arrays and a file are the same data."""
    if not isinstance(fields, Mapping):
        raise InputError(f'{title} should hold named fields, as in {{"y": [1, 2]}}, not a {type(fields).__name__}')
    try:
        return json.loads(json.dumps(dict(fields), default=lambda value: value.tolist()))
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"the fields of {title} should be numbers, lists and arrays") from None
