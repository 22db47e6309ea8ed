"""The gradients and the seconds that an estimate may spend."""

import math
from collections.abc import Callable

from langbench.kernels import clock
from langbench.target.meter import Meter
from langbench.target.posterior import Posterior

_QUIET_SECONDS = 5.0


class OutOfTime(Exception):
    """The deadline passed in the middle of some work."""


class Budget:
    """A meter with a deadline. `posterior` is charged to it, and its work stops between blocks of steps."""

    def __init__(
        self, posterior: Posterior, max_seconds: float, progress: Callable[[str], None], gradients: float = math.inf
    ) -> None:
        self.meter = Meter(posterior.n, gradients, watch=self._watch)
        self.posterior, self.max_seconds, self.progress = posterior.with_meter(self.meter), max_seconds, progress
        self._began, self._last_said = clock.elapsed(), 0.0

    @property
    def spent(self) -> float:
        return self.meter.spent

    @property
    def seconds(self) -> float:
        """The time since it was made, without compilation."""
        return clock.elapsed() - self._began

    def say(self, text: str) -> None:
        self._last_said = self.seconds
        self.progress(f"{self._last_said:.1f} s, {self.spent:,.0f} gradients: {text}")

    def _watch(self) -> None:
        seconds = self.seconds
        if seconds > self.max_seconds:
            raise OutOfTime
        if seconds > self._last_said + _QUIET_SECONDS:
            self.say("running")
