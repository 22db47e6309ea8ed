"""langbench race"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import langbench
from langbench.cli import options
from langbench.cli.output import print_json
from langbench.wording import note, plain


@options.reads_data
def command(
    data: options.AnyData = None,
    model: options.OptionalModel = None,
    prior: options.PriorName = "flat",
    density: options.DensityName = None,
    scheme: Annotated[
        list[str] | None, options.part_option("scheme", "A method to add to the default field. May be repeated.")
    ] = None,
    max_seconds: Annotated[float, Option(metavar="S", help="The most time to take, compilation apart.")] = 120,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the runs and their report in this folder.")] = None,
    seed: options.Seed = 0,
    values: options.Values = None,
    start: options.Start = None,
    threads: options.Threads = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Find which sampler suits your model, and print the `draws` command that uses it."""
    from langbench.api.results import report_of
    from langbench.report.terminal import print_verdict

    settings: dict[str, Any] = {"max_seconds": max_seconds, "out": out, "seed": seed, "threads": threads}
    settings |= {"values": values, "start": start, "schemes": scheme or (), "plugins": plugin or ()}
    found = langbench.race(data, model, prior, density=density, **settings, **reading)
    if out:
        note(f"Report: {out / 'report.html'}")
    if as_json:
        note(found.verdict)
        print_json({key: getattr(found, key) for key in ("best", "command", "ranking", "judged_by")})
    else:
        # A page opens with its advice, but a terminal is read from its last lines.
        report = report_of(found.results)
        print_verdict(replace(report, findings=replace(report.findings, verdict=report.findings.verdict[::-1])))
        if found.command:
            print(f"\n{plain(found.command)}")
    if found.best is None:
        raise Exit(1)
