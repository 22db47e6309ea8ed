"""Every public function, class and method has a docstring in NumPy's form, so that help() is enough to use it."""

import ast
import dataclasses
import inspect
import re
import textwrap
from functools import cached_property

import pytest

from langbench.parts.base import Part
from public_api import PUBLIC, surface


def public():
    """The public functions, classes, methods and properties. An inherited member is listed once."""
    found = {}
    for name in surface():
        owner, _, member = name.rpartition(".")
        if name in PUBLIC:
            thing = PUBLIC[name]
        elif owner in PUBLIC:
            thing = inspect.getattr_static(PUBLIC[owner], member, None)
            if isinstance(thing, property | cached_property):
                found.setdefault(thing, name)
            thing = getattr(thing, "__func__", thing)
        else:
            continue
        if (inspect.isfunction(thing) or inspect.isclass(thing)) and thing.__module__.startswith("langbench."):
            found.setdefault(thing, name)
    return {name: thing for thing, name in found.items()}


def sections(docstring):
    """The unindented lines under each heading."""
    pieces = re.split(r"\n\n(\w+)\n-{3,}\n", docstring)
    return {title: re.findall(r"^\S.*", text, re.M) for title, text in zip(pieces[1::2], pieces[2::2], strict=True)}


def names_in(lines):
    return {name.strip(" *") for line in lines for name in line.split(" : ")[0].split(",")}


def parameters(thing):
    if inspect.isclass(thing):
        if issubclass(thing, Part):
            return [name for name in inspect.get_annotations(thing) if name in thing.model_fields]
        if issubclass(thing, tuple):
            return list(inspect.signature(thing).parameters)
        if dataclasses.is_dataclass(thing):
            return [field.name for field in dataclasses.fields(thing)]
        if "__init__" not in vars(thing) or getattr(thing, "_is_protocol", False):
            return []
        thing = thing.__init__
    return [name for name in inspect.signature(thing).parameters if name not in ("self", "cls")]


def faults(thing):
    """What the docstring lacks."""
    is_property = isinstance(thing, property | cached_property)
    code = (getattr(thing, "fget", None) or thing.func) if is_property else thing
    docstring = inspect.getdoc(code) if thing.__doc__ or not inspect.isclass(thing) else None  # Methods may inherit.
    if not docstring or not docstring.partition("\n")[0].endswith("."):
        yield "a sentence on its first line"
    if is_property or not docstring:
        return
    found = sections(docstring)
    listed, expected = names_in(found.get("Parameters", [])), set(parameters(thing))
    listed |= names_in(found.get("Attributes", [])) & expected  # The fields of a result may be listed there.
    if wrong := listed ^ expected:
        yield f"Parameters that agree with the signature on {', '.join(sorted(wrong))}"
    if inspect.isfunction(thing):
        if inspect.signature(thing).return_annotation not in (None, "None") and not {"Returns", "Yields"} & set(found):
            yield "Returns"
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(thing)))))
        raised = {ast.unparse(node.exc).partition("(")[0] for node in nodes if isinstance(node, ast.Raise) and node.exc}
        caught = {
            word for node in nodes if isinstance(node, ast.ExceptHandler) for word in ast.dump(node.type).split("'")
        }
        errors = {name for name in raised if name[0].isupper()} - caught - {"NotImplementedError"}
        yield from (f"{name} under Raises" for name in sorted(errors - set(found.get("Raises", []))))


def test_every_public_name_has_a_whole_docstring():
    things = public()
    assert {"langbench.run", "langbench.plugin.Run.chains", "returned Stream.mean"} <= set(things)
    gaps = [f"{name} needs {fault}" for name, thing in things.items() for fault in faults(thing)]
    assert not gaps, "\n".join(gaps)


def incomplete(x: int, y: int) -> int:
    """A fragment

    Parameters
    ----------
    x, z : int
        One of these is not a parameter.
    """
    raise ValueError(x + y)


@pytest.mark.parametrize("fault", ["first line", "y, z", "Returns", "ValueError"])
def test_each_kind_of_gap_is_noticed(fault):
    assert any(fault in found for found in faults(incomplete))
