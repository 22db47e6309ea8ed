"""An estimator folds a chain's path, a stretch at a time, into the posterior's first two moments."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import Field

from langbench.parts.base import Array, Part
from langbench.parts.handles import Run

Fraction = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True, slots=True)
class Path:
    """k consecutive steps of a chain. Its arrays are reused: copy what you keep."""

    positions: Array
    """k + 1 rows of the run's observable, from where the stretch begins to where it ends."""
    steps: Array
    """The time that each step took."""
    centre: Array
    """Moments are taken about this point, near the posterior, so that a variance does not cancel."""
    integrals: Array
    """Two rows: the time integrals of position - centre and of its square."""
    points: Array
    """Where each step took its gradient, in the density's coordinates; no rows unless `needs_gradients`."""
    gradients: Array
    """The gradients at `points`."""
    observed: Array | None = None
    """The run's observable at `points`; None where it is the points themselves."""


class Estimator(Part):
    """Its methods are ordinary NumPy. A parameter `burn_in`, a Fraction of the run or None, sets the burn-in."""

    kind: ClassVar[str] = "estimator"
    averages: ClassVar[bool] = True
    """It is a time average, so that its results can be combined across coupled chains and cut into batches."""
    needs_gradients: ClassVar[bool] = False
    reads_observed: ClassVar[bool] = False
    """It averages `path.observed` where that is given, as one that `needs_gradients` must to serve any observable."""

    def is_linear(self) -> bool:
        """It averages the same function along every chain of a run, as coupled chains need if biases are to cancel."""
        return True

    def begin(self, run: Run) -> Any:
        """The total before any step."""
        return 0.0

    @abstractmethod
    def fold(self, total: Any, path: Path) -> Any:
        """The total after one more stretch."""

    def finish(self, total: Any, time: float) -> Array:
        """Two rows: estimates of the posterior means of position - centre and of its square."""
        return total / time

    def variance_factor(self, run: Run) -> float:
        """About how large its variance is beside a plain average's. Only tuning uses it."""
        return 1.0


class PlainAverage(Estimator):
    """What a method gets when it is given no estimator."""

    name: ClassVar[str] = "cesaro"

    def fold(self, total: Any, path: Path) -> Any:
        return total + path.integrals
