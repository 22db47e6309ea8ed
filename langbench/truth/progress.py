"""Tells the user that a long reference is still at work."""

from collections.abc import Callable

from langbench.kernels import clock
from langbench.target.meter import Meter
from langbench.target.posterior import Posterior

_QUIET_SECONDS = 3.0


class ReportingMeter(Meter):
    """Replaces a posterior's meter, which is consulted before each piece of work, and reports every few seconds."""

    def __init__(self, posterior: Posterior, say: Callable[[str], None] | None) -> None:
        super().__init__(posterior.n)
        self.counts, posterior.meter = posterior.meter.counts, self
        self.stage = "locating the posterior"
        self._say, self._began, self._last_said = say, clock.elapsed(), 0.0

    def require(self, cost: float) -> None:
        if self._say and (seconds := clock.elapsed() - self._began) > self._last_said + _QUIET_SECONDS:
            self._last_said = seconds
            self._say(f"{seconds:.0f} s, {self.spent:,.0f} evaluations: {self.stage}")
        super().require(cost)
