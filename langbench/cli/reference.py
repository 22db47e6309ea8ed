"""langbench reference"""

import dataclasses
import math
from typing import Any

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
    values: options.Values = None,
    start: options.Start = None,
    threads: options.Threads = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Compute the exact posterior mean and variance of your data, or of a density."""
    settings: dict[str, Any] = {"values": values, "start": start, "threads": threads, **reading}
    answer = langbench.reference(data, model, prior, plugins=plugin or (), density=density, progress=note, **settings)
    note(answer.description)
    if as_json:
        # The error of the variances is left out where every one of them is good to six digits.
        hidden = ["description", *["variance_error"] * bool((answer.variance_error <= 1e-6 * answer.variance).all())]
        print_json({key: value for key, value in dataclasses.asdict(answer).items() if key not in hidden})
        return
    sds = answer.variance**0.5
    sd_errors = answer.variance_error / (2 * sds + 1e-300)
    rows = zip(answer.names, answer.mean, sds, answer.error, sd_errors, strict=True)
    print_table(
        ["name", "mean", "sd", "error of the mean", "error of the sd"],
        [
            [
                name,
                f"{mean:.{_digits(mean, error)}g}",
                f"{sd:.{min(6, _digits(sd, sd_error))}g}",
                f"{error:.1g}",
                f"{sd_error:.1g}",
            ]
            for name, mean, sd, error, sd_error in rows
        ],
    )
    print(f"\nMethod: {answer.method}")
    if answer.poincare is not None:
        print(f"Poincaré constant: {answer.poincare:.6g}")


def _digits(value: float, error: float) -> int:
    """Count the significant digits to show: about one more than the error leaves certain."""
    return 2 + int(math.log10(max(abs(value) / error, 1))) if error > 1e-12 * abs(value) else 12
