"""An observable: the function of the named values that is averaged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from langbench.parts.base import Part
from langbench.parts.potential import Moments

Statistic = Literal["mean", "variance"]


class Observable(Part):
    """The function of the named values whose moments are estimated. A study names it as its `target`.

    Give `evaluate`, and `names` if its output has another length.

    Attributes
    ----------
    evaluate : callable or None
        A static kernel `evaluate(values, constants, out)` that reads the named values and overwrites `out`. None stands
        for the values themselves.
    statistic : Statistic
        Whether the posterior mean or the posterior variance of the output is wanted.
    elementwise : bool
        Each output depends on the value in its own place alone, so a reference for some of the values can serve.
    compiled : bool
        False runs the kernel as ordinary Python.
    """

    kind: ClassVar[str] = "observable"
    evaluate: ClassVar[Any] = None
    statistic: ClassVar[Statistic] = "mean"
    elementwise: ClassVar[bool] = False
    compiled: ClassVar[bool] = True

    def names(self, names: Sequence[str]) -> Sequence[str]:
        """Name the outputs.

        Parameters
        ----------
        names : sequence of str
            The names of the values.

        Returns
        -------
        sequence of str
            One name for each output. By default they are those of the values.
        """
        return names

    def constants(self, names: Sequence[str]) -> Any:
        """Give what the kernel gets as `constants`.

        Parameters
        ----------
        names : sequence of str
            The names of the values.

        Returns
        -------
        object
            Numbers, arrays and tuples of them. The default is the parameters, in order.
        """
        return tuple(float(value) for _, value in self)

    def from_moments(self, moments: Moments) -> Moments | None:
        """Derive the moments of the outputs from those of the values.

        Parameters
        ----------
        moments : Moments
            The moments of the named values.

        Returns
        -------
        Moments or None
            None if they do not follow.
        """
        return moments if self.evaluate is None else None
