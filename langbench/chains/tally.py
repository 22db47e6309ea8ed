"""What is recorded of the steps of a run, whichever of its chains takes them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from langbench.chains.progress import Progress
from langbench.kernels import clock
from langbench.parts.base import Array
from langbench.parts.transition import Transition
from langbench.target.meter import Meter
from langbench.target.posterior import Posterior

_MOST_DIVERGENT_POINTS = 200
"""Enough to show in a figure where the divergences are."""


@dataclass
class Tally:
    """A run and its children share one. None stands for a statistic that has no meaning."""

    meter: Meter
    progress: Progress | None = None
    most_draws: int = 0
    """How many draws an outcome should keep."""
    steps: int = 0
    accepted: float | None = None
    divergences: int | None = None
    divergent: list[tuple[Posterior, Array]] = field(default_factory=list)
    """The points at which the first divergent steps began."""
    began: float = field(default_factory=lambda: clock.now()[0])
    warmup_gradients: float | None = None
    warmed_at: float = 0.0
    """The clock's reading when the warm-up ended."""
    observed: bool = False
    """Whether the method has evaluated the observable, itself or through its chains. Tuning does not count."""
    workspaces: list[tuple[Transition, Any]] = field(default_factory=list)

    def end_warm_up(self) -> None:
        self.warmup_gradients, self.warmed_at = self.meter.spent, clock.now()[0]

    def forget_steps(self) -> None:
        self.steps, self.accepted, self.divergences, self.divergent = 0, None, None, []

    @property
    def acceptance(self) -> float | None:
        return None if self.accepted is None or not self.steps else self.accepted / self.steps

    def add(self, steps: int, accepted: float | None, divergences: int | None = None) -> None:
        self.steps += steps
        if accepted is not None:
            self.accepted = (self.accepted or 0.0) + accepted
        if divergences is not None:
            self.divergences = (self.divergences or 0) + divergences

    def add_divergent(self, posterior: Posterior, points: Array) -> None:
        if self.most_draws:
            self.divergent += [(posterior, point) for point in points[: _MOST_DIVERGENT_POINTS - len(self.divergent)]]

    def extras(self) -> dict[str, float]:
        """What the transitions have counted, summed over their chains."""
        totals: Counter[str] = Counter()
        for transition, own in self.workspaces:
            totals.update(transition.extras(own))
        return dict(totals)
