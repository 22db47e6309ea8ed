"""langbench new"""

from typing import Annotated

import typer

from langbench.wording import note

KIND_HELP = "scheme, transition, density, model, prior, estimator, observable, sampler or study."


def command(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=KIND_HELP)],
    name: Annotated[str, typer.Argument(metavar="NAME", help="What studies will call it.")],
    package: Annotated[
        bool, typer.Option("--package", help="Write an installable package, with a test, benchmarks and a workflow.")
    ] = False,
) -> None:
    """Write NAME.py, a working plugin to edit."""
    from langbench.api.new import new

    created = new(kind, name, package=package)
    print(created, flush=True)
    if package:
        note(f'Next: pip install -e "./{created}[test]" && pytest {created}')
    elif kind.lower() == "study":
        note(f"Next: edit it, then run the study file that the top of {created} shows")
    else:
        note(f"Next: edit it, then run langbench check {created}")
