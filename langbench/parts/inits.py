"""Parameters given by name, as in Stan's inits."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from langbench.errors import InputError
from langbench.wording import nearest, shorten


def entries(parameters: Mapping[str, Any], names: Sequence[str]) -> dict[str, float]:
    """The number that is given for each entry, such as `theta[2]`. One number serves all a variable's entries."""
    indices: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for name in names:
        indices[name] = {name: ()}
        variable, _, index = name.removesuffix("]").partition("[")
        if index.replace(",", "").isdecimal():
            indices[variable][name] = tuple(int(k) - 1 for k in index.split(","))
    # Stan passes over other names too, so that a draw of an earlier fit can serve.
    if unknown := [str(key) for key in parameters if key not in indices]:
        variables = dict.fromkeys(name.partition("[")[0] for name in names)
        message = f"the start names {shorten(', '.join(unknown))}, which the density lacks. "
        if len(unknown) == len(parameters):
            raise InputError(message + nearest(unknown[0], variables))
        warnings.warn(message + nearest(unknown[0], variables), stacklevel=2)
    found: dict[str, float] = {}
    for key in (key for key in parameters if key in indices):
        shape = tuple(np.max(list(indices[key].values()), axis=0).astype(int) + 1)
        try:
            array = np.array(parameters[key], dtype=float)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        if not np.isfinite(array).all():
            raise InputError(f"the start of {key} should be a finite number, or a rectangular list of them")
        if array.size != 1 and array.shape != shape:
            given, wanted = (" by ".join(map(str, sizes)) or "one number" for sizes in (array.shape, shape))
            raise InputError(f"{key} is {wanted}, and its start is {given}")
        found |= {name: array.item() if array.size == 1 else array.item(at) for name, at in indices[key].items()}
    return found
