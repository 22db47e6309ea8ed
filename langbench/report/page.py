"""The report as one HTML file that needs no network, and its short form for a notebook."""

from __future__ import annotations

import base64
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from langbench.data.writing import write_whole
from langbench.parts.findings import Figure, Table
from langbench.report import vega
from langbench.report.axes import Spec
from langbench.report.charts import CROWDED, file_spec, page_specs, used_styles
from langbench.report.contents import Report
from langbench.report.plot import plots
from langbench.report.style import Style
from langbench.report.text import cell, pieces
from langbench.wording import plain

SHOWN_AT_FIRST = 6
"""How many methods a crowded page opens on."""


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
        if (items := [shown for item in section.items if (shown := _drawable(item, report.styles))])
    ]
    families = _families(item for _, items in sections for item in items if isinstance(item, Drawing))
    choice = {"names": list(map(plain, report.styles)), "families": families, "hidden": _hidden(report, families)}
    context = {"sections": sections, "choice": choice, "libraries": libraries, "no_engine": vega.NO_ENGINE}
    write_whole(path, _render("page.html", report=report, **context))


def notebook_html(report: Report) -> str:
    """Render the short form. Its figures are images, because notebooks strip scripts from untrusted output."""
    images = [
        (figure, base64.b64encode(vega.to_svg(spec).encode()).decode())
        for figure in report.figures
        if vega.can_draw() and (spec := file_spec(figure, report.styles))
    ]
    return _render("notebook.html", report=report, images=images)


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


def _render(template: str, **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("langbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell": cell,
        "pieces": pieces,
        "plain": plain,
        "quote": lambda text: quote(text, errors="replace"),
    }
    return environment.get_template(template).render(context)
