"""Matches the names in a file of draws or moments to a problem's, however another program spells them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from langbench.errors import InputError
from langbench.wording import shorten

CHAIN = ("chain", ".chain", "chain__")
_BOOKKEEPING = re.compile(r"\.?(chain|draw|iter|iteration)|.*__(\[.*\])?|unnamed: \d+|")
_FRAME_COLUMN = re.compile(r"\((?:'posterior', )?'([^']*\[[^']*|[^']*)'(?:, .*)?\)")
"""How ArviZ's to_dataframe heads a column: ('posterior', 'theta[0]', 'Choate')."""
_DOTS = re.compile(r"((?:\.\d+)+)\.?$")
_ENTRY = re.compile(r"(.+)\[(\d+(?:,\d+)*)\]")


@dataclass(frozen=True)
class Match:
    columns: dict[str, int]
    """For each of the problem's names that the file has, its place there, in the file's order."""
    remarks: list[str]


def match(given: Sequence[str], names: Sequence[str], title: str, wanted: Sequence[str] | None = None) -> Match:
    """Match the given names to those that are wanted of the problem's, by default all. Raises InputError if none does.

    Letter case counts only where it tells two apart.
    """
    spelt, shifted = _from_one([_bracketed(name) for name in given], [_bracketed(name) for name in names])
    exact = {_bracketed(name): name for name in names}
    taken, cases = set(spelt), Counter(key.casefold() for key in exact)
    loose = {key.casefold(): name for key, name in exact.items() if cases[key.casefold()] == 1 and key not in taken}
    columns: dict[str, int] = {}
    unused = []
    for place, key in enumerate(spelt):
        if (name := exact.get(key) or loose.get(key.casefold())) in columns:
            raise InputError(f"{title} gives {shorten(name)} twice")
        if name is not None:
            columns[name] = place
        elif not _BOOKKEEPING.fullmatch(given[place].casefold()):
            unused.append(given[place])
    if wanted is not None and len(wanted) < len(names):
        chosen = set(names := wanted)
        columns, unused = {name: place for name, place in columns.items() if name in chosen}, []
    if not columns:
        raise InputError(
            f"no name in {title} matches the problem. It has {listed(given)}; the problem has {listed(names)}."
        )
    remarks = [f"{title} counts {listed(shifted)} from 0, so its [0] is taken as [1]"] if shifted else []
    if unused:
        remarks.append(f"{title} has {listed(unused, True)}, to which no value of the problem is matched")
    if missing := [name for name in names if name not in columns]:
        remarks.append(f"{title} lacks {listed(missing, True)}, which it therefore cannot judge")
    return Match(columns, remarks)


def listed(names: Sequence[str], grouped: bool = False) -> str:
    """The first few names. If they are `grouped`, the entries of a variable count as one."""
    groups = defaultdict(list)
    for name in names:
        groups[_bracketed(name).partition("[")[0] if grouped else name].append(shorten(name, 40))
    shown = [f"{own[0]} to {own[-1]} ({len(own):,} entries)" if own[2:] else ", ".join(own) for own in groups.values()]
    return ", ".join(shown[:8]) + ", ..." * (len(shown) > 8)


def _bracketed(name: str) -> str:
    """CmdStan's theta.1.2, R's theta.1.2. and theta[1, 2] are all theta[1,2]."""
    name = found[1] if (found := _FRAME_COLUMN.fullmatch(name)) else name.strip()
    return _DOTS.sub(lambda dots: f"[{dots[1][1:].replace('.', ',')}]", name).replace(" ", "")


def _from_one(given: list[str], names: list[str]) -> tuple[list[str], list[str]]:
    """The given names with each axis that counts from 0 shifted, and the variables that have such an axis."""
    theirs, ours = _axes(given), _axes(names)
    from_zero = {axis for axis, indices in theirs.items() if 0 in indices and 0 not in ours.get(axis, ())}
    # In such a file, an axis without its 0 is either a part of one or has labels. Only 1 to n leaves no doubt.
    doubtful = {axis for axis in theirs.keys() - from_zero if from_zero and theirs[axis] != ours.get(axis)}
    spelt, shifted = list(given), dict[str, None]()
    for place, entry in enumerate(map(_ENTRY.fullmatch, given)):
        if entry:
            indices = {(entry[1].casefold(), axis): int(k) for axis, k in enumerate(entry[2].split(","))}
            moved = ",".join(str(k + (axis in from_zero)) for axis, k in indices.items())
            spelt[place] = "" if indices.keys() & doubtful else f"{entry[1]}[{moved}]"
            if indices.keys() & from_zero & ours.keys():
                shifted[entry[1]] = None
    return spelt, list(shifted)


def _axes(names: list[str]) -> dict[tuple[str, int], set[int]]:
    """The indices that occur along each axis of each variable."""
    found = defaultdict(set)
    for entry in filter(None, map(_ENTRY.fullmatch, names)):
        for axis, index in enumerate(entry[2].split(",")):
            found[entry[1].casefold(), axis].add(int(index))
    return dict(found)
