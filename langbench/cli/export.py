"""`langbench export`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import langbench
from langbench.cli.choosing import LabellingCommand, LabelWords, MethodNames, ProblemNames, ValueNames, pairs
from langbench.cli.options import Plugins
from langbench.data.writing import write_whole
from langbench.errors import InputError

Command = LabellingCommand
Format = StrEnum("Format", ["csv", "json", "parquet", "latex", "markdown"])
SUFFIXES = {".json": "json", ".parquet": "parquet", ".tex": "latex", ".md": "markdown"}
UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".tsv", ".pdf", ".html", ".feather", ".pkl", ".h5")
"""These are refused, because a CSV file with such a suffix would be taken for another format."""


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of results.")],
    table: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="runs, summary (the default), or a cost study's rates or levels. For LaTeX and Markdown, a cost "
            "study's cheapest, seconds, gradients or largest-budget (default: all).",
        ),
    ] = None,
    format: Annotated[
        Format | None,
        Option(
            metavar="NAME",
            case_sensitive=False,
            help="csv, json, parquet, latex or markdown. Default: by the suffix of --output, else csv.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: standard output.", readable=False)
    ] = None,
    plugin: Plugins = None,
    method: MethodNames = None,
    problem: ProblemNames = None,
    value: ValueNames = None,
    label: LabelWords = None,
) -> None:
    """Write a table of results as CSV, JSON or Parquet, or the ranking as LaTeX or Markdown."""
    suffix = output.suffix.lower() if output else ""
    if suffix in UNSUPPORTED_SUFFIXES and not format:
        raise InputError(
            f"export cannot write {suffix} files. Use .csv, which spreadsheets open, or {', '.join(SUFFIXES)}."
        )
    chosen = str(format or SUFFIXES.get(suffix, "csv"))
    if chosen == "parquet" and output is None and sys.stdout.isatty():
        raise InputError("Parquet is not text: name a file with --output")
    results = langbench.load(folder, plugin or ()).select(method or (), problem or (), pairs(label), value or ())
    content = results.export(chosen, table)
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    if output is None:
        sys.stdout.buffer.write(content)
        return
    try:
        write_whole(output, content)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(str(error)) from None
