"""What the bridges share: their libraries, the data that a Python model gets, and the names of values."""

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from langbench.plugin import Array, FileDensity, InputError

_TRIAL_POINTS = 30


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


def trial_points(guess: Array) -> Iterator[Array]:
    """The guess, then points near it and far from it, at which to look for a finite density."""
    rng = np.random.default_rng(0)
    yield guess
    for scale in np.resize([1.0, 0.1, 3.0, 10.0], _TRIAL_POINTS):
        yield from (guess + (offset := scale * rng.standard_normal(guess.size)), guess + abs(offset))


def discrete(file: str, names: Sequence[str]) -> InputError:
    """The refusal of a model with discrete parameters."""
    return InputError(
        f"{file}: the parameter {names[0]} is discrete, and these methods need a gradient. "
        "Sum it out of the model, or give it observed values."
    )
