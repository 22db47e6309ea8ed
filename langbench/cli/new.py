"""langbench new"""

from typing import Annotated

import typer

from langbench.wording import note


def command(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="scheme, model, prior, estimator, sampler or study.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="What studies will call it.")],
    package: Annotated[
        bool, typer.Option("--package", help="Write an installable package, with a test, benchmarks and a workflow.")
    ] = False,
) -> None:
    """Write NAME.py, a working plugin to edit."""
    from langbench.api.new import new

    target = new(kind, name, package=package)
    print(target, flush=True)
    if package:
        note(f'Next: pip install -e "./{target}[test]" && pytest {target}')
    elif kind.lower() == "study":
        note(f"Next: edit it, then run the study file that the top of {target} shows")
    else:
        note(f"Next: edit it, then run langbench check {target}")
