"""`langbench export`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import langbench
from langbench.cli.options import Plugins
from langbench.errors import InputError

Format = StrEnum("Format", ["csv", "json", "parquet", "latex", "markdown"])
SUFFIXES = {".json": "json", ".parquet": "parquet", ".tex": "latex", ".md": "markdown"}


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of results.")],
    table: Annotated[
        str | None, Option(metavar="NAME", help="runs, summary (the default), or a cost study's rates or levels.")
    ] = None,
    format: Annotated[
        Format | None, Option(case_sensitive=False, help="Default: by the suffix of --output, else csv.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: standard output.", readable=False)
    ] = None,
    plugin: Plugins = None,
) -> None:
    """Write a table of results as CSV, JSON or Parquet, or the ranking as LaTeX or Markdown."""
    from langbench.report.export import DATA_FORMATS, RANKING_FORMATS

    chosen = str(format or SUFFIXES.get(output.suffix.lower() if output else "", "csv"))
    if chosen in RANKING_FORMATS and table not in (None, "summary"):
        raise InputError(f"{chosen} holds the ranking, not the table {table}. Leave out --table, or use --format csv.")
    if chosen == "parquet" and output is None and sys.stdout.isatty():
        raise InputError("Parquet is not text: name a file with --output")
    results = langbench.load(folder, plugin or ())
    if chosen in RANKING_FORMATS:
        content = RANKING_FORMATS[chosen](results.findings)
    else:
        content = DATA_FORMATS[chosen](results.table(table or "summary"))
    if output is None:
        sys.stdout.buffer.write(content)
        return
    try:
        output.write_bytes(content)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot write --output {output}: {error.strerror}") from None
