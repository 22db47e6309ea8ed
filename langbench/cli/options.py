"""Arguments and options that several commands share."""

import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

import langbench


def completing(kind: str) -> Callable[[str], list[str]]:
    """Make a shell completer, which offers the names of this kind that begin as typed."""

    def names(incomplete: str) -> list[str]:
        with warnings.catch_warnings(action="ignore"):
            entries = langbench.available()
        return [entry.name for entry in entries if entry.kind == kind and entry.name.startswith(incomplete)]

    return names


def part_option(kind: str, text: str) -> Any:
    """Make the option that names a part of this kind, such as --model. `text` is its help."""
    return Option(f"--{kind}", metavar=kind.upper(), help=text, autocompletion=completing(kind))


Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A Python file with parts of your own. May be repeated."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(metavar="K", help="The seed of the random numbers.")]
ModelName = Annotated[str, part_option("model", 'Such as logistic or "skew_logistic(a=1, b=3)".')]
AnyData = Annotated[
    Path | None,
    Argument(metavar="[DATA]", help="A table with one observation a row, or a density's JSON file.", readable=False),
]
OptionalModel = Annotated[str | None, *get_args(ModelName)[1:]]
DensityName = Annotated[
    str | None, part_option("density", 'In place of a model and a prior, such as eight_schools or "funnel(p=5)".')
]
PriorName = Annotated[str, part_option("prior", 'Such as "gaussian(scale=3)".')]
Values = Annotated[
    list[str] | None,
    Option("--values", metavar="A,B", help="Report and test only these values. theta stands for all its entries."),
]
Start = Annotated[
    Path | None,
    Option(
        "--start",
        metavar="JSON",
        help="A list of coordinates, or a file of that or of Stan's inits. No other mode is then sought.",
    ),
]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", help="The most chains that run at once. Default: one for each core."),
]

_READING: dict[str, tuple[Any, str | None, str]] = {
    "columns": (str, "A,B", "The columns to use, by name or by number from 1. Default: all but the response."),
    "response": (str, "NAME", "A regression's response. Default: the last column."),
    "trials": (str, "NAME", "The column of trials, where the response counts successes."),
    "categorical": (str, "A,B", "Columns to read as levels, though they hold numbers or have many levels."),
    "levels": (list[str], "NAME=A,B", "A column's levels, from the baseline or the failure. May be repeated."),
    "standardize": (bool, None, "Centre the covariates and divide by their sd."),
    "intercept": (bool, None, "Add a covariate of ones, last."),
    "sep": (str, "CHAR", "Between cells: a character, tab or space. Default: as found."),
    "decimal": (str, "CHAR", "The decimal mark. Default: a point."),
    "encoding": (str, "NAME", "Such as cp1252 or utf-16. Default: UTF-8."),
    "skip_rows": (int, "N", "Lines to ignore at the top."),
    "missing": (list[str], "CODE", "A code for a missing value, such as -999. May be repeated."),
    "drop_missing": (bool, None, "Leave out rows with a missing cell."),
}


def reads_data(command: Any) -> Any:
    """Show typer the data options in place of the command's last parameter, `**reading`, which then receives them."""
    signature = inspect.signature(command)
    parameters = list(signature.parameters.values())[:-1]
    for key, (kind, metavar, text) in _READING.items():
        option = Option(f"--{key.replace('_', '-')}", metavar=metavar, help=text, rich_help_panel="Reading the data")
        command.__annotations__[key] = annotation = Annotated[kind | None, option]
        parameters.append(inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = signature.replace(parameters=parameters)
    return command
