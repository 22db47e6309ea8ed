"""An observable: the function of the named values that is averaged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from langbench.parts.base import Part
from langbench.parts.potential import Moments

Statistic = Literal["mean", "variance"]


class Observable(Part):
    """Give the static kernel `evaluate(values, constants, out)`, and `names` if its output has another length.

    A study names it as its `target`.
    """

    kind: ClassVar[str] = "observable"
    evaluate: ClassVar[Any] = None
    """It reads the named values and overwrites `out`. None stands for the values themselves."""
    statistic: ClassVar[Statistic] = "mean"
    """Whether the posterior mean or the posterior variance of the output is wanted."""
    elementwise: ClassVar[bool] = False
    """Each output depends on the value in its own place alone, so a reference for some of the values can serve."""
    compiled: ClassVar[bool] = True

    def names(self, names: Sequence[str]) -> Sequence[str]:
        """One for each output, given the names of the values."""
        return names

    def constants(self, names: Sequence[str]) -> Any:
        """What the kernel gets as `constants`: by default the parameters, in order."""
        return tuple(float(value) for _, value in self)

    def from_moments(self, moments: Moments) -> Moments | None:
        """The moments of the output, where they follow from those of the values."""
        return moments if self.evaluate is None else None
