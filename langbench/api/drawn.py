"""The draws that `draws` returns, and the forms in which they are handed on."""

from __future__ import annotations

import math
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from langbench.data.writing import write_whole
from langbench.errors import InputError
from langbench.parts.base import Array

INDEX = ("chain", "draw")
_ENTRY = re.compile(r"(.+)\[(\d+(?:,\d+)*)\]")


@dataclass(frozen=True, repr=False)
class Draws:
    """The draws of several chains, and what their tests found.

    Parameters
    ----------
    frame : pandas.DataFrame
        The columns `chain` and `draw`, which count from 1, then the named values.
    summary : pandas.DataFrame
        For each name: `mean`, `sd`, `q5`, `median`, `q95`, `ess_bulk`, `ess_tail` and `r_hat`.
    diverging : ndarray
        By chain and draw, how many steps diverged on the way to it.
    doubts : list of str
        Why the draws should not be trusted. It is empty if they pass every test.
    method : str
        The expression of the method that was used.
    gradients : float
        The work, in full gradients.
    seconds : float
        The time, without compilation and reading the data.
    statistics : dict, optional
        The sampler's statistics by chain and draw, under ArviZ's names: `lp`, `energy`, `acceptance_rate` and
        `step_size`, each where the method has it.
    dims, coords : mapping, optional
        The names of each variable's axes and the labels along each axis, where the model gives them.
    """

    frame: pd.DataFrame
    summary: pd.DataFrame
    diverging: Array
    doubts: list[str]
    method: str
    gradients: float
    seconds: float
    statistics: dict[str, Array] = field(default_factory=dict)
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def __repr__(self) -> str:
        chains, length = self.diverging.shape
        heading = f"{chains} chains of {length:,} draws by {self.method}, with {self.divergences:,} divergences"
        return "\n".join([heading, repr(self.summary), *(f"Warning: {doubt}." for doubt in self.doubts)])

    @property
    def divergences(self) -> int:
        """How many steps diverged after the warm-up."""
        return int(self.diverging.sum())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `frame` to a file.

        Parameters
        ----------
        path : path
            It ends in .csv or .parquet.

        Raises
        ------
        InputError
            If it ends otherwise, or its folder does not exist.
        """
        from langbench.report.export import to_csv

        path = output_path(path)
        write_whole(path, to_csv(self.frame) if path.suffix.lower() == ".csv" else self.frame.to_parquet(index=False))

    def to_arviz(self) -> Any:
        """Convert the draws for ArviZ, with entries such as `theta[1]` joined into arrays.

        Returns
        -------
        xarray.DataTree
            With the groups `posterior` and `sample_stats`. The latter holds `diverging` and `statistics`.

        Raises
        ------
        InputError
            If arviz-base is not installed.
        """
        try:
            import arviz_base
        except ImportError:
            raise InputError("to_arviz needs ArviZ's data structures. Install them: pip install arviz-base") from None
        values = self.frame.iloc[:, len(INDEX) :]
        posterior = dict(_arrays(list(values), values.to_numpy().reshape(*self.diverging.shape, -1)))
        dims, coords = self._axes(posterior)
        tree = arviz_base.from_dict({"posterior": posterior}, dims=dims, coords=coords)
        tree["sample_stats"] = arviz_base.dict_to_dataset({"diverging": self.diverging > 0, **self.statistics})
        return tree

    def to_inference_data(self) -> Any:
        """Convert the draws for the ArviZ that is installed, which beside PyMC 5 is one that takes no DataTree.

        Returns
        -------
        arviz.InferenceData
            With the groups of `to_arviz`. ArviZ 1 has no such class, and gets the DataTree.

        Raises
        ------
        InputError
            If arviz is not installed.
        """
        try:
            with warnings.catch_warnings(action="ignore"):  # On import, ArviZ 0.23 announces its plans.
                import arviz
        except ImportError:
            raise InputError("to_inference_data needs ArviZ. Install it: pip install arviz") from None
        tree = self.to_arviz()
        if not arviz.__version__.startswith("0."):
            return tree
        return arviz.InferenceData(**{name: group.to_dataset() for name, group in tree.children.items()})

    def _axes(self, posterior: Mapping[str, Array]) -> tuple[dict[str, list[str]], dict[str, Any]]:
        """The dims and coords that fit these arrays. A variable of which only a part was kept has none."""
        dims, sizes = {}, {axis: len(labels) for axis, labels in self.coords.items()}
        for name, array in posterior.items():
            axes = [axis or f"{name}_dim_{k}" for k, axis in enumerate(self.dims.get(name, ()))]
            pairs = zip(axes, array.shape[2:], strict=False)
            fits = all(sizes.setdefault(axis, size) == size for axis, size in pairs) and len(axes) <= array.ndim - 2
            if fits and not set(axes) & {*posterior, *INDEX}:
                dims[name] = axes + [f"{name}_dim_{k}" for k in range(len(axes), array.ndim - 2)]
        used = {axis for axes in dims.values() for axis in axes} & self.coords.keys()
        return dims, {axis: pd.Index(list(self.coords[axis]), tupleize_cols=False).to_numpy() for axis in used}


def output_path(path: str | os.PathLike[str]) -> Path:
    """The path of a file that draws can be written to. Raises InputError."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"the output must end in .csv or .parquet, and {path.name} does not")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}")
    return path


def _arrays(names: list[str], values: Array) -> Iterator[tuple[str, Array]]:
    """Each variable with its draws. Entries that do not fill an array stay apart, under their own names."""
    groups: dict[str, dict[tuple[int, ...], int]] = defaultdict(dict)
    for column, name in enumerate(names):
        entry = _ENTRY.fullmatch(name)
        base, index = (entry[1], tuple(int(k) - 1 for k in entry[2].split(","))) if entry else (name, ())
        groups[base][index] = column
    for base, columns in groups.items():
        shape = tuple(max(along) + 1 for along in zip(*columns, strict=False))
        if math.prod(shape) == len(columns) and columns.keys() == set(np.ndindex(shape)):
            yield base, values[:, :, np.reshape([columns[index] for index in np.ndindex(shape)], shape)]
        else:
            yield from ((names[column], values[:, :, column]) for column in columns.values())
