"""Reads a text table row by row, from a file or a pipe."""

import contextlib
import csv
import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TextIO

import numpy as np

from langbench.data.block import read_block
from langbench.data.cells import HOW_TO_DROP, BadCell, Cells, is_number
from langbench.data.columns import select
from langbench.data.layout import HOW_TO_SKIP, UNITS, find_layout, split
from langbench.data.levels import HOW_TO_ASK, SAMPLE, Levels, find_levels
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.wording import counted, shorten

MAX_LINE = 10_000_000
BLOCK = 2_000_000  # characters


class Rows:
    """Iterates once over the cells in use of each row, as numbers and the codes of levels.

    It reads no line before it is needed, and raises InputError at the first bad one.
    """

    def __init__(self, lines: Iterable[str], options: DataOptions, model: Model, source: str) -> None:
        self.source, self.options, self._model = source, options, model
        self.layout, self._lines = find_layout(iter(lines), options, source)
        if self.layout.sep == " ":
            self._lines = (" ".join(line.split()) + "\n" for line in self._lines)
        self.line = self.layout.first.number - 1
        """The number of the line on which the latest row ended."""
        self.incomplete = 0
        """Rows dropped so far for a missing cell."""
        self.empty = 0
        self.selection = select(self.layout.header, options, model, source)
        self.levels: Mapping[int, Levels] = {}
        """The columns of levels, by their position among those in use."""
        self._cells = Cells(options)

    def look_ahead(self, count: int = SAMPLE) -> None:
        """Find the columns of levels from the first lines, which are still to be read afterwards."""
        lines, size = list[str](), 0
        while len(lines) < count and size < MAX_LINE and (line := next(self._lines, "")):
            lines.append(line)
            size += len(line)
        self._lines = itertools.chain(lines, self._lines)
        width, rows = len(self.layout.header), []
        with contextlib.suppress(csv.Error):  # it is reported with its line when that is reached
            for cells in csv.reader(lines, delimiter=self.layout.sep, skipinitialspace=True):
                if len(cells := self._respaced(cells)) >= width:
                    rows.append(cells)
        if self.layout.row_names and len({cells[0] for cells in rows}) < len(rows):
            raise InputError(
                f"{self.source}: the header on line {self.layout.header_line} is one name short, and the first column "
                "cannot be row names, since its values repeat. Give every column a name."
            )
        samples = ([cells[index] for cells in rows] for index in self.selection.indices)
        self.levels = find_levels(self.selection, self.options, self._model, samples)

    def __iter__(self) -> Iterator[list[float]]:
        return self._parse(self._lines, math.inf)

    def blocks(self) -> Iterator[Array]:
        """Yield the same rows in arrays. It reads far ahead, so it does not suit a live stream."""
        while True:
            lines, size = [], 0
            for line in self._lines:
                lines.append(line)
                if (size := size + len(line)) >= BLOCK:
                    break
            if not lines:
                return
            block = None
            if size >= BLOCK or self.line >= self.layout.first.number:  # a short file does not pay for Arrow's import
                block = read_block(lines, self.layout, self.selection.indices, self.levels, self.options)
            if block is None:
                # A quoted cell may run on past the block's last line.
                rows = list(self._parse(itertools.chain(lines, self._lines), len(lines)))
                yield np.array(rows).reshape(-1, len(self.selection.indices))
            else:
                self.line += len(lines)
                self.incomplete += len(lines) - len(block)
                yield block

    def _parse(self, lines: Iterator[str], count: float) -> Iterator[list[float]]:
        reader = csv.reader(lines, delimiter=self.layout.sep, skipinitialspace=True, strict=True)
        before = self.line
        try:
            for cells in reader:
                self.line = before + reader.line_num
                if row := self._fast_row(cells) or self._checked_row(self._respaced(cells)):
                    yield row
                if reader.line_num >= count:
                    return
        except csv.Error as error:
            raise InputError(
                f"{self.source}, line {self.line + 1}: a quotation mark is out of place ({error})"
            ) from None

    def _respaced(self, cells: list[str]) -> list[str]:
        """A file that begins with tabs between its cells may go on with spaces, unless its cells have spaces too."""
        layout = self.layout
        if (
            layout.sep == "\t"
            and len(cells) < len(layout.header)
            and " " not in "".join(layout.header) + layout.first.text
        ):
            words = split(" ".join(cells), " ")
            return words if len(words) == len(layout.header) else cells
        return cells

    def _fast_row(self, cells: list[str]) -> list[float] | None:
        """Parse a row with float(), or return None if it needs checking: float() also takes nan, inf and 1_000."""
        if len(cells) != len(self.layout.header) or self.options.decimal != "." or self.options.missing:
            return None
        picked = [cells[index] for index in self.selection.indices]
        try:
            for position, column in self.levels.items():
                picked[position] = str(column.code(picked[position]))
            row = list(map(float, picked))
        except (ValueError, BadCell):
            return None
        return row if math.isfinite(sum(row)) and "_" not in "".join(picked) else None

    def _checked_row(self, cells: list[str]) -> list[float] | None:
        """The row's numbers; None for an empty line, a comment or a row that is dropped."""
        if not "".join(cells).strip(" \t\xa0\x1a") or (cells[0].startswith("# ") and not any(cells[1:])):
            self.empty += 1
            return None
        place, width = f"{self.source}, line {self.line}", len(self.layout.header)
        first = self.line == self.layout.first.number
        if len(cells) < width or "".join(cells[width:]).strip():
            raise InputError(f"{place}: {self._wrong_width(cells, first)}")
        row, units = [], [UNITS] if first and self.layout.header_line and not any(map(is_number, cells)) else []
        for position, (index, label) in enumerate(zip(self.selection.indices, self.selection.labels, strict=True)):
            column = self.levels.get(position)
            try:
                row.append(column.code(cells[index]) if column else self._cells.number(cells[index]))
            except BadCell as cause:
                advice = [HOW_TO_ASK] if not column and self.selection.may_have_levels(position, self._model) else []
                if first and self.layout.header_line is None:
                    advice.append(HOW_TO_SKIP)
                raise InputError(" ".join([f"{place}, column {shorten(label)}: {cause}", *advice, *units])) from None
        for value, label in zip(row, self.selection.labels, strict=True):
            if math.isnan(value):
                if not self.options.drop_missing:
                    missing = f"{place}, column {shorten(label)}: the value is missing."
                    raise InputError(" ".join([missing, HOW_TO_DROP, *units]))
                self.incomplete += 1
                return None
        return row

    def _wrong_width(self, cells: list[str], first: bool) -> str:
        layout = self.layout
        top = f"the header on line {layout.header_line}" if layout.header_line else f"line {layout.first.number}"
        text = shorten(layout.sep.join(cells))
        cause = f"{text!r} has {counted(len(cells), 'cell')}, but {top} has {len(layout.header)}."
        if layout.sep == "," and len(cells) > len(layout.header):
            cause += " If a comma is the decimal mark, use --decimal , with another separator."
        if layout.sep == "\t" and len(split(text, " ")) == len(layout.header):
            cause += " If spaces separate cells too, use --sep space."
        return f"{cause} {HOW_TO_SKIP}" if first else cause


@contextlib.contextmanager
def open_rows(path: str | Path, options: DataOptions, model: Model) -> Iterator[Rows]:
    """The rows of a file, or of standard input where the path is `-`."""
    piped = str(path) == "-"
    source = "standard input" if piped else str(path)
    with contextlib.ExitStack() as stack:
        try:
            opened = sys.stdin.fileno() if piped else Path(path).expanduser()
            file = stack.enter_context(open(opened, encoding=options.encoding, newline="", closefd=not piped))
        except FileNotFoundError:
            raise InputError(f"the data file {source} does not exist") from None
        except OSError as error:
            raise InputError(f"cannot read the data file {source}: {error.strerror}") from None
        yield Rows(_lines(file, source), options, model, source)


def _lines(file: TextIO, source: str) -> Iterator[str]:
    try:
        while line := file.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise InputError(f"{source} has a line past the limit of {MAX_LINE:,} characters")
            yield line
    except UnicodeError:
        raise InputError(
            f"{source} is not {file.encoding} text. Name its encoding, as in --encoding cp1252 (Excel's CSV) or "
            "--encoding utf-16 (Excel's Unicode text). A workbook or other binary file must be saved as CSV first."
        ) from None
