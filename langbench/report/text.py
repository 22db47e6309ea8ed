"""Values as they are written out, for people and for programs."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from langbench.parts.findings import Cell, Table
from langbench.wording import plain

_PAGE_LETTERS, _WRAPPED_LETTERS = 135, 28
"""So many letters fit across A4 paper, in columns of which each is wrapped at about the second number."""


def cell(value: object, digits: int = 3) -> str:
    """A value as text for a reader, with a float rounded to so many significant digits."""
    if isinstance(value, float):
        text = "" if math.isnan(value) else f"{value:.{digits}g}"
        return f"{float(text):,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else text
    return "" if value is None else plain(value)


def wrapped(text: str, pixels: float, letter: float = 6.0) -> list[str]:
    """The text in lines that fit the width, for a font whose letters are about `letter` pixels wide."""
    return textwrap.wrap(text, max(int(pixels / letter), 12), break_on_hyphens=False) or [""]


def cells(item: object) -> list[Cell]:
    """The cells that have a shade or a link, if the item is a table."""
    rows = item.rows if isinstance(item, Table) else ()
    return [value for row in rows for value in row if isinstance(value, Cell)]


def is_grid(table: Table) -> bool:
    return any(not math.isnan(each.ratio) for each in cells(table))


def texts_by_column(table: Table) -> list[list[str]]:
    """Each column's heading, and then its cells."""
    return [list(map(cell, column)) for column in zip(table.columns, *table.rows, strict=True)]


def pieces(table: Table, widths: Sequence[int] = (), room: int = _PAGE_LETTERS) -> Iterator[Table]:
    """The table in as many pieces, side by side, as fit the room. Each has the rows' names, and the last the caption.

    By default the columns' widths are in letters, and the room is that of a page.
    """
    widths = widths or [min(max(map(len, column)), _WRAPPED_LETTERS) + 2 for column in texts_by_column(table)]
    groups: list[list[int]] = [[]]
    for index, width in enumerate(widths):
        if index > table.row_names + 1 and sum(widths[k] for k in groups[-1]) + width > room:
            groups.append([table.row_names])
        groups[-1].append(index)
    for group in groups:
        yield replace(
            table,
            title=table.title + ", continued" * (group is not groups[0]),
            columns=[table.columns[k] for k in group],
            rows=[[row[k] for k in group] for row in table.rows],
            caption=table.caption * (group is groups[-1]),
            row_names=group.index(table.row_names),
        )


def json_safe(value: Any) -> Any:
    """Convert to Python's own types, with None for a number that is not finite, since JSON has no such numbers."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: json_safe(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(inner) for inner in value]
    return json_safe(value.tolist()) if hasattr(value, "tolist") else value
