"""langbench draws"""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import langbench
from langbench.cli import options
from langbench.cli.output import print_json, print_table
from langbench.errors import InputError
from langbench.wording import counted, note

_FORMATS = {"ess_bulk": ",.0f", "ess_tail": ",.0f", "r_hat": ".3f", "sd": ".3g"}
_HEADER = ["name", "mean", "sd", "5%", "median", "95%", "bulk ESS", "tail ESS", "R-hat"]
_MOST_ROWS = 40


@options.reads_data
def command(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write them: .csv or .parquet.")],
    data: options.AnyData = None,
    model: options.OptionalModel = None,
    prior: options.PriorName = "flat",
    density: options.DensityName = None,
    scheme: Annotated[str | None, options.part_option("scheme", "Any method that gives draws. Default: nuts.")] = None,
    chains: Annotated[int, Option(metavar="N", help="Each warms up by itself.")] = 4,
    draws: Annotated[int, Option(metavar="N", help="From each chain, after its warm-up.")] = 1000,
    thin: Annotated[
        int | None, Option(metavar="N", help="Steps for each draw. Default: 1, or 100 for an integrator.")
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="N", help="Gradients for each chain, over which its draws are spread.")
    ] = None,
    seed: options.Seed = 0,
    values: options.Values = None,
    start: options.Start = None,
    threads: options.Threads = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Write draws from the posterior to a file, and print their R-hat, effective sample sizes and divergences."""
    from langbench.api.drawn import output_path

    path = output_path(output)
    if data and data.exists() and path.exists() and path.samefile(data):
        raise InputError(f"the output {output} is the data file. Choose another name.")
    with warnings.catch_warnings(record=True) as caught:
        sizes = {"chains": chains, "draws": draws, "thin": thin, "budget": budget}
        shared = {"values": values, "start": start, "threads": threads}
        settings: dict[str, Any] = {"scheme": scheme, "seed": seed, **sizes, **shared, **reading}
        found = langbench.draws(data, model, prior, density=density, plugins=plugin or (), progress=note, **settings)
    found.save(path)
    if as_json:
        keys = {key: getattr(found, key) for key in ("divergences", "doubts", "method", "gradients", "seconds")}
        print_json({"names": list(found.summary.index), **found.summary.to_dict("list"), **keys})
    else:
        _print_summary(found)
        print(f"Wrote {counted(chains, 'chain')} of {draws:,} draws to {output}.", flush=True)
    for warning in caught:  # They come last, where a long table cannot hide them.
        note(f"warning: {warning.message}")


def _print_summary(found: Any) -> None:
    summary = found.summary
    rows = [
        [name, *(format(value, _FORMATS.get(key, ".4g")) for key, value in row.items())]
        for name, row in summary.head(_MOST_ROWS).iterrows()
    ]
    print_table(_HEADER, rows)
    if len(summary) > _MOST_ROWS:
        print(f"And {len(summary) - _MOST_ROWS:,} more, which --json lists.")
    least = summary[["ess_bulk", "ess_tail"]].min(axis=None)
    print(
        f"\nLargest R-hat: {summary['r_hat'].max():.3f}. Least ESS: {least:,.0f}. Divergences: {found.divergences:,}."
    )
    print(f"Method: {found.method}\nCost: {found.gradients:,.0f} gradients, {found.seconds:.2g} s")
