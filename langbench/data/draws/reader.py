"""From one or more files to chains of a problem's named values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from langbench.data.draws.formats import Columns, held_draws, open_draws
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
    not_finite: tuple[str, ...] = ()
    """The names that are left out of `names` for a missing or infinite draw."""
    cut: str | None = None
    """The name of a file that ends within a row."""

    @property
    def repeats_a_chain(self) -> bool:
        moving = [
            chain.tobytes() for chain in self.values if len(chain) >= _LEAST_DRAWS and np.ptp(chain, axis=0).any()
        ]
        return len(set(moving)) < len(moving)

    def only(self, names: Sequence[str]) -> "OutsideDraws":
        places = {name: k for k, name in enumerate(self.names)}
        return replace(self, names=tuple(names), values=self.values[..., [places[name] for name in names]])


class NotDraws(InputError):
    """A file is a JSON object, as one of moments is."""


def read_draws(
    sources: Sequence[Path | Any], names: Sequence[str], wanted: Sequence[str] | None = None
) -> OutsideDraws:
    """Read the draws of a problem's names, or of those wanted, from files or memory. Raises InputError.

    Any warm-up is left out, and no other column is parsed.
    """
    titles = [source.name if isinstance(source, Path) else "the sample" for source in sources]
    title = titles[0] + f" with {counted(len(titles) - 1, 'more file')}" * (len(titles) > 1)
    chains: list[Array] = []
    found: dict[str, int] = {}
    remarks, divergences, cut = [], 0, None
    for source, own_title in zip(sources, titles, strict=True):
        with _reading(source if isinstance(source, Path) else own_title):
            file = open_draws(source) if isinstance(source, Path) else held_draws(source, names)
            if not isinstance(file, Columns):
                raise NotDraws(f"{own_title} holds no draws, but a JSON object")
            matched = match(file.header, names, title, wanted)
            if not found:
                found, remarks = matched.columns, matched.remarks
            if odd := sorted(found.keys() ^ matched.columns.keys()):
                raise InputError(f"only one of {titles[0]} and {own_title} has {listed(odd)}")
            for rows, diverged in _chains(file, [matched.columns[name] for name in found], own_title):
                chains.append(rows)
                divergences += diverged
        remarks += file.remarks
        cut = own_title if file.cut else cut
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
    usable, left_out = tuple(shared[finite]), tuple(shared[~finite])
    return OutsideDraws(title, usable, values[..., finite], divergences, tuple(remarks), left_out, cut)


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
def _reading(path: Path | str) -> Iterator[None]:
    """Name the file in an error of the library that reads it."""
    try:
        yield
    except InputError:
        raise
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"cannot read {path}: {shorten(str(error), 200)}") from None
