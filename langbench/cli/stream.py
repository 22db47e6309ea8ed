"""langbench stream"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from langbench.cli import options
from langbench.cli.output import print_json


@options.reads_data
def command(
    data: Annotated[Path, Argument(metavar="DATA", help="A CSV file, or - for standard input.", readable=False)],
    model: options.ModelName,
    prior: options.PriorName = "flat",
    every: Annotated[int, Option(metavar="K", min=1, help="Answer after every K rows, and after the last.")] = 1,
    method: Annotated[
        str | None,
        Option(
            "--method",
            metavar="METHOD",
            help="An on-line method. Default: taylor, where it fits.",
            autocompletion=options.completing("online"),
        ),
    ] = None,
    seed: options.Seed = 0,
    plugin: options.Plugins = None,
    as_json: Annotated[bool, Option("--json", help="Changes nothing: the output is always JSON Lines.")] = False,
    **reading: Any,
) -> None:
    """Follow the posterior mean as rows arrive. Prints JSON Lines with n, mean, sd and reliable."""
    from langbench.api.stream import stream_file

    for line in stream_file(data, every, model, prior, method, seed, plugin or (), reading):
        print_json(line)
