"""An estimator folds a chain's path, a stretch at a time, into the posterior's first two moments."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from langbench.parts.base import Array, Part

if TYPE_CHECKING:
    from langbench.engine.run import Run

Fraction = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True, slots=True)
class Path:
    """k consecutive steps, in the parameter's own coordinates. Its arrays are reused: copy what you keep."""

    positions: Array
    """k + 1 rows, from where the stretch begins to where it ends."""
    steps: Array
    """The k step sizes."""
    centre: Array
    """Moments are taken about this point, near the posterior, so that a variance does not cancel."""
    integrals: Array
    """Two rows: the time integrals of position - centre and of its square, by the trapezoid rule."""
    points: Array
    """Where each step took its gradient; no rows unless the estimator `needs_gradients`."""
    gradients: Array
    """The gradients at `points`."""


class Estimator(Part):
    """Its methods are ordinary NumPy. A parameter `burn_in`, a Fraction of the run or None, sets the burn-in."""

    kind: ClassVar[str] = "estimator"
    averages: ClassVar[bool] = True
    """It is a time average, so that its results can be combined across coupled chains and cut into batches."""
    needs_gradients: ClassVar[bool] = False

    def begin(self, run: Run) -> Any:
        """The total before any step."""
        return 0.0

    @abstractmethod
    def fold(self, total: Any, path: Path) -> Any:
        """The total after one more stretch."""

    def finish(self, total: Any, time: float) -> Array:
        """Two rows: estimates of the posterior means of theta - centre and of its square."""
        return total / time

    def variance_factor(self, run: Run) -> float:
        """About how large its variance is beside a plain average's. Only tuning uses it."""
        return 1.0


class PlainAverage(Estimator):
    """What a method gets when it is given no estimator."""

    name: ClassVar[str] = "cesaro"

    def fold(self, total: Any, path: Path) -> Any:
        return total + path.integrals
