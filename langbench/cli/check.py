"""langbench check"""

import dataclasses
import itertools
from pathlib import Path
from typing import Annotated, Any

import typer

from langbench.cli import options
from langbench.cli.output import print_json
from langbench.wording import plain


@options.reads_data
def command(
    subject: Annotated[str, typer.Argument(metavar="NAME|FILE", help="A part, such as euler, or a plugin file.")],
    seed: Annotated[int, typer.Option(metavar="K", help="The seed of the statistical checks.")] = 0,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="Data for a model or a density.")] = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Test what a part declares. Exits with 1 if a check fails."""
    from langbench.api.check import results
    from langbench.conformance.verdict import CheckReport, transcript

    shown, kept = itertools.tee(results(subject, plugin or (), seed, data, reading))
    for text in () if as_json else transcript(shown):
        print(plain(text), flush=True)
    report = CheckReport(tuple(kept))
    if as_json:
        print_json({"passed": report.passed, "results": [dataclasses.asdict(result) for result in report.results]})
    else:
        print(report.tally())
    raise typer.Exit(0 if report.passed else 1)
