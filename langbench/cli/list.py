"""langbench list"""

import dataclasses
import itertools
from typing import Annotated, Any

import typer

from langbench.cli import options
from langbench.cli.output import print_json
from langbench.wording import plain

HEADINGS = {
    "density": "Densities",
    "online": "On-line methods",
    "study": "Study kinds",
    "study file": "Studies that run by name",
}


def command(
    kind: Annotated[str | None, typer.Argument(metavar="[KIND]", help="Only this kind, such as scheme.")] = None,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Show the models, priors, schemes, estimators, samplers and studies that can be named."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.text import Text

    from langbench.api.available import available
    from langbench.registry.catalogue import BUILT_IN

    found = available(kind, plugin or ())
    if as_json:
        print_json([dataclasses.asdict(entry) for entry in found])
        return
    console = Console()
    with console.capture() as page:
        for group, members in itertools.groupby(found, lambda entry: entry.kind):
            console.print(Text(HEADINGS.get(group, f"{group.capitalize()}s"), "bold underline"))
            for entry in members:
                keys = ", ".join(_parameter(key, default) for key, default in entry.parameters.items())
                origin = "" if entry.plugin == BUILT_IN else f"  from {entry.plugin}"
                title = Text.assemble((entry.name, "bold"), plain(f"({keys})" if keys else ""), (plain(origin), "cyan"))
                console.print(Padding.indent(title, 2))
                if entry.summary:
                    console.print(Padding.indent(Text(plain(entry.summary), "dim"), 6))
            console.print()
    print("\n".join(line.rstrip() for line in page.get().rstrip().splitlines()))


def _parameter(key: str, default: Any) -> str:
    if isinstance(default, tuple):
        default = list(default)
    return key if default is None else f"{key}={default:g}" if isinstance(default, float) else f"{key}={default}"
