"""What is public: the names in each `__all__`, and the members that a release recorded or public_members.txt lists.

Running this file prints the surface, which is what a release adds to fixtures/released.
"""

import ast
import inspect
from functools import cache

import typer.main

import langbench
import langbench.plugin
from langbench.analysis.comparison import Comparison
from langbench.api.drawn import Draws
from langbench.api.estimate import Estimate
from langbench.api.race import Race
from langbench.api.reference import Reference
from langbench.api.score import Score
from langbench.api.stream import Stream
from langbench.cli.app import build_app
from langbench.conformance.verdict import CheckReport, Result
from langbench.parts.base import Part
from langbench.registry.listing import Entry
from langbench.registry.loading import HOOKS
from support import FIXTURES

RETURNED = (CheckReport, Comparison, Draws, Entry, Estimate, Race, Reference, Result, Score, Stream)
PUBLIC = {
    **{f"{m.__name__}.{name}": getattr(m, name) for m in (langbench, langbench.plugin) for name in m.__all__},
    **{f"returned {cls.__name__}": cls for cls in RETURNED},
}


def is_our_class(thing):
    return inspect.isclass(thing) and thing.__module__.startswith("langbench.")


CLASSES = {thing.__name__: thing for thing in PUBLIC.values() if is_our_class(thing)}


@cache
def members(cls):
    """A class's annotations and attributes, and what its methods assign to `self`, but for names with an underscore."""
    found = set()
    for base in filter(is_our_class, cls.__mro__):
        nodes = ast.walk(ast.parse(inspect.getsource(base)))
        stored = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
        found |= {node.attr for node in stored if getattr(node.value, "id", None) == "self"}
        found |= {*inspect.get_annotations(base), *vars(base)}
    return {name for name in found if not name.startswith(("_", "model_"))}


@cache
def listings():
    """Pairs of a class's name and a member that is listed for it."""
    lines = (FIXTURES / "public_members.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    pairs = {(row[0], member) for row in rows for member in row[1:]}
    for record in (FIXTURES / "released").iterdir():
        for line in record.read_text().splitlines():
            owner, _, member = line.partition("(")[0].rpartition(".")
            if is_our_class(PUBLIC.get(owner)):
                pairs.add((PUBLIC[owner].__name__, member))
    return pairs


def listed(cls):
    """The public members of a class, inherited ones too."""
    lineage = {base.__name__ for base in cls.__mro__}
    return {member for owner, member in listings() if owner in lineage}


def signature(function):
    """As it is called: without `self`, and without annotations."""
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([each for each in parameters if each.name not in ("self", "cls", "_cls")])


@cache
def surface():
    """Each public thing by its name in a record, with its signature, or None if it is not a function."""
    found = dict(PUBLIC)
    for name, cls in PUBLIC.items():
        if is_our_class(cls):
            if not issubclass(cls, Part) and not getattr(cls, "_is_protocol", False):
                constructor = cls.__new__ if issubclass(cls, tuple) else cls.__init__
                if inspect.isfunction(constructor):
                    found[f"{name} made by "] = constructor
            for key in sorted(listed(cls) & members(cls)):
                member = inspect.getattr_static(cls, key, None)
                found[f"{name}.{key}"] = getattr(member, "__func__", member)
    found |= dict.fromkeys(f"hook {name}" for name in HOOKS)
    for name, command in typer.main.get_command(build_app()).commands.items():
        found |= dict.fromkeys(f"command {name} {option}" for each in command.params for option in each.opts)
    return {name: signature(thing) if inspect.isfunction(thing) else None for name, thing in found.items()}


def as_recorded(parameters):
    """A signature without its annotations or the values of its defaults."""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else None)
        for each in parameters.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=None", "=")


if __name__ == "__main__":
    for name, parameters in surface().items():
        print(name + ("" if parameters is None else as_recorded(parameters)))
