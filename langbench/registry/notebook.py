"""Parts registered from a notebook or a script, rather than through a plugin."""

import inspect
import keyword
from typing import Any

from langbench.errors import InputError
from langbench.parts.base import Part

KINDS = ("density", "model", "prior", "scheme", "estimator", "observable", "sampler", "online", "study")

_registered: dict[tuple[str, str], type[Part]] = {}


def defect(cls: Any) -> str | None:
    """Say why the object cannot be registered as a part, or return None if it can."""
    if isinstance(cls, Part):
        return f"give the class {type(cls).__name__}, not an instance of it"
    if not (isinstance(cls, type) and issubclass(cls, Part) and getattr(cls, "kind", None) in KINDS):
        return f"{getattr(cls, '__name__', cls)!r} is not a subclass of a part's interface, such as Scheme or Model"
    name = getattr(cls, "name", None)
    if name is None:
        return f'the class {cls.__name__} has no name. Add a line such as name = "{cls.__name__.lower()}"'
    if not (isinstance(name, str) and name.isidentifier()) or reserved(name):
        return f"the name {name!r} of {cls.__name__} cannot be written in a study: use letters, digits and underscores"
    if inspect.isabstract(cls):
        return f"the {cls.kind} {name} does not define {', '.join(sorted(cls.__abstractmethods__))}"
    return None


def reserved(name: str) -> bool:
    """Say whether the grammar reads the word as a keyword or a constant, so that it cannot name a part."""
    return keyword.iskeyword(name.lower()) or name.lower() in ("true", "false", "none")


def register(*classes: type[Part]) -> Any:
    """Make parts known by name in this process. It also works as a class decorator.

    Parameters
    ----------
    *classes : subclasses of Part
        The parts. Registering a name again replaces its class.

    Returns
    -------
    type or None
        The class, if there is only one.

    Raises
    ------
    InputError
        If a class is not a complete part with a valid name.
    """
    for cls in classes:
        if cause := defect(cls):
            raise InputError(f"cannot register: {cause}")
    _registered.update({(cls.kind, cls.name.lower()): cls for cls in classes})
    return classes[0] if len(classes) == 1 else None


def registered() -> tuple[type[Part], ...]:
    """The classes that `register` holds."""
    return tuple(_registered.values())
