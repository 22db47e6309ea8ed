"""The gradients and the seconds that an estimate may spend."""

import math
from collections.abc import Callable

from langbench.kernels import clock
from langbench.target.meter import Meter
from langbench.target.posterior import Posterior

_QUIET_SECONDS = 5.0


class OutOfTime(Exception):
    """The deadline passed in the middle of some work."""


class Budget(Meter):
    """A meter with a deadline. The engine consults it between blocks of steps, which is where a run can stop."""

    def __init__(self, posterior: Posterior, max_seconds: float, progress: Callable[[str], None]) -> None:
        super().__init__(posterior.n)
        self.counts, posterior.meter = posterior.meter.counts, self
        self.watched = True
        self.max_seconds, self.progress = max_seconds, progress
        self._began, self._last_said = clock.elapsed(), 0.0

    @property
    def seconds(self) -> float:
        """The time since it was made, without compilation."""
        return clock.elapsed() - self._began

    def grant(self, gradients: float = math.inf) -> None:
        """Let the next piece of work spend this much."""
        self.budget = self.spent + gradients

    def say(self, text: str) -> None:
        self._last_said = self.seconds
        self.progress(f"{self._last_said:.1f} s, {self.spent:,.0f} gradients: {text}")

    def require(self, cost: float) -> None:
        seconds = self.seconds
        if seconds > self.max_seconds:
            raise OutOfTime
        if seconds > self._last_said + _QUIET_SECONDS:
            self.say("running")
        super().require(cost)
