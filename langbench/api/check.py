"""Tests of what a part declares."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from langbench.api.arguments import whole_seed
from langbench.conformance.suite import check_part
from langbench.conformance.testbed import Testbed
from langbench.conformance.verdict import CheckReport, Result
from langbench.data.options import DataOptions
from langbench.errors import InputError
from langbench.parts.base import Part
from langbench.registry import KINDS, Registry
from langbench.registry.companions import how_to_install
from langbench.registry.files import plugin_paths
from langbench.registry.grammar import construct, leading_name
from langbench.registry.notebook import defect
from langbench.wording import nearest, shorten

Subject = str | os.PathLike[str] | Part | type[Part]


def check(
    subject: Subject, *, plugins: Iterable[str | Path] = (), seed: int = 0, data: Any = None, **options: Any
) -> CheckReport:
    """Test what a part declares.

    Parameters
    ----------
    subject : str, path, Part or subclass of Part
        A part, or a plugin file whose parts are all to be tested.
    plugins : iterable of path
        Plugin files to load.
    seed : int
        The seed of the random numbers.
    data : path, array or DataFrame, optional
        Data for a model that cannot simulate its own.
    **options
        The keys of a study file that say how to read the data, such as `columns`.

    Returns
    -------
    CheckReport
        It is true if nothing failed, so a test can say `assert langbench.check("mine.py")`.

    Raises
    ------
    InputError
        If the part or the file is not found, or the data cannot be read.
    """
    return CheckReport(tuple(results(subject, plugins, seed, data, options)))


def results(
    subject: Subject, plugins: Iterable[str | Path], seed: int, data: Any, options: Mapping[str, Any]
) -> Iterator[Result]:
    """Run the checks, and yield each result as it is found."""
    seed, reading = whole_seed(seed), DataOptions.of(**options)
    if isinstance(subject, os.PathLike) or (isinstance(subject, str) and subject.lower().endswith(".py")):
        file = Path(subject).expanduser()
        others = [path for path in plugin_paths(plugins) if path.resolve() != file.resolve()]
        faults = Registry.load(others).faults
        registry = Registry.load([*others, file], warn=False)
        parts = [_default(cls) for cls in registry.parts if registry.origins[cls] == str(file)]
        faults = [fault for fault in registry.faults if fault not in faults]
        for fault in faults:
            yield Result(str(file), "loads", "failed", fault)
        if not parts and not faults:
            raise InputError(f"the plugin {file} has no parts to check")
    else:
        registry = Registry.load(plugins)
        parts = _named(registry, subject) if isinstance(subject, str) else [_given(subject)]
    testbed = Testbed(registry, seed, data, reading)
    for part in parts:
        yield from check_part(testbed, part)


def _given(subject: Part | type[Part]) -> Part:
    if cause := defect(type(subject) if isinstance(subject, Part) else subject):
        raise InputError(f"cannot check: {cause}")
    return subject if isinstance(subject, Part) else _default(subject)


def _default(cls: type[Part]) -> Part:
    if cls.kind == "study":
        return cls.model_construct()  # its parameters come from a study file
    try:
        return construct(cls, {})
    except InputError as error:
        raise InputError(f'{error}. Check it by name, as in: check "{cls.name}(...)" --plugin FILE') from None


def _named(registry: Registry, expression: str) -> list[Part]:
    prefix, colon, _ = expression.partition(":")
    name = leading_name(expression)
    kinds = [prefix.strip().lower()] if colon and prefix.strip().lower() in KINDS else registry.kinds_of(name)
    if not kinds:
        advice = "".join(how_to_install(kind, name) for kind in KINDS)
        advice = advice or nearest(name, [cls.name for cls in registry.parts])
        if os.path.isfile(f"{name}.py"):
            advice = f"To check the file, write {name}.py."
        raise InputError(f"no part is called {shorten(name)}. {advice}")
    if len(kinds) > 1:
        raise InputError(f"{name} is ambiguous. Write {' or '.join(f'{kind}:{name}' for kind in kinds)}.")
    if kinds == ["study"]:
        return [_default(registry.find("study", name.rpartition(":")[2].strip()))]
    return [part for _, part in registry.build(kinds[0], expression)]
