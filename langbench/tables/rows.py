"""Reads a text table row by row, from a file or a pipe."""

import contextlib
import csv
import io
import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.tables.block import read_block
from langbench.tables.cells import HOW_TO_DROP, BadCell, read_cell
from langbench.tables.columns import select
from langbench.tables.layout import HOW_TO_SKIP, find_layout
from langbench.tables.options import DataOptions
from langbench.wording import counted, shorten

MAX_LINE = 10_000_000
BLOCK = 2_000_000  # characters


class Rows:
    """Iterates once over the chosen cells of each row, as numbers: the covariates, then a regression's response.

    It reads no line before it is needed, and raises InputError at the first bad one. It adds no intercept.
    """

    def __init__(self, lines: Iterable[str], options: DataOptions, model: Model, source: str) -> None:
        self.source = source
        self.options = options
        rest = iter(lines)
        self.layout = find_layout(rest, options, source)
        self._lines = itertools.chain(io.StringIO(self.layout.first.text, newline=""), rest)
        self.line = self.layout.first.number - 1
        """The number of the line on which the latest row ended."""
        self.incomplete = 0
        """Rows dropped so far for a missing cell."""
        self.empty = 0
        self.selection = select(self.layout.header, options, model, source)

    def __iter__(self) -> Iterator[list[float]]:
        return self._parse(self._lines, math.inf)

    def blocks(self) -> Iterator[Array]:
        """The same rows, many at a time, for a reader that can wait."""
        while True:
            lines, size = [], 0
            for line in self._lines:
                lines.append(line)
                if (size := size + len(line)) >= BLOCK:
                    break
            if not lines:
                return
            block = read_block(lines, self.layout, self.selection.indices, self.options) if size >= BLOCK else None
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
                if row := self._plain(cells) or self._check(cells):
                    yield row
                if reader.line_num >= count:
                    return
        except csv.Error as error:
            raise InputError(
                f"{self.source}, line {self.line + 1}: a quotation mark is out of place ({error})"
            ) from None

    def _plain(self, cells: list[str]) -> list[float] | None:
        """The row, if nothing in it is in doubt: float() is quick, but also takes nan, inf and 1_000."""
        if len(cells) != len(self.layout.header) or self.options.decimal != ".":
            return None
        picked = [cells[index] for index in self.selection.indices]
        try:
            row = list(map(float, picked))
        except ValueError:
            return None
        return row if math.isfinite(sum(row)) and "_" not in "".join(picked) else None

    def _check(self, cells: list[str]) -> list[float] | None:
        """The row's numbers; None for an empty line, a comment or a row that is dropped."""
        if not "".join(cells).strip(" \t\xa0\x1a") or (cells[0].startswith("# ") and not any(cells[1:])):
            self.empty += 1
            return None
        place, width = f"{self.source}, line {self.line}", len(self.layout.header)
        first = self.line == self.layout.first.number
        if len(cells) < width or "".join(cells[width:]).strip():
            raise InputError(f"{place}: {self._wrong_width(cells, first)}")
        row = []
        for index, label in zip(self.selection.indices, self.selection.labels, strict=True):
            try:
                row.append(read_cell(cells[index], self.options.decimal))
            except BadCell as cause:
                advice = f" {HOW_TO_SKIP}" if first and self.layout.header_line is None else ""
                raise InputError(f"{place}, column {shorten(label)}: {cause}{advice}") from None
        for value, label in zip(row, self.selection.labels, strict=True):
            if math.isnan(value):
                if not self.options.drop_missing:
                    raise InputError(f"{place}, column {shorten(label)}: the value is missing. {HOW_TO_DROP}")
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
        return f"{cause} {HOW_TO_SKIP}" if first else cause


@contextlib.contextmanager
def open_rows(path: str | Path, options: DataOptions, model: Model) -> Iterator[Rows]:
    """The rows of a file, or of standard input where the path is `-`."""
    piped = str(path) == "-"
    source = "standard input" if piped else str(path)
    with contextlib.ExitStack() as stack:
        try:
            target = sys.stdin.fileno() if piped else Path(path).expanduser()
            file = stack.enter_context(open(target, encoding=options.encoding, newline="", closefd=not piped))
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
