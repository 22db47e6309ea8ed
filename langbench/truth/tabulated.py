"""Quantiles from tables of each value's marginal density."""

from collections.abc import Iterable

import numpy as np

from langbench.parts.base import Array
from langbench.parts.truth import Quantiles

Table = tuple[Array, Array]
"""Rising points, close enough for the trapezium rule, and the density at each, up to a factor."""


def tabulated_quantiles(tables: Iterable[tuple[Table, Table]], floor: Array) -> Quantiles:
    """Invert the second of each value's two tables. The error is its gap from the coarser first, plus `floor`."""
    points, gaps = [], []
    for coarse, fine in tables:
        points.append(np.interp(Quantiles.levels, _distribution(*fine), fine[0]))
        gaps.append(np.abs(np.interp(points[-1], coarse[0], _distribution(*coarse)) - Quantiles.levels).max())
    return Quantiles.of(np.transpose(points), np.array(gaps) + floor)


def _distribution(points: Array, density: Array) -> Array:
    areas = np.append(0.0, np.cumsum(np.diff(points) * (density[1:] + density[:-1])))
    return areas / areas[-1]
