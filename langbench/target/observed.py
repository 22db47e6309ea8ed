"""The function that a run averages: an observable of a posterior's named values."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from langbench.errors import InputError
from langbench.kernels.program import RowMap
from langbench.parts.base import Array
from langbench.parts.observable import Observable, Statistic
from langbench.target.posterior import Posterior


class _Mean(Observable):
    name: ClassVar[str] = "mean"
    elementwise: ClassVar[bool] = True


class _Variance(_Mean):
    name: ClassVar[str] = "variance"
    statistic: ClassVar[Statistic] = "variance"


_PLAIN = {each.name: each for each in (_Mean(), _Variance())}


def observable_of(target: str | Observable) -> Observable:
    """The observable itself, or the one that takes this statistic of the named values."""
    if isinstance(target, Observable):
        return target
    if target not in _PLAIN:
        raise InputError(f'the target {target!r} is not a statistic. Pass build("observable", {target!r}) instead.')
    return _PLAIN[target]


def evaluate(observable: Observable, names: tuple[str, ...], values: Array) -> Array:
    """The observable at each row of these named values."""
    if observable.evaluate is None:
        return values
    width = len(observable.names(names))
    return RowMap(observable.evaluate, observable.constants(names), len(names), width, observable.compiled)(values)


class Observed:
    """Maps points to the observable."""

    def __init__(self, posterior: Posterior, target: str | Observable = "mean") -> None:
        self._posterior, self.observable = posterior, observable_of(target)
        self.identity = self.observable.evaluate is None and not posterior.has_values
        """The observable is the coordinates themselves."""
        self.size = posterior.p if self.identity else len(self.observable.names(posterior.names))

    def __call__(self, points: Array) -> Array:
        """Evaluate the observable at one point, or at rows of them."""
        if self.identity:
            return points
        rows = evaluate(self.observable, self._posterior.names, self._posterior.values(np.atleast_2d(points)))
        return rows if np.ndim(points) == 2 else rows[0]
