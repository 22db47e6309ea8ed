"""The verdict in a terminal. Everything is passed to rich as Text, so that nothing in it is markup."""

from __future__ import annotations

import io
import os
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from langbench.parts.findings import Table
from langbench.report.text import cell, is_grid, pieces, texts_by_column
from langbench.wording import counted, note, plain

if TYPE_CHECKING:
    from langbench.report.contents import Report

GRID_WIDTH = 100
HEADING_LINES = 3
NAMES_SHARE = 0.38
"""Of a grid's width, the most that goes to its rows' names where it is short of room."""
MOST_NOTES = 8
_GAP = 2
UNWRAPPED = 10_000
"""The width in a file or a pipe, unless COLUMNS is set: a name split over two lines could not be searched for."""


def print_verdict(report: Report) -> None:
    """The answer on standard output; failures and warnings on standard error."""
    _print(partial(_draw_verdict, report))
    for line in _notes(report):
        note(line)


def verdict_text(report: Report) -> str:
    return "\n".join([_text(partial(_draw_verdict, report)), "", *_notes(report)]).rstrip()


def print_table(table: Table) -> None:
    _print(partial(_draw_table, table))


def _print(draw: Callable[[Console], None]) -> None:
    if sys.stdout.isatty():
        draw(Console())
    else:
        print(_text(draw, Console().width if "COLUMNS" in os.environ else UNWRAPPED), flush=True)


def _text(draw: Callable[[Console], None], width: int = UNWRAPPED) -> str:
    out = io.StringIO()
    draw(Console(file=out, width=width, force_terminal=False, force_jupyter=False))
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def _draw_verdict(report: Report, console: Console) -> None:
    findings = report.findings
    console.print(Text(plain(". ".join(filter(None, [findings.title, report.provisional]))), style="bold"))
    if report.choice:
        console.print(Text(plain(report.choice)))
    for item in (*findings.verdict, *report.short_ranking):
        if isinstance(item, str):
            console.print(Text(f"\n{plain(item)}"))
        elif item.rows:
            console.print(Text(f"\n{plain(item.title)}", style="bold"))
            (_draw_grid if is_grid(item) else _draw_table)(item, console)
            if item.caption:
                console.print(Text(plain(item.caption)))
    if len(report.short_ranking) < len(findings.ranking):
        console.print(Text("\nThe report has more tables, which `langbench export DIR --format markdown` prints."))


def _draw_grid(table: Table, console: Console) -> None:
    """In blocks of columns that fit the width. A row whose name is too long has that on a line of its own."""
    room, lead = min(console.width, GRID_WIDTH), table.row_names + 1
    columns = texts_by_column(table)
    before = [[_padded(text, max(map(cell_len, column))) for text in column] for column in columns[: lead - 1]]
    header, *names = map(" ".join, zip(*before, columns[lead - 1], strict=True))
    widths = [_GAP + _least_width(column) for column in columns[lead:]]
    margin = min(max(map(cell_len, [header, *names])), max(room - sum(widths), int(NAMES_SHARE * room)))
    named = Table("", [header, *table.columns[lead:]], list(zip(names, *(each[1:] for each in columns[lead:]))))  # noqa: B905
    for number, piece in enumerate(pieces(named, [margin, *widths], room)):
        _, *block = texts_by_column(piece)
        sizes = list(map(_least_width, block))
        headings = [_lines(column[0], size) for column, size in zip(block, sizes, strict=True)]
        height = max(map(len, headings))
        headings = [[""] * (height - len(lines)) + lines for lines in [[header], *headings]]
        if number:
            console.print()
        for name, *texts in [*zip(*headings, strict=True), *piece.rows]:
            if cell_len(name) > margin:
                console.print(Text(name))
                name = ""
            line = (_padded(text, size + _GAP, right=True) for text, size in zip(texts, sizes, strict=True))
            console.print(Text(_padded(name, margin) + "".join(line)))


def _least_width(column: Sequence[str]) -> int:
    """Wide enough for each cell, and for the heading in a few lines."""
    heading, *texts = column
    return max(len(heading) // HEADING_LINES, *map(cell_len, [*heading.split(), *texts]))


def _lines(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, 1), break_on_hyphens=False)


def _padded(text: str, width: int, right: bool = False) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def _draw_table(table: Table, console: Console) -> None:
    """Cells wrap between words. Where even that does not fit, each row becomes a paragraph: no name is ever split."""
    header, rows = list(map(plain, table.columns)), [list(map(cell, row)) for row in table.rows]
    if widths := _widths(list(zip(header, *rows, strict=True)), console.width - _GAP * (len(header) - 1)):
        drawn = RichTable(box=None, pad_edge=False, header_style="underline")
        for title, width in zip(header, widths, strict=True):
            drawn.add_column(Text(title), width=width)
        for row in rows:
            drawn.add_row(*map(Text, row))
        console.print(drawn)
        return
    for row in rows:
        first, *rest = [f"{title}: {text}" for title, text in zip(header, row, strict=True) if text] or [""]
        console.print(Text(first))
        console.print(Padding.indent(Text("; ".join(rest)), 4))


def _widths(columns: Sequence[Sequence[str]], room: int) -> list[int] | None:
    """Give each column room for its longest word, then widen first the columns that need least to avoid wrapping."""
    full = [max(map(cell_len, column)) for column in columns]
    widths = [max((cell_len(word) for text in column for word in text.split()), default=0) for column in columns]
    if sum(widths) > room:
        return None
    for index in sorted(range(len(columns)), key=lambda index: full[index] - widths[index]):
        widths[index] = min(full[index], widths[index] + room - sum(widths))
    return widths


def _notes(report: Report) -> list[str]:
    rows: Sequence[Any] = report.failures.rows
    # A line that counts the rest would be no shorter than one more note.
    shown = MOST_NOTES if len(rows) > MOST_NOTES + 1 else len(rows)
    notes = [
        f"{status}: {counted(count, 'run')} of {method} on {problem}: {cause}"
        + (f" (budget {budgets})" if budgets else "")
        for status, problem, method, count, cause, budgets in rows[:shown]
    ]
    for status, count in Counter(row[0] for row in rows[shown:]).items():
        notes.append(f"{status}: runs of {count} more methods, problems or causes; the report lists them")
    return [plain(line) for line in (*notes, *(f"warning: {warning}" for warning in report.warnings))]
