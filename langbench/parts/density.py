"""A density: any law on R^p, given by its potential and gradient."""

from __future__ import annotations

import math
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.blinding import reveals_answer
from langbench.parts.inits import entries
from langbench.parts.potential import Kernel, Kernels, Moments, Potential
from langbench.parts.prior import Prior
from langbench.wording import nearest, shorten


class Density(Potential):
    """A probability density proportional to exp(-potential). It needs no rows, prior, mode or convexity.

    Give `dimension` and the static kernel `potential_and_gradient`. The coordinates x are unconstrained: transform a
    constrained parameter, add the log-Jacobian to the log-density, and report the parameter through `values`.

    Attributes
    ----------
    convex : bool or None
        True lets methods be tuned from the mode.
    values : callable or None
        A static kernel `values(x, prepared, out)` that writes the constrained and derived values. By default they are
        x.
    columns_as_fields : bool
        A table comes as a JSON file's dict would: each column under its name, and the number of rows as `N`.
    """

    kind: ClassVar[str] = "density"
    convex: ClassVar[bool | None] = False
    values: ClassVar[Any] = None
    columns_as_fields: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        super().__pydantic_init_subclass__(**keywords)
        for key in {"moments", "draw", "log_z"} & vars(cls).keys():
            setattr(cls, key, reveals_answer(vars(cls)[key]))

    @abstractmethod
    def dimension(self, data: Any) -> int:
        """Count the coordinates.

        Parameters
        ----------
        data : object
            None, a table's array or a JSON file's dict.

        Returns
        -------
        int
            The length of x.
        """

    @staticmethod
    @abstractmethod
    def potential_and_gradient(x: Array, prepared: Any, out: Array) -> float:
        """Evaluate the potential and its gradient. This is a kernel.

        Parameters
        ----------
        x : ndarray
            The point.
        prepared : object
            What `prepare` returned.
        out : ndarray
            Overwritten with the gradient of the potential.

        Returns
        -------
        float
            Minus the log-density, up to a constant.
        """

    def prepare(self, data: Any) -> Any:
        """Turn the data into what the kernels read.

        Parameters
        ----------
        data : object
            None, a table's array or a JSON file's dict.

        Returns
        -------
        object
            Arrays, numbers and (named) tuples of them. By default a table is passed as it is.

        Raises
        ------
        InputError
            If the data do not suit the density.
        """
        return data if isinstance(data, np.ndarray) or not self.compiled else ()

    def names(self, data: Any) -> Sequence[str]:
        """Name the values that are reported.

        Parameters
        ----------
        data : object
            None, a table's array or a JSON file's dict.

        Returns
        -------
        sequence of str
            One name for each value, spelt as Stan does: `tau`, `theta[1]`. The default is `x[1]`, `x[2]`, ...
        """
        return indexed("x", self.dimension(data))

    def dims_and_coords(self, data: Any) -> tuple[Mapping[str, Sequence[str]], Mapping[str, Sequence[Any]]]:
        """Name the axes of the variables, for ArviZ.

        Parameters
        ----------
        data : object
            None, a table's array or a JSON file's dict.

        Returns
        -------
        dims, coords : mapping
            The names of each variable's axes, and the labels along each axis. By default both are empty.
        """
        return {}, {}

    def unconstrain(self, parameters: Mapping[str, Any], data: Any) -> Array:
        """Find the coordinates x of a start that is given by name. Override it where `values` is defined.

        Parameters
        ----------
        parameters : mapping
            Numbers or nested lists, as in Stan's inits. Those that are left out keep their value at `guess`.
        data : object
            None, a table's array or a JSON file's dict.

        Returns
        -------
        ndarray

        Raises
        ------
        InputError
            If a name, a shape or a value does not fit.
        """
        if self.values:
            raise InputError(f"the density {self} defines no `unconstrain`, so give its start as a list of coordinates")
        given = entries(parameters, names := self.names(data))
        return np.array([given.get(name, default) for name, default in zip(names, self.guess(data), strict=True)])

    def why_not_finite(self, data: Any) -> str:
        """Explain the refusal, once no point of finite density has been found.

        Parameters
        ----------
        data : object
            None, a table's array or a JSON file's dict.

        Returns
        -------
        str
            The cause, or by default nothing.
        """
        return ""

    def moments(self, data: Any) -> Moments | None:
        """Give the exact moments of the named values, which then become the reference.

        Parameters
        ----------
        data : object
            None, a table's array or a JSON file's dict.

        Returns
        -------
        Moments or None
            None if they are not known.
        """
        return None

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array | None:
        """Make exact, independent draws, from which any observable's reference can be found.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of random numbers.
        count : int
            How many draws to make.
        data : object
            None, a table's array or a JSON file's dict.

        Returns
        -------
        ndarray or None
            One draw of x a row, or None if exact draws cannot be made.
        """
        return None

    def log_z(self, data: Any) -> float | None:
        """Give the logarithm of the integral of exp(-potential), for the potential as it is written.

        Parameters
        ----------
        data : object
            None, a table's array or a JSON file's dict.

        Returns
        -------
        float or None
            None if it is not known.
        """
        return None

    def simulate(self, rng: np.random.Generator) -> Any:
        """Make the data to use when the user gives none.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of random numbers.

        Returns
        -------
        object
            A table's array, a dict of fields, or None if the density needs no data.
        """
        return None

    def work(self, data: Any) -> int | None:
        """Say roughly how many operations a gradient takes, where the size of the prepared arrays does not tell.

        Parameters
        ----------
        data : None, ndarray or dict
            The density's data.

        Returns
        -------
        int or None
            It sets the length of a reference's chains. None leaves it to the prepared arrays.
        """
        return None

    @classmethod
    def from_object(cls, model: Any) -> Self | None:
        """Make the density of another library's model, so that `density=` accepts such models.

        Parameters
        ----------
        model : object
            Whatever the user gave.

        Returns
        -------
        Density or None
            None if this class does not take such an object.
        """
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
    """Name the entries of a vector as Stan does.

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


def select_values(names: Sequence[str], wanted: str | Sequence[str] | None) -> list[int]:
    """Find the values that a user has chosen.

    Parameters
    ----------
    names : sequence of str
        The names of all the values.
    wanted : str or sequence of str or None
        Names, as a list or with commas between them. `theta` stands for all its entries, and None for every value.

    Returns
    -------
    list of int
        Their places in `names`, in rising order.

    Raises
    ------
    InputError
        If a name matches no value, or none is given.
    """
    if wanted is None:
        return list(range(len(names)))
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        for key in (name.partition("[")[0], name):
            places.setdefault(key.replace(" ", ""), []).append(place)
    chosen: set[int] = set()
    for text in [wanted] if isinstance(wanted, str) else wanted:
        # A column's name may hold a comma, and so may the brackets of `Sigma[1,2]`.
        pieces = [text] if text.replace(" ", "") in places else re.split(r",(?![^\[]*\])", text)
        for piece in filter(None, map(str.strip, pieces)):
            if (key := piece.replace(" ", "")) not in places:
                raise InputError(f"there is no value named {shorten(piece)!r}. {nearest(key, places)}")
            chosen.update(places[key])
    if not chosen:
        raise InputError("the list of values is empty. Name at least one, or leave the list out")
    return sorted(chosen)


@lru_cache(maxsize=256)
def _kernels(kernel: Kernel, values: Kernel | None, compiled: bool) -> Kernels:
    def non_raising(x: Array, prepared: Any, out: Array) -> float:
        """Python raises on an overflow or a logarithm of zero, where compiled code gives a value that is not finite."""
        try:
            return kernel(x, prepared, out)
        except (ArithmeticError, ValueError):
            out[:] = math.nan
            return math.inf

    both = kernel if compiled else non_raising

    def potential(x: Array, prepared: Any) -> float:
        return both(x, prepared, np.empty(x.size))

    return Kernels(potential, both, both, values=values)
