"""The verdict in a terminal. Everything is passed to rich as Text, so that nothing in it is markup."""

from __future__ import annotations

import io
import sys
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
from langbench.report.text import cell
from langbench.wording import counted, note, plain

if TYPE_CHECKING:
    from langbench.report.contents import Report

MOST_RANKED = 72
MOST_NOTES = 8
_GAP = 2
UNWRAPPED = 10_000
"""The width of output that goes to a file or a pipe, where a name split over two lines could not be searched for."""


def print_verdict(report: Report) -> None:
    """The answer on standard output; failures and warnings on standard error."""
    _print(partial(_draw_verdict, report))
    for line in _notes(report):
        note(line)


def verdict_text(report: Report) -> str:
    return "\n".join([_unwrapped(partial(_draw_verdict, report)), "", *_notes(report)]).rstrip()


def print_table(table: Table) -> None:
    _print(partial(_draw_table, table))


def _print(draw: Callable[[Console], None]) -> None:
    if sys.stdout.isatty():
        draw(Console())
    else:
        print(_unwrapped(draw), flush=True)


def _unwrapped(draw: Callable[[Console], None]) -> str:
    out = io.StringIO()
    draw(Console(file=out, width=UNWRAPPED, force_terminal=False, force_jupyter=False))
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def _draw_verdict(report: Report, console: Console) -> None:
    findings = report.findings
    short = sum(len(table.rows) for table in findings.ranking) <= MOST_RANKED
    console.print(Text(plain(". ".join(filter(None, [findings.title, report.provisional]))), style="bold"))
    if report.choice:
        console.print(Text(plain(report.choice)))
    for item in (*findings.verdict, *(findings.ranking if short else ())):
        if isinstance(item, str):
            console.print(Text(f"\n{plain(item)}"))
        elif item.rows:
            console.print(Text(f"\n{plain(item.title)}", style="bold"))
            _draw_table(item, console)
            if item.caption:
                console.print(Text(plain(item.caption)))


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
    notes = [
        f"{status}: {counted(count, 'run')} of {method} on {problem}: {cause}"
        + (f" (budget {budgets})" if budgets else "")
        for status, problem, method, count, cause, budgets in rows[:MOST_NOTES]
    ]
    for status, count in Counter(row[0] for row in rows[MOST_NOTES:]).items():
        notes.append(f"{status}: runs of {count} more methods, problems or causes; the report lists them")
    return [plain(line) for line in (*notes, *(f"warning: {warning}" for warning in report.warnings))]
