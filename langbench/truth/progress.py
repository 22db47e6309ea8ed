"""Tells the user that a long reference is still at work, and ends one that has run out of time."""

import math
from collections.abc import Callable

from langbench.errors import NoReference
from langbench.kernels import clock
from langbench.target.meter import Meter
from langbench.target.posterior import Posterior

_QUIET_SECONDS = 3.0


class Reporter:
    """Says every few seconds which `stage` the work on its `posterior` has reached."""

    def __init__(self, posterior: Posterior, say: Callable[[str], None] | None, max_seconds: float = math.inf) -> None:
        self.posterior = posterior.with_meter(Meter(posterior.n, watch=self._report))
        self.stage = "locating the posterior"
        self._say, self._began, self._last_said = say, clock.elapsed(), 0.0
        self._max_seconds = max_seconds

    def _report(self) -> None:
        if (seconds := clock.elapsed() - self._began) > self._max_seconds:
            raise NoReference(f"it would take more than {self._max_seconds:.3g} s")
        if self._say and seconds > self._last_said + _QUIET_SECONDS:
            self._last_said = seconds
            self._say(f"{seconds:.0f} s, {self.posterior.meter.spent:,.0f} evaluations: {self.stage}")
