"""The files that `report` writes: the page, and each figure for a paper."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import vl_convert

from langbench.data.writing import write_whole
from langbench.errors import InputError
from langbench.parts.findings import Figure
from langbench.report.axes import Spec
from langbench.report.charts import POINTS_PER_PIXEL, WIDTHS, file_spec
from langbench.report.contents import Report
from langbench.report.page import write_page
from langbench.report.plot import plots
from langbench.report.style import Style
from langbench.report.vega import to_svg
from langbench.wording import nearest, shorten

UNITS = {"pt": 1.0, "in": 72.0, "cm": 72 / 2.54, "mm": 72 / 25.4}
NARROWEST, WIDEST = 50 * UNITS["mm"], 1000 * UNITS["mm"]
_SIZE = re.compile(r'width="([\d.]+)" height="([\d.]+)"')


def _sized(spec: Spec, width: float | None, unit: str = "") -> str:
    """The SVG text, scaled to the width."""
    svg = to_svg(spec)
    if width is None:
        return svg
    return _SIZE.sub(lambda m: f'width="{width:g}{unit}" height="{float(m[2]) * width / float(m[1]):g}{unit}"', svg, 1)


FORMATS: Mapping[str, Callable[..., bytes]] = {
    "pdf": lambda spec, width=None: vl_convert.svg_to_pdf(_sized(spec, width)),
    "svg": lambda spec, width=None: _sized(spec, width, "pt").encode(),
    "png": lambda spec, width=None: vl_convert.svg_to_png(_sized(spec, width), ppi=600 if width else 144),
}


@dataclass(frozen=True)
class OutputRequest:
    """The files to write. The whole request is checked before any file is touched."""

    report: Report
    path: Path
    """The page, or one figure, as its suffix says."""
    format: str | None
    """The format of the figures to write into a folder."""
    figures: list[Figure]
    width: float | None
    title: bool | None

    @classmethod
    def checked(
        cls, report: Report, path: Path, format: str | None, name: str | None, width: str | None, title: bool | None
    ) -> "OutputRequest":
        """Build the request from the arguments of `Results.report`. Raises InputError."""
        if format is not None and format not in FORMATS:
            raise InputError(f"figures must be one of {', '.join(FORMATS)}, not {format!r}")
        single = (suffix := path.suffix.lower()[1:]) in FORMATS
        if not single and suffix not in ("html", "htm"):
            raise InputError(f"the output must end in .html, .{', .'.join(FORMATS)}; tables come from `export`")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(
                f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}"
            )
        if not single and not format and (name, width, title) != (None, None, None):
            raise InputError("a figure's name, width and title need a file: add --output FILE.pdf or --figures pdf")
        figures = [figure for figure in report.figures if name in (None, figure.name)]
        if (single or name is not None) and not any(map(plots, figures)):
            drawable = [figure.name for figure in report.figures if plots(figure)]
            raise InputError(
                f"there is no figure {f'{shorten(name)} ' if name else ''}to draw. {nearest('', drawable)}"
            )
        return cls(report, path, format, figures, width_in_points(width), title)

    def write(self, folder: Path) -> None:
        """Write `path` and, if a format was asked for, the figures into the folder."""
        if (suffix := self.path.suffix.lower()[1:]) in FORMATS:
            drawn = (figure_bytes(each, self.report.styles, suffix, self.width, self.title) for each in self.figures)
            write_whole(self.path, next(filter(None, drawn)))
        else:
            write_page(self.report, self.path)
        if self.format:
            write_figures(self.report, folder, self.format, self.figures, self.width, self.title)


def width_in_points(width: str | None) -> float | None:
    """A width such as "column" or "85mm", in points. Raises InputError."""
    if width is None:
        return None
    if (text := str(width).strip().lower()) in WIDTHS:
        return WIDTHS[text]
    if not (match := re.fullmatch(rf"(\d+\.?\d*)\s*({'|'.join(UNITS)})", text)):
        raise InputError(f"the width must be column, page or a length such as 85mm or 3.3in, not {shorten(text)!r}")
    if not NARROWEST <= (length := float(match[1]) * UNITS[match[2]]) <= WIDEST:
        raise InputError(f"the width must be from 50mm to 1000mm, not {shorten(text)}")
    return length


def figure_bytes(
    figure: Figure, styles: Mapping[str, Style], format: str, width: float | None, title: bool | None
) -> bytes | None:
    """The content of a figure's file, exactly `width` points wide; None where there is nothing to draw."""
    pixels = width and width / POINTS_PER_PIXEL
    spec = file_spec(figure, styles, pixels, title)
    if spec and pixels and (size := _SIZE.search(to_svg(spec))):
        # Only drawing it shows how much room the labels take. The panels make up the difference.
        for panel in spec["concat"]:
            panel["width"] = max(panel["width"] + (pixels - float(size[1])) / spec["columns"], 0.8 * panel["width"])
    return FORMATS[format](spec, width) if spec else None


def write_figures(
    report: Report,
    folder: Path,
    format: str,
    figures: Iterable[Figure] | None = None,
    width: float | None = None,
    title: bool | None = None,
) -> list[Path]:
    """Write these figures, or all of the report's, into the folder. Returns the files."""
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for figure in report.figures if figures is None else figures:
        path = folder / f"{figure.name}.{format}"
        if content := figure_bytes(figure, report.styles, format, width, title):
            write_whole(path, content)
            written.append(path)
        else:
            path.unlink(missing_ok=True)  # An older file would show a study that had something to draw here.
    return written


def older_formats(report: Report, folder: Path, than: Path) -> list[str]:
    """The formats in which some figure was written before that file last changed."""
    files = {format: [folder / f"{figure.name}.{format}" for figure in report.figures] for format in FORMATS}
    changed = than.stat().st_mtime
    return [key for key, paths in files.items() if any(p.is_file() and p.stat().st_mtime < changed for p in paths)]
