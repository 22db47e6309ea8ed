"""Columns of levels: which columns they are, what their levels are called, and the indicators that replace them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from langbench.data import limits
from langbench.data.cells import MISSING, BadCell, Cells, fold, resembles_number
from langbench.data.columns import ColumnSelection, abridged
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.wording import counted, shorten

SAMPLE = 1_000
"""The first rows, which decide whether a column holds numbers or levels."""
_ROWS_AT_ONCE = 4096
"""A block of this many rows stays in the CPU cache while its columns are filled."""
_RANGE = re.compile(r"\d+(\.\d+)? ?(-|–|to) ?\d+(\.\d+)?[^-./:\d]*|[\[(].+,.+[\])]|\d+(st|nd|rd|th)")
_QUANTITY = re.compile(r"\W*\d[\d.,]* ?[^\W\d]+")
HOW_TO_ASK = "If the column holds levels, name it in --categorical."
HOW_TO_DECLARE = "Give its levels in advance, as in --levels {}=a,b,c (in Python, levels={{...}})."


def mostly_numbers(counts: Mapping[str, int]) -> bool:
    """Whether at least half of the cells that are not missing, or over half of the distinct ones, are numbers.

    Mistyped numbers, amounts such as $5 or 12 kg, and dates count as numbers. Bands such as 25-34 do not.
    """
    cells = [(text, count) for raw, count in counts.items() if (text := fold(raw)) not in MISSING or text == "none"]
    numbers = [
        count
        for text, count in cells
        if text != "none" and (resembles_number(text) or _QUANTITY.fullmatch(text)) and not _RANGE.fullmatch(text)
    ]
    if len(numbers) + sum(text == "none" for text, _ in cells) == len(cells):
        return True
    return 2 * sum(numbers) >= sum(count for _, count in cells) or 2 * len(numbers) > len(cells)


class Levels:
    """Codes the cells of one column by their spelling until `settle` fixes the levels, and by level from then on."""

    def __init__(self, label: str, cells: Cells, asked: bool = False, order: Sequence[str] = ()) -> None:
        self.label, self._cells, self._asked, self._order = label, cells, asked, tuple(order)
        self.names: tuple[str, ...] = ()
        """The baseline, then the others. Empty until they are fixed."""
        self.merged: list[str] = []
        """Spellings that were taken for one level."""
        self._codes: dict[str, float] = {}

    def fix(self, names: Sequence[str]) -> "Levels":
        """Take these as the levels, and refuse any other."""
        if len(set(names)) < len(names):
            raise InputError(f"the option levels names a level of {shorten(self.label)} twice")
        self.names, self._codes = tuple(names), {name: float(code) for code, name in enumerate(names)}
        return self

    def code(self, text: str) -> float:
        """The cell's code, or NaN where it is missing. Raises BadCell."""
        if (code := self._codes.get(text)) is None:
            code = self._codes[text] = self._new_code(text)
        return code

    def _new_code(self, text: str) -> float:
        name = " ".join(text.split())
        if name in self.names:
            return float(self.names.index(name))
        if self._cells.marks_missing(name) or (fold(name) in MISSING - {"none"} and name not in self._order):
            return math.nan  # among words, "none" is a level
        if not self.names:
            if len(self._codes) > 10 * limits.LEVELS_ASKED:
                raise BadCell(self._too_many(f"over {limits.LEVELS_ASKED:,} levels"))
            return float(len(self._codes))
        matches = [code for code, known in enumerate(self.names) if self._key(known) == self._key(name)]
        if len(matches) != 1:
            raise BadCell(
                f"{shorten(name, 40)!r} is a new level, not one of {abridged(self.names)}. "
                "Correct it if it is mistyped. " + HOW_TO_DECLARE.format(shorten(self.label))
            )
        return float(matches[0])

    def _key(self, name: str) -> tuple[float, str]:
        """What identifies and sorts a level: its value if it is a number, and otherwise its plain text."""
        with suppress(BadCell):
            if not math.isnan(value := self._cells.number(name)):
                return value, ""
        return math.inf, "".join(filter(str.isprintable, fold(name))).rstrip(".")

    def settle(self, codes: Array, place: str, response: bool) -> Array:
        """Fix the levels as those that occur among these codes, and return each row's level. Raises InputError."""
        codes, total = codes.astype(np.intp), len(self._codes)
        seen = np.bincount(codes, minlength=total)
        spellings = [" ".join(text.split()) for text in self._codes]
        counts: Counter[str] = Counter()
        for spelling, count in zip(spellings, seen.tolist(), strict=True):
            counts[spelling] += count
        counts = +counts
        if not self._asked and mostly_numbers(counts):
            word = shorten(next((text for text in counts if not resembles_number(text)), spellings[0]), 40)
            raise InputError(f"{place}: it is mostly numbers, but has {word!r}. Correct that. {HOW_TO_ASK}")
        groups: dict[object, list[str]] = {}
        for spelling, _ in counts.most_common():
            key = self._order.index(spelling) if spelling in self._order else self._key(spelling)
            groups.setdefault(key, []).append(spelling)
        ordered = [groups[key] for key in sorted(groups)]  # type: ignore[type-var]
        names = [_plain_name(group[0]) for group in ordered]
        if response and len(self._order) == 2:
            ordered, names = [[name] for name in self._order], list(self._order)
        self._check(names, len(codes), place, response)
        self.merged = [" and ".join(map(repr, group)) for group in ordered if len(set(map(_plain_name, group))) > 1]
        level = {spelling: float(index) for index, group in enumerate(ordered) for spelling in group}
        self.fix(names)
        return np.array([level.get(spelling, math.nan) for spelling in spellings])[codes]

    def _check(self, names: list[str], rows: int, place: str, response: bool) -> None:
        found = f"{counted(len(names), 'level')} ({abridged(names)})"
        if response and len(names) != 2:
            advice = "Correct any that is mistyped." if len(names) > 2 else HOW_TO_DECLARE.format(shorten(self.label))
            raise InputError(f"{place}: the response must have two values, but it has {found}. {advice}")
        if len(names) == 1:
            raise InputError(f"{place}: it has only {found}. Leave it out with --columns, or declare its --levels.")
        crowded, many = 2 * len(names) > max(rows, 4), len(names) > limits.LEVELS
        if ((crowded and many) or len(names) > limits.LEVELS_ASKED) if self._asked else (crowded or many):
            raise InputError(f"{place}: {self._too_many(f'{found} in {rows:,} rows')}")

    def _too_many(self, found: str) -> str:
        otherwise = "" if self._asked else ", or name it in --categorical if each level is to have a coefficient"
        return f"it has {found}, as a column of names or dates would. Leave it out with --columns{otherwise}."


def _plain_name(spelling: str) -> str:
    """A whole number is named without its decimals, since pandas writes 3 as 3.0 beside a missing value."""
    return re.sub(r"^(-?\d+)\.0*$", r"\1", spelling)


def find_levels(
    selection: ColumnSelection, options: DataOptions, model: Model, samples: Iterable[Sequence[str]]
) -> dict[int, Levels]:
    """The columns of levels, by their position among those in use. `samples` has the first cells of each column."""
    found, cells = {}, Cells(options)
    for position, (label, sample) in enumerate(zip(selection.labels, samples, strict=True)):
        asked, declared = position in selection.categorical, selection.declared.get(position)
        if not selection.may_have_levels(position, model):
            if asked or declared:
                raise InputError(f"the model {model} needs numbers in the column {shorten(label)}, not levels")
        elif declared:
            if label == selection.response and len(declared) != 2:
                raise InputError(f"the option levels must give the response {shorten(label)} two values")
            found[position] = Levels(label, cells).fix(declared)
        elif asked or not _holds_numbers(sample, cells):
            found[position] = Levels(label, cells, asked)
    return found


def _holds_numbers(sample: Sequence[str], cells: Cells) -> bool:
    with suppress(ValueError):
        np.array(sample, dtype=float)  # the usual case, quickly
        return True
    return mostly_numbers({text: count for text, count in Counter(sample).items() if not cells.marks_missing(text)})


@dataclass(frozen=True)
class Coding:
    """How the columns in use become a model's rows, once their levels are fixed."""

    selection: ColumnSelection
    levels: Mapping[int, Levels]
    """The columns of levels, by position among the columns in use."""
    intercept: bool

    @classmethod
    def settle(
        cls, values: Array, selection: ColumnSelection, levels: Mapping[int, Levels], options: DataOptions, model: Model
    ) -> "Coding":
        """Fix each column's levels from these rows, whose codes are changed in place. Raises InputError."""
        levels, last = dict(levels), len(selection.labels) - 1
        for position, column in levels.items():
            if not column.names:
                place = f"{selection.source}, column {shorten(column.label)}"
                values[:, position] = column.settle(values[:, position], place, position == last)
        if last not in levels and selection.may_have_levels(last, model):
            response = values[:, last]
            low, high = response.min(), response.max()
            if low < high and (low, high) != (0, 1) and ((response == low) | (response == high)).all():
                names = [_plain_name(repr(float(value))).replace(".", options.decimal) for value in (low, high)]
                levels[last] = Levels(selection.labels[last], Cells(options)).fix(names)
                values[:, last] = response == high
        return cls(selection, levels, options.intercept)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the covariates and the intercept."""
        names: list[str] = []
        for position, label in enumerate(self.selection.covariates):
            column = self.levels.get(position)
            names += [f"{label}[{name}]" for name in column.names[1:]] if column else [label]
        return (*names, *["intercept"] * self.intercept)

    def numeric(self) -> list[int]:
        """The positions of the covariates that are not levels."""
        return [position for position in range(len(self.selection.covariates)) if position not in self.levels]

    def expand(self, values: Array) -> Array:
        """The rows with indicators in place of levels, and with the intercept after the covariates."""
        if not self.levels and not self.intercept:
            return values
        count = len(self.selection.covariates)
        if len(values) * (len(self.names) + values.shape[1] - count) > limits.DATA_VALUES:
            raise InputError(
                f"{self.selection.source} is past the limit of {limits.DATA_VALUES:,} numbers, with a column for each "
                "level and the intercept"
            )
        width = len(self.names)
        rows = np.zeros((len(values), width + values.shape[1] - count))
        for first in range(0, len(values), _ROWS_AT_ONCE):
            block, out = values[first : first + _ROWS_AT_ONCE], rows[first : first + _ROWS_AT_ONCE]
            start = at = 0
            for position in sorted(self.levels.keys() - {values.shape[1] - 1}):
                out[:, at : at + position - start] = block[:, start:position]
                at, start = at + position - start, position + 1
                others = np.flatnonzero(block[:, position])
                out[others, block[others, position].astype(np.intp) + at - 1] = 1.0
                at += len(self.levels[position].names) - 1
            out[:, at : at + count - start] = block[:, start:count]
            out[:, width - self.intercept : width] = 1.0
            out[:, width:] = block[:, count:]
        return rows

    def used(self) -> list[str]:
        """Clauses that name the columns, the baseline levels and the success."""
        selection, last = self.selection, len(self.selection.labels) - 1
        columns = f"{counted(len(self.names), 'column')} ({abridged(self.names)})"
        if selection.response:
            columns += f" and the response {shorten(selection.response)}"
        if selection.trials:
            columns += f" out of {shorten(selection.trials)}"
        clauses = [columns]
        if response := self.levels.get(last):
            clauses.append(f"success: {shorten(response.names[1])}, against {shorten(response.names[0])}")
        if bases := [f"{column.label}[{column.names[0]}]" for at, column in sorted(self.levels.items()) if at != last]:
            clauses.append(f"baseline{'s' * (len(bases) > 1)}: {', '.join(map(shorten, bases))}")
        return clauses
