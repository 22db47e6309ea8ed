"""A density: any law on R^p, given by its potential and gradient."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from langbench.parts.base import Array
from langbench.parts.blinding import reveals_answer
from langbench.parts.potential import Kernel, Kernels, Moments, Potential
from langbench.parts.prior import Prior


class Density(Potential):
    """The law proportional to exp(-potential). It needs no rows, prior, mode or convexity.

    Give `dimension` and the static kernel `potential_and_gradient`. In every method, `data` is None, a table's array
    or a JSON file's dict.
    """

    kind: ClassVar[str] = "density"
    convex: ClassVar[bool | None] = False
    values: ClassVar[Any] = None
    """A static kernel (x, prepared, out) that writes the constrained and derived values. By default they are x."""

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        super().__pydantic_init_subclass__(**keywords)
        for key in {"moments", "draw"} & vars(cls).keys():
            setattr(cls, key, reveals_answer(vars(cls)[key]))

    @abstractmethod
    def dimension(self, data: Any) -> int:
        """The length of x."""

    @staticmethod
    @abstractmethod
    def potential_and_gradient(x: Array, prepared: Any, out: Array) -> float:
        """A kernel that writes the gradient to `out`, and returns minus the log-density, up to a constant."""

    def prepare(self, data: Any) -> Any:
        """What the kernels read: arrays, numbers and (named) tuples of them. Raise InputError for unsuitable data."""
        return data if isinstance(data, np.ndarray) or not self.compiled else ()

    def names(self, data: Any) -> Sequence[str]:
        """One for each value, spelt as Stan does: `tau`, `theta[1]`."""
        return indexed("x", self.dimension(data))

    def moments(self, data: Any) -> Moments | None:
        """The exact moments of the named values, where they are known. They become the reference."""
        return None

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array | None:
        """`count` rows of exact, independent draws of x, where those can be made. They serve any observable."""
        return None

    def simulate(self, rng: np.random.Generator) -> Any:
        """The data to use when the user gives none."""
        return None

    def kernels(self) -> Kernels:
        return _kernels(self.potential_and_gradient, self.values, self.compiled)

    def value_names(self, data: Any, coordinates: Sequence[str]) -> Sequence[str]:
        return self.names(data)

    def exact_moments(self, data: Any, prior: Prior) -> Moments | None:
        return self.moments(data)

    def curvature_bounds(self, data: Any) -> tuple[float, float]:
        return 0.0 if self.convex else -math.inf, math.inf


def indexed(name: str, count: int) -> list[str]:
    """The names of a vector's entries, as Stan spells them.

    Parameters
    ----------
    name : str
        The vector's name.
    count : int
        Its length.

    Returns
    -------
    list of str
        `name[1]` to `name[count]`.
    """
    return [f"{name}[{j}]" for j in range(1, count + 1)]


@lru_cache(maxsize=256)
def _kernels(kernel: Kernel, values: Kernel | None, compiled: bool) -> Kernels:
    def forgiving(x: Array, prepared: Any, out: Array) -> float:
        """Python raises on an overflow or a logarithm of zero, where compiled code gives a value that is not finite."""
        try:
            return kernel(x, prepared, out)
        except (ArithmeticError, ValueError):
            out[:] = math.nan
            return math.inf

    both = kernel if compiled else forgiving

    def potential(x: Array, prepared: Any) -> float:
        return both(x, prepared, np.empty(x.size))

    return Kernels(potential, both, both, values=values)
