"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

PANEL = "Reading the data"

Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A Python file with parts of your own. May be repeated."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A CSV file with one observation a row.", readable=False)]
ModelName = Annotated[str, Option("--model", metavar="MODEL", help='Such as logistic or "skew_logistic(a=1, b=3)".')]
PriorName = Annotated[str, Option("--prior", metavar="PRIOR", help='Such as "gaussian(scale=3)".')]

Columns = Annotated[
    str | None,
    Option(
        "--columns",
        metavar="A,B",
        help="The columns to use, by name or by number from 1. Default: all but the response.",
        rich_help_panel=PANEL,
    ),
]
Response = Annotated[
    str | None,
    Option(
        "--response", metavar="NAME", help="A regression's response. Default: the last column.", rich_help_panel=PANEL
    ),
]
Standardize = Annotated[
    bool, Option("--standardize", help="Centre the covariates and divide by their sd.", rich_help_panel=PANEL)
]
Intercept = Annotated[bool, Option("--intercept", help="Add a covariate of ones, last.", rich_help_panel=PANEL)]
Sep = Annotated[
    str | None,
    Option(
        "--sep",
        metavar="CHAR",
        help="What separates cells: a character, tab or space. Default: a comma, semicolon or tab, as found.",
        rich_help_panel=PANEL,
    ),
]
Decimal = Annotated[
    str | None, Option("--decimal", metavar="CHAR", help="The decimal mark. Default: a point.", rich_help_panel=PANEL)
]
Encoding = Annotated[
    str | None,
    Option("--encoding", metavar="NAME", help="Such as cp1252 or utf-16. Default: UTF-8.", rich_help_panel=PANEL),
]
SkipRows = Annotated[
    int | None,
    Option("--skip-rows", metavar="N", help="Lines to ignore at the top.", rich_help_panel=PANEL),
]
DropMissing = Annotated[
    bool,
    Option("--drop-missing", help="Leave out rows with a missing cell.", rich_help_panel=PANEL),
]

DATA_KEYS = (
    "columns",
    "response",
    "standardize",
    "intercept",
    "sep",
    "decimal",
    "encoding",
    "skip_rows",
    "drop_missing",
)


def data_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that are data options and were given."""
    return {key: value for key in DATA_KEYS if (value := arguments.get(key)) is not None and value is not False}
