"""The public surface, which later releases must keep. Running this file records it again.

A line of the record may be added, gain an optional parameter, or have one become optional. None may go.
"""

import ast
import inspect
import re

import pytest
import typer.main

import langbench
import langbench.plugin
from langbench.analysis.comparison import Comparison
from langbench.api.draws import Draws
from langbench.api.estimate import Estimate
from langbench.api.reference import Reference
from langbench.api.stream import Stream
from langbench.cli.app import build_app
from langbench.conformance.verdict import CheckReport, Result
from langbench.parts.base import Part
from langbench.registry.listing import Entry
from langbench.registry.loading import CORE, HOOKS
from langbench.registry.sources import MEASURING
from support import FIXTURES, ROOT

RECORD = FIXTURES / "public_api.txt"
PRIVATE = {
    "Posterior": ("program", "meter", "once", "hessian_cost", "terms", "has_values"),
    "Run": ("frame", "mover", "warm_up"),
}
"""Members that the core's layers share, and that docs/architecture.md declares private."""
RETURNED = (CheckReport, Comparison, Draws, Entry, Estimate, Reference, Result, Stream)


def parameters(function):
    found, starred = [], False
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not starred:
            found.append("*")
        starred |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        found.append(stars + each.name + "=" * (each.default is not each.empty))
    return f"({', '.join(name for name in found if name not in ('self', 'cls'))})"


def attributes(cls):
    """What its methods assign to `self`."""
    nodes = ast.walk(ast.parse(inspect.getsource(cls)))
    stored = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return [node.attr for node in stored if getattr(node.value, "id", None) == "self"]


def describe(name, thing):
    yield name + (parameters(thing) if inspect.isfunction(thing) else "")
    if inspect.isclass(thing) and thing.__module__.startswith("langbench."):
        ours = [base for base in thing.__mro__ if base.__module__.startswith("langbench.")]
        if not issubclass(thing, Part) and not getattr(thing, "_is_protocol", False):
            constructor = thing.__new__ if issubclass(thing, tuple) else thing.__init__
            if inspect.isfunction(constructor):
                yield f"{name} made by {parameters(constructor).replace('_cls, ', '')}"
        members = [key for base in ours for key in [*inspect.get_annotations(base), *vars(base), *attributes(base)]]
        for key in dict.fromkeys(members):
            if not key.startswith(("_", "model_")) and key not in PRIVATE.get(thing.__name__, ()):
                member = inspect.getattr_static(thing, key, None)
                function = getattr(member, "__func__", member)
                yield f"{name}.{key}" + (parameters(function) if inspect.isfunction(function) else "")


def surface():
    for module in (langbench, langbench.plugin):
        for name in module.__all__:
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    for cls in RETURNED:
        yield from describe(f"returned {cls.__name__}", cls)
    yield from (f"hook {name}" for name in HOOKS)
    for name, command in typer.main.get_command(build_app()).commands.items():
        yield from (f"command {name} {option}" for parameter in command.params for option in parameter.opts)


def test_the_public_surface_is_the_recorded_one():
    assert set(surface()) == set(RECORD.read_text().splitlines())


@pytest.mark.parametrize(("module", "page"), [(langbench, "commands.md"), (langbench.plugin, "interfaces.md")])
def test_the_reference_describes_every_public_name(module, page):
    code = " ".join(re.findall(r"`[^`\n]+`", (ROOT / "docs" / page).read_text(encoding="utf-8")))
    assert set(module.__all__) - set(re.findall(r"\w+", code)) == set()


def test_the_example_packages_and_their_tests_use_only_public_names():
    files = [file for file in ROOT.glob("plugins/langbench-*/**/*.py") if "build" not in file.parts]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name for name in modules if name.startswith(("langbench.", "langbench_standard"))} == {"langbench.plugin"}


def test_an_edit_to_any_code_that_a_plugin_can_run_makes_its_runs_stale():
    hashed = {file for pattern in MEASURING for file in CORE.glob(pattern)}
    things = {name: getattr(langbench.plugin, name) for name in langbench.plugin.__all__}
    code = {name: thing for name, thing in things.items() if inspect.isfunction(thing) or type(thing) is type}
    ours = {name: thing for name, thing in code.items() if thing.__module__.startswith("langbench.")}
    outside = {name for name, thing in ours.items() if CORE / inspect.getfile(thing) not in hashed}
    assert outside == {"build", "Diverged", "InputError", "NoReference", "OverBudget", "Unfit"}  # none of them computes


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in surface()))
