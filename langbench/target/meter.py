"""The count of a run's work."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import numpy as np

from langbench.errors import OverBudget

_running: ContextVar[Meter | None] = ContextVar("running", default=None)


class Meter:
    """Counts work in full gradients, where one is worth `rows` single observations.

    A child's work counts against its parent too, and it cannot spend more than its parent has left. `watch` is called
    before each piece of work, which is where a deadline can stop it.
    """

    def __init__(
        self, rows: int, budget: float = math.inf, parent: Meter | None = None, watch: Callable[[], None] | None = None
    ) -> None:
        self.counts = np.zeros(2)
        """Full gradients, and the single observations of minibatches. Kernels add to it."""
        self.rows, self.budget = rows, budget
        self.through_python = 0
        """How many evaluations Python asked for, one at a time or a few at once. The children's are included."""
        self._parent, self._watch, self._is_running = parent, watch, False
        self._children: list[Meter] = []
        self._aside: list[Meter] = []
        """The children that a method may believe to be uncounted, and so charge for itself."""
        self._settled = self._cancelled = 0.0
        """The work of such children that have ended, and how much of all their work a charge has cancelled."""
        if parent:
            parent._children.append(self)

    @classmethod
    def aside(cls, rows: int, budget: float = math.inf, source: Meter | None = None) -> Meter:
        """A new count. Inside a run it is a child of `source`, if that belongs to the run, or else of the run's own."""
        meter = cls(rows, budget, parent := source if source and source.in_a_run() else _running.get())
        if parent:
            parent._aside.append(meter)
        return meter

    def in_a_run(self) -> bool:
        return any(meter._is_running for meter in self._lineage())

    def escapes_the_run(self) -> bool:
        """Whether a run is in progress that does not count this meter's work."""
        return _running.get() is not None and not self.in_a_run()

    @property
    def watched(self) -> bool:
        return any(meter._watch for meter in self._lineage())

    @property
    def counted(self) -> float:
        """The work in `counts`, which leaves out the children's."""
        gradients, observations = self.counts.tolist()
        return gradients + observations / self.rows

    @property
    def spent(self) -> float:
        spent = self.counted + self._settled
        return spent + sum([child.spent for child in self._children]) if self._children else spent

    @property
    def remaining(self) -> float:
        left = self.budget - self.spent
        return min(left, self._parent.remaining) if self._parent else left

    def require(self, cost: float) -> None:
        """Raise OverBudget unless the budget can still pay for this much."""
        if self._watch:
            self._watch()
        if self.spent + cost > self.budget:
            raise OverBudget(f"a budget of {self.budget:g} gradients cannot pay for the set-up. Use a larger budget.")
        if self._parent:
            self._parent.require(cost)

    def require_from_python(self, count: int) -> None:
        """As `require`, for evaluations that Python asks for."""
        self.require(count)
        for meter in self._lineage():
            meter.through_python += count

    def charge(self, gradients: float) -> None:
        """Count work that was done elsewhere. It first cancels the work set aside, which has been counted already."""
        cancelled = min(gradients, self._settled + sum(child.spent for child in self._aside) - self._cancelled)
        self._cancelled += cancelled
        self.counts[0] += gradients - cancelled

    @contextmanager
    def allowing(self, gradients: float) -> Iterator[None]:
        """Make this much the rest of the budget, for the time being."""
        budget, self.budget = self.budget, self.spent + gradients
        try:
            yield
        finally:
            self.budget = budget

    @contextmanager
    def shared_among(self, meters: list[Meter]) -> Iterator[None]:
        """Give each an equal part of what is left, and count their work meanwhile.

        They have no parent, so that what one may spend never depends on how far another's thread has got.
        """
        part = self.remaining // len(meters) if self.remaining < math.inf else math.inf
        for meter in meters:
            meter.budget = meter.spent + part
        children, self._children = self._children, self._children + meters
        self.counts[0] -= sum(meter.spent for meter in meters)
        try:
            yield
        finally:
            self._children = children
            self.counts[0] += sum(meter.spent for meter in meters)

    @contextmanager
    def uncapped(self) -> Iterator[None]:
        """Go on counting, but refuse nothing."""
        with ExitStack() as stack:
            for meter in self._lineage():
                stack.enter_context(meter.allowing(math.inf))
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        """Make it the meter of the run in progress. What is set aside meanwhile is released at the end."""
        token, was_running, self._is_running = _running.set(self), self._is_running, True
        try:
            yield
        finally:
            _running.reset(token)
            self._is_running = was_running
            for child in [] if was_running else self._aside.copy():
                child.release()

    def release(self) -> None:
        """Leave the work so far with the parent that it was set aside from, and count alone from now on."""
        if parent := self._parent:
            parent._settled += self.spent
            parent._children.remove(self)
            parent._aside.remove(self)
            self._parent = None

    def _lineage(self) -> Iterator[Meter]:
        meter: Meter | None = self
        while meter:
            yield meter
            meter = meter._parent
