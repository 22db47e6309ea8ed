"""Finds a text table's separator and header, and stops at the first row of numbers so that a pipe never waits."""

import csv
import itertools
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from langbench.data.cells import GROUPED, MISSING, fold, is_number, resembles_number
from langbench.data.columns import numbered
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.wording import shorten

MAX_LINES_ABOVE = 1_000
OPEN_QUOTE = re.compile(r'(^|[,;\t]) *"([^"]|"")*\Z')
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])|sep=.\s*$")
HOW_TO_SKIP = "Use --skip-rows to ignore lines above the table."
UNITS = "If it is a line of units under the header, delete it."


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
    row_names: bool = False
    """The header is one name short, and nothing but that suggests that the first column is row names."""


def split(text: str, sep: str) -> list[str]:
    """A line's cells, without the empty ones at its end. A space as `sep` stands for any run of spaces and tabs."""
    text = " ".join(text.split()) if sep == " " else text
    try:
        cells = [" ".join(cell.split()) for cell in next(csv.reader([text], delimiter=sep, skipinitialspace=True), [])]
    except csv.Error:
        return [text]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_layout(lines: Iterator[str], options: DataOptions, source: str) -> tuple[Layout, Iterator[str]]:
    """The layout, and the lines from the first row of data on. Raises InputError."""
    skip = options.skip_rows or 0
    scanned, kept = itertools.tee(itertools.islice(lines, skip, None))
    top, read = itertools.tee(_lines(scanned, skip))
    try:
        layout = _layout_by_numbers(top, options, source)
    except _TextAbove:
        found = _layout_by_width(list(read), options, source)
        if found is None:
            raise
        layout = found
    rest = itertools.islice(kept, layout.first.number - 1 - skip, None)
    return layout, itertools.chain([next(rest).removeprefix("\ufeff")], rest)


class _TextAbove(InputError):
    """Raised where lines without a number may be rows of the table, so that the layout is sought by width."""


def _layout_by_numbers(lines: Iterator[Line], options: DataOptions, source: str) -> Layout:
    """The first line with a number starts the data. The line above it is the header, and any before are titles."""
    above: list[Line] = []
    for line in lines:
        sep = options.sep or _separator(line.text, above[-1].text if above else "", options.decimal)
        cells = split(line.text, sep)
        if not cells:
            continue
        names = split(above[-1].text, sep) if above else []
        declared = bool(options.levels) and set(map(fold, options.levels)) <= set(map(fold, names))
        if declared and not options.sep and len(names) < 2:
            sep = " "
        is_row = _is_data(cells, options) or (len(names) >= len(cells) and "NA" in cells) or declared
        if is_row and not COMMENT.match(line.text):
            return _layout(above, line, sep, options, source)
        above.append(line)
    if len(above) > 1:
        raise _TextAbove(
            f"{source} has no row of numbers: line {above[1].number} reads {shorten(above[1].text.strip())!r}. "
            "If its cells are separated by something other than a comma, semicolon, tab or spaces, use --sep."
        )
    if above:
        raise InputError(f"{source} has a header on line {above[0].number}, but no rows of data")
    raise InputError(f"{source} is empty{f' after --skip-rows {options.skip_rows}' if options.skip_rows else ''}")


def _layout_by_width(lines: list[Line], options: DataOptions, source: str) -> Layout | None:
    """Find the table as the lines of the usual width. This serves rows of text, and text among spaced numbers."""
    lines = [line for line in lines if line.text.strip(" \t\r\n,;") and not COMMENT.match(line.text)]
    for sep in options.sep or "\t;, ":
        rows = [split(line.text, sep) for line in lines]
        width = statistics.mode(map(len, rows[len(rows) // 2 :] or [[]]))
        numeric = [any(map(is_number, cells)) for cells in rows]
        if 2 * sum(numeric[len(rows) // 2 :]) > len(rows) - len(rows) // 2:
            # A title may hold a number, but the header under it does not.
            start = next((at for at in range(len(rows)) if all(numeric[at : at + 2]) and len(rows[at]) > 1), 0)
        else:
            start = next((at for at, cells in enumerate(rows) if len(cells) >= width), 0)
            columns = itertools.zip_longest(*rows[start:])
            start += not all(column[0] in column[1:] for column in columns)  # a name does not recur in its column
        headed = start == 0 or len(rows[start - 1]) >= max(width - 1, 2)
        if width > 1 and start < len(rows) and (headed or sep != " ") and (start or sep != "\t" or any(numeric)):
            return _layout(lines[:start], lines[start], sep, options, source)
    return None


def _lines(lines: Iterator[str], skip: int) -> Iterator[Line]:
    """The lines at the top, each joined to the next while a quoted cell is open."""
    text, start = "", 0
    for number, line in enumerate(itertools.islice(lines, MAX_LINES_ABOVE), skip + 1):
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
    words, tabbed = split(text, " "), split(text, "\t")
    if cutting == ["\t"] and len(words) == len(split(previous, " ")):
        # Spaces separate cells too if they part two numbers, or if the tabs alone do not match the header's.
        parted = any(sum(map(is_number, cell.split())) > 1 and not GROUPED.fullmatch(cell) for cell in tabbed)
        if parted or not (agreeing or text.count("\t") == previous.count("\t") or text.startswith('"')):
            return " "
    if found := agreeing or [sep for sep in cutting if sep in previous] or cutting:
        return found[0]
    as_header = len(words) > 2 or len(words) == len(split(previous, " "))
    if len(words) > 1 and (all(map(resembles_number, words)) or (as_header and resembles_number(text))):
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
    # R's write.table gives the row names no heading. Without its quotes, a decimal comma could explain the extra cell.
    quoted = top.text.startswith('"') and bool(re.match(r'"[^"]*"' + re.escape(sep), first.text))
    unquoted = not quoted and sep != "," and not re.fullmatch(r"[-+].*|\d*[.,]\d+", row[0])
    if short := len(header) + 1 == len(row) and (quoted or (unquoted and len(header) > 1)):
        header.insert(0, "")
    # A line of text as wide as the table, just above it, may be the true header over a spoiled first row.
    if titles and not COMMENT.match(titles[-1].text):
        adjacent = titles[-1].number + titles[-1].text.count("\n") >= top.number
        if adjacent and len(list(filter(None, split(titles[-1].text, sep)))) >= len(list(filter(None, header))):
            cells = itertools.zip_longest(split(top.text, sep), row, fillvalue="")
            if any(map(is_number, row)) and all(fold(cell) in MISSING for cell, below in cells if is_number(below)):
                return _layout(titles, top, sep, options, source)  # a row of text whose numbers are all missing
            raise _TextAbove(
                f"{source}, line {top.number}: {shorten(top.text.strip())!r} holds no number, and neither does the "
                f"line above. {UNITS} If it is the header, use --skip-rows {top.number - 1}. "
                "If it is a row, correct it."
            )
    # Only the first column can be row names; a later one with numbers and no name is data.
    start = next(index for index, name in enumerate([*header, "end"]) if name)
    for index in range(start, min(len(header), len(row))):
        header[index] = header[index] or (f"x{index + 1}" if row[index] else "")
    return Layout(sep, tuple(header), top.number, first, short and unquoted)


def _names(line: Line, sep: str) -> list[str]:
    return split(line.text.removeprefix("# "), sep)  # NumPy's savetxt writes its header as a comment
