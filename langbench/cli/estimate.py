"""langbench estimate"""

import dataclasses
import math
from typing import Annotated, Any

from typer import Option

import langbench
from langbench.cli import options
from langbench.cli.output import print_json, print_table
from langbench.wording import note


@options.reads_data
def command(
    data: options.AnyData = None,
    model: options.OptionalModel = None,
    prior: options.PriorName = "flat",
    density: options.DensityName = None,
    scheme: Annotated[
        str | None, options.part_option("scheme", "Such as euler. Default: the best for the posterior.")
    ] = None,
    estimator: Annotated[str | None, options.part_option("estimator", "Default: cesaro, if you name a scheme.")] = None,
    tolerance: Annotated[
        float | None, Option(metavar="T", help="Each coordinate's RMSE, in posterior sds. Default: 0.01.")
    ] = None,
    budget: Annotated[float | None, Option(metavar="N", help="Spend this many gradients instead.")] = None,
    max_seconds: Annotated[float, Option(metavar="S", help="Give up after this long, compilation apart.")] = 600,
    seed: options.Seed = 0,
    workers: Annotated[
        int | None,
        Option("--workers", metavar="N", help="Run copies of an unbiased scheme on so many local Dask workers."),
    ] = None,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Run them on a running Dask scheduler's workers.")
    ] = None,
    values: options.Values = None,
    start: options.Start = None,
    threads: options.Threads = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Estimate the posterior mean of your data, with a 95% interval for the error of computing it."""
    answer = langbench.estimate(
        data,
        model,
        prior,
        scheme=scheme,
        estimator=estimator,
        tolerance=tolerance,
        budget=budget,
        max_seconds=max_seconds,
        seed=seed,
        plugins=plugin or (),
        progress=note,
        density=density,
        workers=workers,
        scheduler=scheduler,
        values=values,
        start=start,
        threads=threads,
        **reading,
    )
    if as_json:
        print_json(dataclasses.asdict(answer))
        return
    rows = zip(answer.names, answer.mean, answer.low, answer.high, answer.sd, strict=True)
    print_table(
        ["name", "mean", "95% low", "95% high", "posterior sd"],
        [[name, *_rounded(mean, low, high), f"{sd:.3g}"] for name, mean, low, high, sd in rows],
    )
    print(f"\nMethod: {answer.method}\nCost: {answer.gradients:,.0f} gradients, {answer.seconds:.2g} s")
    print("The interval is for the error of computing the mean. The sd is the uncertainty about the parameter.")


def _rounded(mean: float, low: float, high: float) -> list[str]:
    """Round all three to the second significant digit of the interval's width."""
    if not high > low:  # The value is a constant, or has no mean.
        return [f"{mean:.12g}"] * 3
    width = max(high - low, math.ulp(mean or 1.0))
    last = math.floor(math.log10(width)) - 1
    if -12 <= last <= 6:
        return [f"{value:.{max(0, -last)}f}" for value in (mean, low, high)]
    return [f"{value:.{math.floor(math.log10(max(abs(value), width))) - last}e}" for value in (mean, low, high)]
