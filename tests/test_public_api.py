"""Programs written against a release keep working, and the built-in parts use only what any plugin may."""

import ast
import hashlib
import inspect
import re

import numpy as np
import pandas as pd
import pytest

import langbench
import langbench.plugin
from langbench.registry.loading import CORE
from langbench.registry.sources import MEASURING
from public_api import CLASSES, listed, listings, members, signature, surface
from support import FIXTURES, ROOT

RELEASES = {
    "55cb577": "5aa597ced8362d10125f216dd29fe583edd9d4e1",
    "d738753": "9fea0131669f22197347dab13d48e5008c88d2c9",
}
"""Each record is frozen by its hash, which is what `git rev-parse RELEASE:tests/fixtures/public_api.txt` prints."""


def still_binds(recorded, now):
    """Whether every call that the recorded parameters allowed gives each argument to the same parameter now."""
    old = inspect.signature(eval(f"lambda {recorded.replace('=', '=None')}: None")).parameters.values()
    named = [each for each in old if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    ordered = [each.name for each in named if each.kind is each.POSITIONAL_OR_KEYWORD]
    required = [each.name for each in named if each.default is each.empty]
    starred = {each.kind for each in old if each not in named}
    if not starred <= {each.kind for each in now.parameters.values()}:
        return False
    calls = [([], required), ([], [each.name for each in named]), (ordered, set(required) - set(ordered))]
    try:
        bound = [now.bind(*by_place, **{name: name for name in by_name}) for by_place, by_name in calls]
    except TypeError:
        return False
    return all(
        call.arguments.get(name) == name
        for call, names in zip(bound, calls, strict=True)
        for name in [*names[0], *names[1]]
    )


@pytest.mark.parametrize("release", RELEASES)
def test_every_call_of_a_release_still_binds(release):
    record = (FIXTURES / "released" / f"{release}.txt").read_bytes()
    assert hashlib.sha1(b"blob %d\0" % len(record) + record).hexdigest() == RELEASES[release]
    broken = []
    for line in record.decode().splitlines():
        name, is_call, parameters = line.removesuffix(")").partition("(")
        now = surface().get(name)
        if name not in surface() or (is_call and (now is None or not still_binds(parameters, now))):
            broken.append(line)
    assert broken == []


@pytest.mark.parametrize(
    ("function", "binds"),
    [
        (lambda a, b=1, *, c=1, **options: None, True),
        (lambda a=1, b=1, d=1, *, e=1, c=1, **others: None, True),
        (lambda a, d=1, b=1, *, c=1, **options: None, False),
        (lambda a, *, b=1, c=1, **options: None, False),
        (lambda a, b, *, c=1, **options: None, False),
        (lambda a, b=1, *, renamed=1, **options: None, False),
        (lambda a, b=1, *, c=1, needed, **options: None, False),
        (lambda a, b=1, *, c=1: None, False),
    ],
)
def test_each_way_to_break_a_call_is_noticed(function, binds):
    assert still_binds("a, b=, *, c=, **options", signature(function)) == binds


def test_every_listed_member_exists():
    assert [(owner, member) for owner, member in listings() if member not in members(CLASSES[owner])] == []


def private_uses(sources):
    """The uses of members that are not listed.

    A receiver's class is known from its name, as in `run.frame`, or from the annotation of a parameter. With any other
    receiver, a name is reported if only a private member has it.
    """
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    private = {name.lower(): members(cls) - listed(cls) for name, cls in CLASSES.items()}
    receivers = {name: set(hidden) for name, hidden in private.items()}
    innocent = {member for _, member in listings()}.union(*map(dir, (np, np.ndarray, pd.DataFrame, dict, list, str)))
    for node in nodes:
        if isinstance(node, ast.arg) and isinstance(node.annotation, ast.Name) and node.annotation.id in CLASSES:
            receivers.setdefault(node.arg, set()).update(private[node.annotation.id.lower()])
        elif isinstance(node, ast.FunctionDef):
            innocent.add(node.name)
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            targets = [part for target in getattr(node, "targets", None) or [node.target] for part in ast.walk(target)]
            innocent |= {part.attr for part in targets if getattr(getattr(part, "value", None), "id", "") == "self"}
            if isinstance(node, ast.AnnAssign):
                innocent.add(ast.unparse(node.target))
    suspect = set().union(*private.values()) - innocent
    return {
        ast.unparse(node)
        for node in nodes
        if isinstance(node, ast.Attribute)
        and node.attr in suspect | receivers.get(ast.unparse(node.value).rpartition(".")[2], set())
    }


def test_the_plugins_that_ship_touch_no_private_member():
    files = [file for file in ROOT.glob("plugins/**/*.py") if not {"build", "tests"} & set(file.parts)]
    assert private_uses(file.read_bytes() for file in files) == set()


def test_a_private_member_is_noticed_whatever_its_receiver_is_called():
    source = "def f(model: Posterior, other):\n    return run.posterior.meter, model.program, other.meter, run.rng"
    assert private_uses([source]) == {"run.posterior.meter", "model.program", "other.meter"}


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
