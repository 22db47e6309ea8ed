"""Finds a text table's separator and header, reading no further than its first row, so that a pipe never waits."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from langbench.errors import InputError
from langbench.tables.cells import is_number, resembles_number
from langbench.tables.columns import fold, numbered
from langbench.tables.options import DataOptions
from langbench.wording import shorten

MAX_LINES_ABOVE = 1_000
OPEN_QUOTE = re.compile(r'(^|[,;\t]) *"([^"]|"")*\Z')
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])|sep=.\s*$")
HOW_TO_SKIP = "Use --skip-rows to ignore lines above the table."


@dataclass(frozen=True)
class Line:
    number: int
    text: str


@dataclass(frozen=True)
class Layout:
    sep: str
    header: tuple[str, ...]
    header_line: int | None
    first: Line
    """The first row of data."""


def split(text: str, sep: str) -> list[str]:
    """A line's cells, without the empty ones at its end."""
    try:
        cells = [" ".join(cell.split()) for cell in next(csv.reader([text], delimiter=sep, skipinitialspace=True), [])]
    except csv.Error:
        return [text]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_layout(lines: Iterator[str], options: DataOptions, source: str) -> Layout:
    """The first line with a number starts the data. The line above it is the header, and any before are titles."""
    above: list[Line] = []
    for line in _lines(lines, options.skip_rows or 0):
        sep = options.sep or _separator(line.text, above[-1].text if above else "", options.decimal)
        cells = split(line.text, sep)
        if not cells:
            continue
        under_header = bool(above) and len(split(above[-1].text, sep)) >= len(cells)
        if (_is_data(cells, options) or (under_header and "NA" in cells)) and not COMMENT.match(line.text):
            return _layout(above, line, sep, options, source)
        above.append(line)
    if len(above) > 1:
        raise InputError(
            f"{source} has no row of numbers: line {above[1].number} reads {shorten(above[1].text.strip())!r}. "
            "If its cells are separated by something other than a comma, semicolon or tab, use --sep."
        )
    if above:
        raise InputError(f"{source} has a header on line {above[0].number}, but no rows of data")
    raise InputError(f"{source} is empty{f' after --skip-rows {options.skip_rows}' if options.skip_rows else ''}")


def _lines(lines: Iterator[str], skip: int) -> Iterator[Line]:
    """The lines at the top, each joined to the next while a quoted cell is open."""
    text, start = "", 0
    for number, line in enumerate(itertools.islice(lines, skip, skip + MAX_LINES_ABOVE), skip + 1):
        text, start = (text + line, start) if text else (line.removeprefix("\ufeff"), number)
        if not (text.count('"') % 2 and OPEN_QUOTE.search(text)):
            yield Line(start, text)
            text = ""
    if text:
        yield Line(start, text)


def _separator(text: str, previous: str, decimal: str) -> str:
    """The separator that cuts the line as it does the one above; failing that, one that cuts it at all."""
    previous = previous.lstrip("# ")
    plain_comma = decimal == "." or '"' in text or len(split(previous, ",")) > 1
    cutting = [sep for sep in "\t;," if split(text, sep) != split(text, "\0") and (sep != "," or plain_comma)]
    agreeing = [sep for sep in cutting if len(split(previous, sep)) == len(split(text, sep)) > 1]
    if found := agreeing or [sep for sep in cutting if sep in previous] or cutting:
        return found[0]
    words = split(text, " ")
    if len(words) > 1 and all(map(resembles_number, words)):
        return " "
    return next((sep for sep in "\t;," if sep in previous), "," if decimal == "." else ";")


def _is_data(cells: list[str], options: DataOptions) -> bool:
    if len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))] and not options.drop_missing:
        return False  # how pandas writes the header of an unnamed table
    asked = [fold(name) for name in (*(options.columns or ()), *filter(None, [options.response]))]
    by_name = [name for name in asked if not (name.isdecimal() and len(name) < 9 and int(name) <= len(cells))]
    if by_name and set(asked) <= set(map(fold, cells)):
        return False
    return any(map(is_number, cells)) or all(map(resembles_number, cells))


def _layout(above: list[Line], first: Line, sep: str, options: DataOptions, source: str) -> Layout:
    row = split(first.text, sep)
    if above and COMMENT.match(above[-1].text) and len(_names(above[-1], sep)) != len(row):
        above = [line for line in above if not COMMENT.match(line.text)]
    if not above:
        if options.skip_rows is None and len(row) > 1 and row == [str(index) for index in range(len(row))]:
            raise InputError(
                f"{source}, line {first.number}: {shorten(first.text.strip())!r} may be a header or a row of data. "
                f"Use --skip-rows {first.number} to ignore it, or --skip-rows 0 to keep it."
            )
        return Layout(sep, tuple(numbered(len(row))), None, first)
    *titles, top = above
    header = _names(top, sep)
    if len(header) + 1 == len(row) and top.text.startswith('"') and re.match(r'"[^"]*"' + re.escape(sep), first.text):
        header.insert(0, "")  # R's write.table gives the row names no heading
    # A line of text as wide as the table, just above it, may be the true header over a spoiled first row.
    if titles and not COMMENT.match(titles[-1].text):
        adjacent = titles[-1].number + titles[-1].text.count("\n") >= top.number
        if adjacent and len(list(filter(None, split(titles[-1].text, sep)))) >= len(list(filter(None, header))):
            raise InputError(
                f"{source}, line {top.number}: {shorten(top.text.strip())!r} holds no number, and neither does the "
                f"line above. Correct it or, if it is the header, use --skip-rows {top.number - 1}."
            )
    # Only the first column can be row names; a later one with numbers and no name is data.
    start = next(index for index, name in enumerate([*header, "end"]) if name)
    for index in range(start, min(len(header), len(row))):
        header[index] = header[index] or (f"x{index + 1}" if row[index] else "")
    return Layout(sep, tuple(header), top.number, first)


def _names(line: Line, sep: str) -> list[str]:
    return split(line.text.removeprefix("# "), sep)  # NumPy's savetxt writes its header as a comment
