"""The report as one HTML file that needs no network, and its short form for a notebook."""

from __future__ import annotations

import base64
import hashlib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from langbench.data.writing import write_whole
from langbench.parts.findings import Cell, Figure, Table
from langbench.report import vega
from langbench.report.axes import Spec
from langbench.report.charts import CROWDED, POINTS_PER_PIXEL, WIDTHS, file_spec, page_specs, used_styles
from langbench.report.contents import Report
from langbench.report.plot import plots
from langbench.report.style import Style, shade
from langbench.report.text import cell, cells, is_grid, pieces
from langbench.wording import plain

SHOWN_AT_FIRST = 6
"""How many methods a crowded page opens on."""
GRID_COLUMNS = 21
"""So many fit A4 paper, with upright headings: sixteen problems, after five on the method's standing."""


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    panels: list[tuple[str, Spec]]
    legend: list[tuple[int, str, Style]]


def write_page(report: Report, path: Path) -> None:
    """Write the page. Where its figures cannot be drawn it has the rest, and says why."""
    if not (libraries := vega.libraries()):
        warnings.warn(f"{path} has no figures: {vega.NO_ENGINE} There `langbench report` adds them.", stacklevel=1)
    sections = [
        (section.title, items)
        for section in report.findings.sections
        if (items := [drawn for item in section.items if (drawn := _drawable(item, report.styles))])
    ]
    shown = [item for _, items in sections for item in items]
    ranking = [table for table in report.findings.ranking if not any(table is item for item in shown)]
    families = _families(item for item in shown if isinstance(item, Drawing))
    choice = {"names": list(map(plain, report.styles)), "families": families, "hidden": _hidden(report, families)}
    context = {
        "sections": sections,
        "ranking": ranking,
        "choice": choice | {"widths": WIDTHS, "pointsPerPixel": POINTS_PER_PIXEL},
        "libraries": libraries,
        "no_engine": vega.NO_ENGINE,
    }
    places = dict(_places([*report.findings.verdict, *shown, *ranking]))
    write_whole(path, _render("page.html", places, report=report, **context))


def notebook_html(report: Report) -> str:
    """Render the short form. Its figures are images, because notebooks strip scripts from untrusted output."""
    images = [
        (figure, base64.b64encode(vega.to_svg(spec).encode()).decode())
        for figure in report.figures
        if vega.can_draw() and (spec := file_spec(figure, report.styles))
    ]
    return _render("notebook.html", {}, report=report, images=images)


def _drawable(item: str | Figure | Table, styles: Mapping[str, Style]) -> str | Drawing | Table | None:
    if isinstance(item, Figure):
        if not vega.can_draw():
            return None
        drawn = plots(item)
        used = used_styles(drawn, styles)
        legend = [(number, name, used[name]) for number, name in enumerate(styles) if name in used]
        specs = page_specs(item, drawn, {**styles, **used})
        panels = [(plot.title, spec) for plot, spec in zip(drawn, specs, strict=True)]
        return Drawing(item, panels, legend) if legend else None
    return item if isinstance(item, str) or item.rows else None


def _places(items: Iterable[str | Drawing | Table]) -> Iterator[tuple[str, str]]:
    """What a link can lead to, each with the text that shows while the link is pointed at."""
    for item in items:
        if isinstance(item, Drawing):
            yield from ((f"{item.figure.name}:{title}", item.figure.title) for title, _ in item.panels)
        elif isinstance(item, Table) and cells(item):
            for row in item.rows:
                lines = [
                    f"{plain(key)}: {text}" for key, text in zip(item.columns, map(cell, row), strict=True) if text
                ]
                yield from ((each.anchor, "\n".join(lines)) for each in row if isinstance(each, Cell) and each.anchor)


def _pieces(table: Table) -> Iterable[Table]:
    """A row that a link leads to stays whole, and wraps."""
    if is_grid(table):
        return pieces(table, [1] * len(table.columns), GRID_COLUMNS)
    return [table] if any(each.anchor for each in cells(table)) else pieces(table)


def _families(drawings: Iterable[Drawing]) -> list[list[int]]:
    """The series in groups that are linked by sharing a figure: the methods in one, a sweep's budgets in another."""
    families: list[set[int]] = []
    for drawing in drawings:
        own = {number for number, _, _ in drawing.legend}
        apart = [family for family in families if not family & own]
        families = [*apart, own.union(*(family for family in families if family & own))]
    return [sorted(family) for family in families]


def _hidden(report: Report, families: list[list[int]]) -> list[int]:
    """The series that are switched off when the page opens."""
    numbers = {name: number for number, name in enumerate(report.styles)}
    hidden = []
    for family in families:
        best = [numbers[name] for name in report.findings.best if numbers.get(name) in family][:SHOWN_AT_FIRST]
        if best and len(family) > CROWDED:
            hidden += [number for number in family if number not in best]
    return hidden


def _render(template: str, places: Mapping[str, str], **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("langbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell": cell,
        "as_cell": lambda value: value if isinstance(value, Cell) else Cell(cell(value)),
        "id": lambda name: "at-" + hashlib.sha256(plain(name).encode()).hexdigest()[:12],
        "pieces": _pieces,
        "shade": shade,
        "plain": plain,
        "quote": lambda text: quote(text, errors="replace"),
    }
    environment.tests["grid"] = is_grid
    environment.globals["places"] = places
    return environment.get_template(template).render(context)
