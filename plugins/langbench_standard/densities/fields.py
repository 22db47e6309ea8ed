"""The fields of a density's JSON data, as arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from langbench.plugin import Array, Density, InputError

_FORMS = ("a number", "a list of numbers", "a list of rows of numbers, all of one length")


def field(density: Density, data: Any, key: str, dimensions: int = 1, *, gaps: bool = False) -> Array:
    """One field of the data.

    Parameters
    ----------
    density : Density
        The one that messages name.
    data : dict
    key : str
    dimensions : int
        0 for a number, 1 for a list, 2 for a list of rows.
    gaps : bool
        Whether null may stand for a missing value. It becomes NaN.

    Returns
    -------
    numpy.ndarray

    Raises
    ------
    InputError
        If the data are a table, or the field is empty, has another form or is not finite.
    KeyError
        If there is no such field.
    """
    if not isinstance(data, Mapping):
        raise InputError(f"{density.name} takes a JSON file with the field {key}, not a table")
    try:
        values = np.array(data[key], dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != dimensions or not values.size:
        raise InputError(f"{density.name} needs the field {key} to be {_FORMS[dimensions]}")
    if (bad := np.isinf(values) if gaps else ~np.isfinite(values)).any():
        place = f" at entry {', '.join(str(k + 1) for k in np.argwhere(bad)[0])}" if dimensions else ""
        raise InputError(f"the field {key} is missing or not finite{place}, which {density.name} cannot use")
    return values
