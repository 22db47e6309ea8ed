"""An example of a langbench plugin: one scheme and one study."""

from pathlib import Path

from langbench.plugin import Part, hookimpl
from langbench_example.heun import Heun


@hookimpl
def langbench_parts() -> list[type[Part]]:
    return [Heun]


@hookimpl
def langbench_studies() -> list[Path]:
    return [Path(__file__).parent / "heun_against_euler.toml"]
