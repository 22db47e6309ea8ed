"""From one or more files to chains of a problem's named values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from langbench.data.draws.formats import Columns, open_draws
from langbench.data.draws.names import CHAIN, listed, match
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.wording import counted, shorten

_LEAST_DRAWS = 20
_WEIGHTS = (".log_weight", "log_weight")


@dataclass(frozen=True)
class OutsideDraws:
    title: str
    names: tuple[str, ...]
    """Those of the problem's names that the files have, in the first file's order."""
    values: Array
    """By chain, draw and name. Each is finite."""
    divergences: int
    remarks: tuple[str, ...]
    """What did not match, and what was assumed or left out."""


class NotDraws(InputError):
    """A file is a JSON object, as one of moments is."""


def read_draws(paths: Sequence[Path], names: Sequence[str]) -> OutsideDraws:
    """Read the draws of these names, without any warm-up. No other column is parsed. Raises InputError."""
    title = paths[0].name + f" with {counted(len(paths) - 1, 'more file')}" * (len(paths) > 1)
    chains: list[Array] = []
    found: dict[str, int] = {}
    remarks, divergences = [], 0
    for path in paths:
        with _reading(path):
            if not isinstance(file := open_draws(path), Columns):
                raise NotDraws(f"{path.name} holds no draws, but a JSON object")
            matched = match(file.header, names, title)
            if not found:
                found, remarks = matched.columns, matched.remarks
            if odd := sorted(found.keys() ^ matched.columns.keys()):
                raise InputError(f"only one of {paths[0].name} and {path.name} has {listed(odd)}")
            for rows, diverged in _chains(file, [matched.columns[name] for name in found], path.name):
                chains.append(rows)
                divergences += diverged
        remarks += file.remarks
    if (count := sum(map(len, chains))) < _LEAST_DRAWS:
        raise InputError(f"{title} has {count} draws after any warm-up, and at least {_LEAST_DRAWS} are needed")
    # Chains are compared at one length: the one that keeps the most draws.
    length = max(map(len, chains), key=lambda size: size * sum(len(chain) >= size for chain in chains))
    values = np.array([chain[-length:] for chain in chains if len(chain) >= length])
    if len(values) * length < count:
        kept = f"{counted(len(values), 'chain')} of {length:,}"
        remarks.append(f"the chains of {title} differ in length, so {kept} are used, of {count:,} draws")
    finite, shared = np.isfinite(values).all(axis=(0, 1)), np.array(list(found), dtype=object)
    if not finite.all():
        remarks.append(f"{title} has missing or infinite draws of {listed(list(shared[~finite]), True)}")
        if not finite.any():
            raise InputError(remarks[-1])
        remarks[-1] += ", which it therefore cannot judge"
    return OutsideDraws(title, tuple(shared[finite]), values[..., finite], divergences, tuple(remarks))


def _chains(file: Columns, columns: list[int], title: str) -> Iterator[tuple[Array, int]]:
    """The rows of each chain, and how many of them diverged."""
    others = {name.casefold(): k for k, name in enumerate(file.header)}
    if weights := others.keys() & _WEIGHTS:
        raise InputError(f"the draws in {title} are weighted, by {min(weights)}. Resample them first.")
    chain = [others[name] for name in CHAIN if name in others and others[name] not in columns][:1]
    divergent = [others["divergent__"]] if "divergent__" in others else []
    for rows in file.read([*columns, *chain, *divergent]):
        labels = np.unique(rows[:, len(columns)], return_inverse=True)[1] if chain else np.zeros(len(rows), dtype=int)
        for label in np.unique(labels):
            own = rows[labels == label]
            yield own[:, : len(columns)], int((own[:, -1] > 0).sum()) if divergent else 0


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Name the file in an error of the library that reads it."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {shorten(str(error), 200)}") from None
