"""Which columns of a table the model gets."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from langbench.data.cells import fold
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.parts.model import Model
from langbench.wording import nearest, shorten

ROW_NAMES = re.compile(r"|row[._ ]?names|unnamed: \d+", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnSelection:
    """The columns in use. A position counts among these, and an index among all the table's columns."""

    source: str
    indices: tuple[int, ...]
    """The indices of the covariates, then of any trials, then of a regression's response."""
    labels: tuple[str, ...]
    """The name of each of those."""
    response: str | None
    trials: str | None
    unused: tuple[str, ...]
    categorical: frozenset[int]
    """The positions of the columns that the user has called categorical."""
    declared: Mapping[int, tuple[str, ...]]
    """The levels that the user has given, by position."""

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        return tuple(label for label in self.labels if label not in (self.response, self.trials))

    def may_have_levels(self, position: int, model: Model) -> bool:
        """Say whether a column may hold levels. Only a regression's covariates and a binary response may."""
        if self.labels[position] == self.response:
            return model.binary and not self.trials
        return model.regression and self.labels[position] != self.trials

    def left_out(self) -> list[str]:
        """Return a clause that names the unused columns, if there are any."""
        return [f"not used: {abridged(self.unused)}"] if self.unused else []


def abridged(names: Sequence[str]) -> str:
    """A list for a message, with its middle left out if it is long."""
    shown = [*names[:10], "...", names[-1]] if len(names) > 12 else names
    return ", ".join(map(shorten, shown))


def numbered(width: int) -> list[str]:
    """Names for the columns of a table without a header."""
    return [f"x{number}" for number in range(1, width + 1)]


def coordinates(p: int, columns: Sequence[str] = (), extra: int = 0) -> list[str]:
    """Names for the parameter's coordinates: those of the columns, if it has one for each, then `extra` others."""
    named = list(columns) if len(columns) == p - extra else []
    return named + [f"theta{number}" for number in range(len(named) + 1, p + 1)]


def select(header: Sequence[str], options: DataOptions, model: Model, source: str) -> ColumnSelection:
    """Choose the columns. One without a name holds row names or nothing, and is used only if asked for by number."""
    labels = [name or f"column {index + 1}" for index, name in enumerate(header)]
    usable = [index for index, name in enumerate(header) if not ROW_NAMES.fullmatch(name)]
    trials = [] if options.trials is None else [_find(options.trials, header, source)]
    usable = [index for index in usable if index not in trials]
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
    if trials and trials[0] in covariates + response:
        role = "the response" if trials == response else "a covariate"
        raise InputError(f"{source}: the column {shorten(labels[trials[0]])} is both the trials and {role}")
    if not (covariates or (response and options.intercept)):
        advice = "a regression needs a covariate besides the response, or --intercept"
        raise InputError(f"{source}: {advice if response else 'no column has a name. Choose some with --columns.'}")
    indices = covariates + trials + response
    for label, count in Counter([labels[index] for index in indices] + ["intercept"] * options.intercept).items():
        if count > 1:
            twice = len(set(indices)) < len(indices)
            where = "in --columns" if twice else "with --intercept" if label == "intercept" else "in the header"
            raise InputError(f"{source}: the column {shorten(label)} is named twice {where}")
    used = {index: position for position, index in enumerate(indices)}
    categorical = [_find(name, header, source) for name in options.categorical]
    declared = {_find(name, header, source): names for name, names in options.levels.items()}
    return ColumnSelection(
        source=source,
        indices=tuple(indices),
        labels=tuple(labels[index] for index in indices),
        response=labels[response[0]] if response else None,
        trials=labels[trials[0]] if trials else None,
        unused=tuple(name or f"unnamed {labels[index]}" for index, name in enumerate(header) if index not in used),
        categorical=frozenset(used[index] for index in categorical if index in used),
        declared={used[index]: names for index, names in declared.items() if index in used},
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
