"""The arguments that several of the Python forms take."""

import math
from numbers import Integral, Real

from langbench.errors import InputError


def positive(name: str, value: object, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        raise InputError(f"{name} must be a positive number{f' up to {most:g}' * (most < math.inf)}, not {value!r}")
    return float(value)


def whole_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"the seed must be a whole number from 0 up, not {seed!r}")
    return int(seed)
