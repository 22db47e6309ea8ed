"""langbench score"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import langbench
from langbench.cli import options
from langbench.cli.output import print_json, print_table
from langbench.wording import note, plain

_COLUMNS = {
    "mean": ("mean", ".5g"),
    "truth": ("truth", ".5g"),
    "z": ("z", ".1f"),
    "sd": ("sd", ".3g"),
    "true_sd": ("true sd", ".3g"),
    "p": ("p", ".1g"),
    "ess_bulk": ("bulk ESS", ",.0f"),
    "r_hat": ("R-hat", ".3f"),
}
_MOST_ROWS = 20


@options.reads_data
def command(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Draws: CmdStan's CSV, any other CSV, Parquet or netCDF.", readable=False),
    ],
    model: options.OptionalModel = None,
    prior: options.PriorName = "flat",
    density: options.DensityName = None,
    data: Annotated[Path | None, Option(metavar="FILE", help="A table, or a density's JSON.", readable=False)] = None,
    reference: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Trusted draws or moments, in place of langbench's own truth. May be repeated."),
    ] = None,
    values: options.Values = None,
    start: options.Start = None,
    threads: options.Threads = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Test whether draws from any sampler are from a posterior. Exit with 1 if they are biased or too few."""
    settings: dict[str, Any] = {"data": data, "values": values, "start": start, "threads": threads, **reading}
    found = langbench.score(
        files,
        model,
        prior,
        density=density,
        reference=reference or None,
        plugins=plugin or (),
        progress=note,
        **settings,
    )
    if as_json:
        print_json({**vars(found), "values": found.values.reset_index().to_dict("records")})
    else:
        _print_summary(found)
    if not found:
        raise Exit(1)


def _print_summary(found: Any) -> None:
    table = found.values
    if len(table) > _MOST_ROWS:
        table = table.sort_values(["p", "law_b2"], ascending=[True, False]).head(_MOST_ROWS)
    rows = [[name, *(format(row[key], form) for key, (_, form) in _COLUMNS.items())] for name, row in table.iterrows()]
    print_table(["name", *(title for title, _ in _COLUMNS.values())], rows)
    if more := len(found.values) - len(table):
        print(f"And {more:,} that agree better, which --json lists.")
    law = "" if found.law_b2_max is None else f" Largest law b²: {found.law_b2_max:.2g}."
    print(plain(f"\nTruth: {found.reference}.{law}\n{found.verdict.capitalize()}: {found.reason}"))
