"""Which columns of a table the model gets."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from langbench.errors import InputError
from langbench.parts.model import Model
from langbench.tables.options import DataOptions
from langbench.wording import counted, nearest, shorten

ROW_NAMES = re.compile(r"|row[._ ]?names|unnamed: \d+", re.IGNORECASE)


@dataclass(frozen=True)
class Selection:
    indices: tuple[int, ...]
    """Into the table's columns: the covariates, then a regression's response."""
    labels: tuple[str, ...]
    """The name of each of those."""
    names: tuple[str, ...]
    """Of the parameter's coordinates."""
    response: str | None
    unused: tuple[str, ...]

    def used(self) -> str:
        response = f" and the response {shorten(self.response)}" if self.response else ""
        return f"{counted(len(self.names), 'column')} ({_some(self.names)}){response}"

    def left_out(self) -> list[str]:
        """A clause, unless every column is used."""
        return [f"not used: {_some(self.unused)}"] if self.unused else []


def _some(names: Sequence[str]) -> str:
    shown = [*names[:10], "...", names[-1]] if len(names) > 12 else names
    return ", ".join(map(shorten, shown))


def fold(name: str) -> str:
    """A name as it is matched: letter case, spacing and the composition of accents do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def numbered(width: int) -> list[str]:
    """Names for the columns of a table without a header."""
    return [f"x{number}" for number in range(1, width + 1)]


def coordinates(p: int, columns: Sequence[str] = ()) -> list[str]:
    """Names for the parameter's coordinates: those of the columns, if it has one coordinate for each."""
    return list(columns) if len(columns) == p else [f"theta{number}" for number in range(1, p + 1)]


def select(header: Sequence[str], options: DataOptions, model: Model, source: str) -> Selection:
    """A column without a name holds row names, or nothing, and is used only when asked for by its number."""
    if not model.regression and (options.response is not None or options.intercept):
        key = "intercept" if options.intercept else "response"
        raise InputError(f"the option {key} is for regressions, and the model {model} is not one")
    labels = [name or f"column {index + 1}" for index, name in enumerate(header)]
    usable = [index for index, name in enumerate(header) if not ROW_NAMES.fullmatch(name)]
    response = []
    if model.regression:
        response = usable[-1:] if options.response is None else [_find(options.response, header, source)]
    if options.columns is None:
        covariates = [index for index in usable if index not in response]
    else:
        covariates = [_find(name, header, source) for name in options.columns]
    if response and response[0] in covariates:
        raise InputError(
            f"{source}: the column {shorten(labels[response[0]])} is both a covariate and the response. "
            "Take it out of --columns, or name another --response."
        )
    if not (covariates or (response and options.intercept)):
        advice = "a regression needs a covariate besides the response, or --intercept"
        raise InputError(f"{source}: {advice if response else 'no column has a name. Choose some with --columns.'}")
    indices = covariates + response
    for label, count in Counter([labels[index] for index in indices] + ["intercept"] * options.intercept).items():
        if count > 1:
            twice = len(set(indices)) < len(indices)
            where = "in --columns" if twice else "with --intercept" if label == "intercept" else "in the header"
            raise InputError(f"{source}: the column {shorten(label)} is named twice {where}")
    used = set(indices)
    return Selection(
        indices=tuple(indices),
        labels=tuple(labels[index] for index in indices),
        names=tuple([labels[index] for index in covariates] + ["intercept"] * options.intercept),
        response=labels[response[0]] if response else None,
        unused=tuple(name or f"unnamed {labels[index]}" for index, name in enumerate(header) if index not in used),
    )


def _find(name: str, header: Sequence[str], source: str) -> int:
    matches = [index for index, known in enumerate(header) if known == name]
    matches = matches or [index for index, known in enumerate(header) if fold(known) == fold(name)]
    if len(matches) > 1:
        raise InputError(
            f"{source}: the column {shorten(name)} is named twice in the header, as columns {matches[0] + 1} and "
            f"{matches[1] + 1}. Rename one, or give its number."
        )
    if matches:
        return matches[0]
    if re.fullmatch(r"[0-9]{1,9}", name):
        if 1 <= int(name) <= len(header):
            return int(name) - 1
        raise InputError(f"{source} has no column {name}: its columns are numbered from 1 to {len(header)}")
    raise InputError(f"{source} has no column {shorten(name)!r}. {nearest(name, filter(None, header))}")
