"""langbench report"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from langbench.cli.choosing import LabellingCommand, LabelWords, MethodNames, ProblemNames, ValueNames, pairs
from langbench.cli.options import Plugins
from langbench.wording import note

if TYPE_CHECKING:
    from langbench.api.results import Results

Command = LabellingCommand
PANEL = "Figures for a paper"


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A results folder.")],
    figures: Annotated[
        str | None,
        Option(
            "--figures", metavar="pdf|svg|png", help="Also write each figure to DIR/figures.", rich_help_panel=PANEL
        ),
    ] = None,
    plugin: Plugins = None,
    method: MethodNames = None,
    problem: ProblemNames = None,
    value: ValueNames = None,
    label: LabelWords = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="In place of DIR/report.html, write the page (.html) or one figure (.pdf, .svg, .png) here.",
            readable=False,
        ),
    ] = None,
    figure: Annotated[
        str | None,
        Option(metavar="NAME", help="Only this figure, such as error-gradients.", rich_help_panel=PANEL),
    ] = None,
    width: Annotated[
        str | None,
        Option(metavar="W", help="column, page, or a length such as 85mm. Text is then 8 pt.", rich_help_panel=PANEL),
    ] = None,
    title: Annotated[
        bool | None,
        Option("--title/--no-title", help="Add the figure's title, or drop a lone panel's.", rich_help_panel=PANEL),
    ] = None,
) -> None:
    """Print the verdict and draw the report again, from the stored runs."""
    from langbench.api.results import Results
    from langbench.registry import Registry

    results = Results(folder, Registry.load(plugin or ())).select(
        method or (), problem or (), pairs(label), value or ()
    )
    path = results.report(figures and figures.lower(), output=output, figure=figure, width=width, title=title)
    show(results, path)
    if figures:
        note(f"Figures: {folder / 'figures'}")


def show(results: "Results", path: Path | None = None) -> None:
    """Print the verdict, and where the report is."""
    from langbench.api.results import report_of
    from langbench.report.terminal import print_verdict

    print_verdict(report_of(results))
    note(f"Report: {path or results.folder / 'report.html'}")
