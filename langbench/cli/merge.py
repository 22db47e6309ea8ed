"""langbench merge"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import langbench
from langbench.cli.choosing import LabellingCommand, LabelWords, pairs
from langbench.cli.options import Plugins
from langbench.cli.report import show

Command = LabellingCommand


def command(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Two or more results folders.")],
    out: Annotated[Path, Option("--out", metavar="DIR", help="The new results folder.")],
    label: LabelWords = None,
    plugin: Plugins = None,
) -> None:
    """Make one results folder from several, print its verdict and write its report."""
    show(langbench.merge(folders, out, labels=pairs(label), plugins=plugin or ()))
