"""What the chains of a run move on, what they average, and what is recorded of them."""

from __future__ import annotations

from dataclasses import dataclass, field

from langbench.chains.progress import Progress
from langbench.kernels import clock
from langbench.target.metric import IDENTITY, Metric
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior

_BLOCK_NUMBERS = 2**15
"""The numbers in a block: enough to make Python's overhead negligible, and few enough to stay in the cache."""
_BLOCK_TERMS = 2**28
"""The most likelihood terms in a block, so that Ctrl-C takes effect within about a second."""
_PYTHON_BLOCK = 32


@dataclass
class Tally:
    """Statistics of the steps that were averaged. None stands for a statistic that has no meaning."""

    steps: int = 0
    accepted: float | None = None
    divergences: int | None = None
    warmup_gradients: float | None = None
    warmed_at: float = 0.0
    """The clock's reading when the warm-up ended."""
    progress: Progress | None = None

    def end_warm_up(self, gradients: float) -> None:
        self.warmup_gradients, self.warmed_at = gradients, clock.now()[0]

    @property
    def acceptance(self) -> float | None:
        return None if self.accepted is None or not self.steps else self.accepted / self.steps

    def add(self, steps: int, accepted: float | None, divergences: int | None = None) -> None:
        self.steps += steps
        if accepted is not None:
            self.accepted = (self.accepted or 0.0) + accepted
        if divergences is not None:
            self.divergences = (self.divergences or 0) + divergences


@dataclass(frozen=True)
class Frame:
    """A posterior under a metric, with the function that is averaged."""

    posterior: Posterior
    observed: Observed
    metric: Metric = IDENTITY
    tally: Tally = field(default_factory=Tally)


def block_gradients(posterior: Posterior, compiled: bool) -> int:
    """The most gradients between two checks of the meter.

    The size of a block affects the random stream, so in a study it depends on neither the machine nor compilation.
    """
    if posterior.meter.watched and not (compiled and posterior.program.compiled):
        return _PYTHON_BLOCK
    return max(1, _BLOCK_TERMS // posterior.terms)


def block_rows(width: int) -> int:
    """The most steps in a block, where each takes `width` numbers."""
    return max(1, _BLOCK_NUMBERS // width)
