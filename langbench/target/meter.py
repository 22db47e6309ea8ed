"""The count of a run's work."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from langbench.errors import OverBudget


class Meter:
    """Counts a run's work in full gradients, where one is worth `rows` single observations."""

    def __init__(self, rows: int, budget: float = math.inf) -> None:
        self.counts = np.zeros(2)
        """Full gradients, and the single observations of minibatches. Kernels add to it."""
        self.budget = budget
        self.rows = rows
        self.watched = False
        """True under a deadline, so that interpreted chains call `require` after every few steps."""

    @property
    def spent(self) -> float:
        return self.counts.item(0) + self.counts.item(1) / self.rows

    @property
    def remaining(self) -> float:
        return self.budget - self.spent

    def require(self, cost: float) -> None:
        """Raise OverBudget unless the budget can still pay for this much."""
        if self.spent + cost > self.budget:
            raise OverBudget(f"a budget of {self.budget:g} gradients cannot pay for the set-up. Use a larger budget.")

    @contextmanager
    def uncapped(self) -> Iterator[None]:
        """Go on counting, but refuse nothing."""
        budget, self.budget = self.budget, math.inf
        try:
            yield
        finally:
            self.budget = budget
