"""What the bridges share: their libraries, the data that a Python model gets, and the names of values."""

import importlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata
from types import ModuleType
from typing import Any

import numpy as np

from langbench.plugin import Array, FileDensity, InputError

_TRIAL_SCALES = (1.0, 0.1, 3.0, 10.0, 30.0, 1e2, 1e3, 1e4, 1e6)
"""A parameter whose bound is not declared, such as an onset before the first of some dates, may lie far out."""
_TRIALS_PER_SCALE = 6


def library(module: str, density: str, extra: str) -> ModuleType:
    """Import a library that an extra installs, or raise InputError."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"the density {density} needs the extra `{extra}` ({error}). Install it in langbench's folder with: "
            f"pip install '.[{extra}]'"
        ) from None


def model_function(density: FileDensity) -> Callable[[Any], Any]:
    """The function `model` of the density's Python file."""
    if not density.file.lower().endswith(".py"):
        raise InputError(f"{density.name} takes a Python file that defines model(data), and {density.file} is not one")
    if not callable(function := getattr(density.module(), "model", None)):
        raise InputError(f"{density.file} should define a function model(data)")
    return function


def with_arrays(data: Any) -> Any:
    """A copy of the data, in which each rectangular list of numbers is an array."""
    if isinstance(data, Mapping):
        return {key: with_arrays(value) for key, value in data.items()}
    if not isinstance(data, list | np.ndarray):
        return data
    try:
        array = np.array(data)
    except ValueError:
        return [with_arrays(item) for item in data]
    return array if array.dtype.kind in "fiub" else list(data)


def entry_names(name: str, shape: Iterable[int]) -> list[str]:
    """The names of an array's entries row by row, as Stan spells them: `tau`, `theta[1]`, `L[2,1]`."""
    return [f"{name}[{','.join(str(j + 1) for j in index)}]" if index else name for index in np.ndindex(*shape)]


def first_finite(guess: Array, potential: Callable[[Array], float]) -> Array | None:
    """The guess if the density is finite there, and otherwise such a point ever farther from it, if one is found."""
    if math.isfinite(potential(guess)):
        return guess
    rng = np.random.default_rng(0)
    for scale in np.repeat(_TRIAL_SCALES, _TRIALS_PER_SCALE):
        offset = scale * rng.standard_normal(guess.size)
        for point in (guess + offset, guess + abs(offset), guess - abs(offset)):
            if math.isfinite(potential(point)):
                return point
    return None


def not_finite(title: str, cause: str) -> str:
    """The refusal of a model that has no finite density."""
    return (
        f"{title} has no finite density at any point that was tried{cause}. Check that the data lie in the support of "
        "their distribution, or give a start at which they do."
    )


def overridden(name: str, array: Any, given: Mapping[str, float]) -> Array:
    """A variable's value, with the entries that are given put in."""
    pairs = zip(entry_names(name, np.shape(array)), np.ravel(array), strict=True)
    return np.reshape([given.get(entry, default) for entry, default in pairs], np.shape(array))


def versions(*packages: str) -> dict[str, str]:
    return {package: metadata.version(package) for package in packages}


def discrete(file: str, names: Sequence[str]) -> InputError:
    """The refusal of a model with discrete parameters."""
    return InputError(
        f"{file}: the parameter {names[0]} is discrete, and these methods need a gradient. "
        "Sum it out of the model, or give it observed values."
    )
