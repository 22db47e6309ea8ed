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
    """A stretch of k consecutive steps of a chain. Its arrays are reused, so copy what you keep.

    Parameters
    ----------
    positions : ndarray
        k + 1 rows of the run's observable, from the beginning of the stretch to its end.
    steps : ndarray
        The time that each step took.
    centre : ndarray
        Moments are taken about this point, near the posterior, so that a variance does not cancel.
    integrals : ndarray
        Two rows: the time integrals of position - centre and of its square.
    points : ndarray
        Where each step took its gradient, in the density's coordinates. It has no rows unless the estimator declares
        `needs_gradients`.
    gradients : ndarray
        The gradients at `points`.
    observed : ndarray, optional
        The run's observable at `points`, or None where that is the points themselves.
    """

    positions: Array
    steps: Array
    centre: Array
    integrals: Array
    points: Array
    gradients: Array
    observed: Array | None = None


class Estimator(Part):
    """A rule that folds a chain's path, a stretch at a time, into the posterior's first two moments.

    Give `fold`. The methods are ordinary NumPy. A parameter `burn_in: Fraction | None` sets the share of the run to
    discard.

    Attributes
    ----------
    averages : bool
        It is a time average, so that its results can be combined across coupled chains and cut into batches.
    needs_gradients : bool
        The driver should fill in `path.points` and `path.gradients`.
    reads_observed : bool
        It averages `path.observed` where that is given. Without this, an estimator that needs gradients is skipped on
        any observable but the coordinates.
    """

    kind: ClassVar[str] = "estimator"
    averages: ClassVar[bool] = True
    needs_gradients: ClassVar[bool] = False
    reads_observed: ClassVar[bool] = False

    def is_linear(self) -> bool:
        """Say whether it averages the same function along every chain of a run.

        Returns
        -------
        bool
            True by default. The biases of coupled chains cancel only then.
        """
        return True

    def begin(self, run: Run) -> Any:
        """Start a running total.

        Parameters
        ----------
        run : Run
            The current run.

        Returns
        -------
        object
            The total before any step. The default is 0.
        """
        return 0.0

    @abstractmethod
    def fold(self, total: Any, path: Path) -> Any:
        """Add one stretch of the path to the total.

        Parameters
        ----------
        total : object
            The total so far.
        path : Path
            The next stretch.

        Returns
        -------
        object
            The new total.
        """

    def finish(self, total: Any, time: float) -> Array:
        """Turn the total into moments.

        Parameters
        ----------
        total : object
            The total after the last stretch.
        time : float
            The time that the stretches covered.

        Returns
        -------
        ndarray
            Two rows: the estimated posterior means of position - centre and of its square. The default is total / time.
        """
        return total / time

    def variance_factor(self, run: Run) -> float:
        """Predict its variance, for tuning.

        Parameters
        ----------
        run : Run
            The current run.

        Returns
        -------
        float
            Roughly the ratio of its variance to that of a plain average. The default is 1.
        """
        return 1.0


class PlainAverage(Estimator):
    """What a method gets when it is given no estimator."""

    name: ClassVar[str] = "cesaro"

    def fold(self, total: Any, path: Path) -> Any:
        return total + path.integrals
