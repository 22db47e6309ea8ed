"""One tuned chain, as a value that a method can hold."""

import numpy as np

from langbench.chains.blocks import Block, Mover
from langbench.chains.thinning import Instants
from langbench.parts.base import Array

UNIT_STEPS = 20
"""Where steps differ in time, the rows are as far apart as so many steps are on average."""


class Chain:
    """One chain of a scheme or a transition, warmed up and tuned. Get it from `Run.chain`.

    Its work is charged to the run, whose acceptance and divergences include those of its steps.

    Parameters
    ----------
    mover : object
        What takes the steps.
    exact : bool
        As below.

    Attributes
    ----------
    exact : bool
        Whether its steps leave the posterior invariant, whatever their size.
    """

    def __init__(self, mover: Mover, exact: bool) -> None:
        self.mover, self.exact = mover, exact
        self._instants: Instants | None = None
        self._ahead = np.empty((0, 0))
        """Rows that the steps have passed already, where those differ in time."""
        self._last: Array | None = None

    @property
    def step(self) -> float:
        """The step size, in the units of the metric that it moves under."""
        return self.mover.step

    @property
    def position(self) -> Array:
        """Where it is, as a new array in the density's coordinates. After `advance` that is the last row."""
        return self.mover.positions()[0] if self._last is None else self._last.copy()

    def move_to(self, x: Array) -> None:
        """Go on from another point, with the same tuning. The gradient there is charged.

        Parameters
        ----------
        x : array_like
            The point, in the density's coordinates.

        Raises
        ------
        OverBudget
            If the budget cannot pay for that.
        """
        self.resume(np.asarray(x))

    def resume(self, x: Array | None) -> None:
        """Go on from this point, or else from wherever the steps have come to."""
        if x is not None:
            self.mover.move_to(x)
        self._ahead, self._last = self._ahead[:0], None

    def advance(self, steps: int) -> Array:
        """Take steps.

        Parameters
        ----------
        steps : int
            How many.

        Returns
        -------
        ndarray
            A new array of the positions, one a row, in the density's coordinates. It has fewer rows if the budget
            ends. Where steps differ in time, the rows are evenly spaced in time, so that they need no weights.

        Raises
        ------
        Diverged
            If the chain leaves the finite numbers.
        """
        found, count = [self._ahead] if len(self._ahead) else [], len(self._ahead)
        while count < steps and (block := self.mover.next_block(int(steps) - count)):
            found.append(block.positions[1:] if block.even and not self._instants else self._evenly_in_time(block))
            count += len(found[-1])
        rows = np.concatenate(found) if count else np.empty((0, self.mover.p))
        if self._instants:
            rows, self._ahead = rows[:steps], rows[steps:].copy()
        if len(rows):
            self._last = rows[-1].copy()
        return rows

    def _evenly_in_time(self, block: Block) -> Array:
        positions, times = block.positions[:-1].copy(), block.times.copy()
        if not self._instants:
            if more := self.mover.next_block(UNIT_STEPS):
                positions, times = np.vstack([positions, more.positions[:-1]]), np.append(times, more.times)
            self._instants = Instants(float(times.mean()))
        return positions[self._instants.during(times)]
