"""Each kind of file of draws, and draws in memory, as a header and a way to read some of its columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from langbench.data.documents import parse_json, read_bytes
from langbench.data.draws.text import TextDraws
from langbench.data.memory import is_parquet
from langbench.errors import InputError
from langbench.parts.base import Array

_NETCDF = (".nc", ".nc4", ".netcdf", ".h5")


@dataclass(frozen=True)
class Columns:
    header: Sequence[str]
    read: Callable[[Sequence[int]], list[Array]]
    """From the places of some columns to their rows, in one array for each chain that the layout sets apart."""
    remarks: Sequence[str] = ()
    cut: bool = False


def open_draws(path: Path) -> Columns | Mapping[str, Any]:
    """The columns of a file, or the fields of a JSON object, which holds no draws. Raises InputError."""
    if is_parquet(path):
        return _parquet(path)
    if path.suffix.lower() in _NETCDF:
        return _netcdf(path)
    content = read_bytes(path)
    if path.suffix.lower() == ".json" or content[:100].decode("utf-8-sig", "replace").lstrip().startswith(("{", "[")):
        document = parse_json(content, path)
        return document if isinstance(document, Mapping) else _listed_chains(document, path.name)
    if b"\0" in content[:1000]:
        raise InputError(f"{path.name} is not UTF-8 text. Save the draws as CSV in UTF-8, as Parquet or as netCDF.")
    text = TextDraws(content.decode("utf-8-sig", "replace"), path.name)
    return Columns(text.header, text.read, text.remarks, text.cut)


def held_draws(draws: Any, names: Sequence[str]) -> Columns:
    """The columns of a DataFrame or Draws, of ArviZ's data or a dict of arrays, or of an array of all these names."""
    if hasattr(frame := getattr(draws, "frame", draws), "iloc"):
        return Columns(list(map(str, frame.columns)), lambda columns: [frame.iloc[:, columns].to_numpy(dtype=float)])
    if hasattr(group := getattr(draws, "posterior", draws), "data_vars"):
        draws = {name: array.transpose("chain", "draw", ...) for name, array in group.data_vars.items()}
    if not isinstance(draws, Mapping):
        array = np.asarray(draws, dtype=float)
        if array.ndim not in (2, 3) or array.shape[-1] != len(names):
            raise InputError(f"an array of draws needs the shape (chains, draws, {len(names)}), not {array.shape}")
        return Columns(names, lambda columns: list(array.reshape(-1, *array.shape[-2:])[..., columns]))
    arrays = {name: np.atleast_2d(np.asarray(array, dtype=float)) for name, array in draws.items()}
    entries = {
        _entry(name, index): array[:, :, *index]
        for name, array in arrays.items()
        for index in np.ndindex(array.shape[2:])
    }
    series = list(entries.values())
    return Columns(list(entries), lambda columns: list(np.stack([series[k] for k in columns], axis=-1)))


def _entry(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{','.join(str(k + 1) for k in index)}]" if index else name


def _listed_chains(chains: Any, title: str) -> Columns:
    """posteriordb's form. A list of rows is that form too, with one draw to each of its chains."""
    if not (isinstance(chains, list) and chains and all(isinstance(chain, Mapping) for chain in chains)):
        raise InputError(f"{title} should hold a list of chains, or the keys `names`, `mean` and `sd`")
    header = list(chains[0])

    def read(columns: Sequence[int]) -> list[Array]:
        try:
            arrays = [np.array([chain[header[k]] for k in columns], dtype=float).T for chain in chains]
            return arrays if arrays[0].ndim == 2 else [np.reshape(arrays, (len(chains), len(columns)))]
        except KeyError as error:
            raise InputError(f"a chain in {title} lacks the field {error}") from None
        except (TypeError, ValueError):
            raise InputError(f"the values in {title} should be lists of numbers, all of one length") from None

    return Columns(header, read)


def _parquet(path: Path) -> Columns:
    from pyarrow import parquet

    header = parquet.read_schema(path).names

    def read(columns: Sequence[int]) -> list[Array]:
        table = parquet.read_table(path, columns=list(dict.fromkeys(header[k] for k in columns)))
        return [np.column_stack([table[header[k]].to_numpy().astype(float) for k in columns])]

    return Columns(header, read)


def _netcdf(path: Path) -> Columns:
    """ArviZ's form. Entries are named by their position, whatever their labels."""
    try:
        import h5netcdf
    except ImportError:
        raise InputError(f"to read {path.name}, install the extra `arviz`: pip install '.[arviz]'") from None

    places: dict[str, tuple[str, tuple[int, ...]]] = {}
    with h5netcdf.File(path, "r") as file:
        group = file.groups.get("posterior", file)
        for name, variable in group.variables.items():
            if {"chain", "draw"} <= set(variable.dimensions):
                axes = zip(variable.dimensions, variable.shape, strict=True)
                for index in np.ndindex(*(size for axis, size in axes if axis not in ("chain", "draw"))):
                    places[_entry(name, index)] = variable.name, index
        if not places:
            raise InputError(f"{path.name} has no group `posterior` with the dimensions `chain` and `draw`")
        if "sample_stats" in file.groups and "diverging" in file["sample_stats"].variables:
            places["divergent__"] = "sample_stats/diverging", ()
    entries = list(places.values())

    def read(columns: Sequence[int]) -> list[Array]:
        arrays = {}
        with h5netcdf.File(path, "r") as file:
            for name in {entries[k][0] for k in columns}:
                order = [file[name].dimensions.index(axis) for axis in ("chain", "draw")]
                arrays[name] = np.moveaxis(np.asarray(file[name][...], dtype=float), order, [-2, -1])
        return list(np.stack([arrays[entries[k][0]][entries[k][1]] for k in columns], axis=-1))

    return Columns(list(places), read)
