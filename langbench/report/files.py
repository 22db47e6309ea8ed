"""Each figure as a file for a paper."""

from pathlib import Path

import vl_convert

from langbench.errors import InputError
from langbench.report.charts import file_spec
from langbench.report.contents import Report
from langbench.report.style import styles

FORMATS = {
    "pdf": vl_convert.vegalite_to_pdf,
    "svg": lambda spec: vl_convert.vegalite_to_svg(spec).encode(),
    "png": lambda spec: vl_convert.vegalite_to_png(spec, scale=2),
}


def write_figures(report: Report, folder: Path, format: str) -> list[Path]:
    if format not in FORMATS:
        raise InputError(f"figures can be written as {', '.join(FORMATS)}, not as {format!r}")
    folder.mkdir(parents=True, exist_ok=True)
    looks, written = styles(report.figures), []
    for figure in report.figures:
        if spec := file_spec(figure, looks):
            written.append(folder / f"{figure.name}.{format}")
            written[-1].write_bytes(FORMATS[format](spec))
    return written
