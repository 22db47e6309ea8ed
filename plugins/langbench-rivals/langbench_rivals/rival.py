"""What the rivals share: the message for a missing library, and lengths that follow the budget."""

import importlib.util
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

from pydantic import Field

from langbench.plugin import Array, Estimator, Outcome, OverBudget, Potential, Prior, Run, Sampler

MOST_NUMBERS = 2**27
"""The libraries keep every draw in memory, so a run ends early once its draws fill a gigabyte."""
_LEAST_WARMUP = 10
"""Fewer iterations tune nothing, and the libraries divide by the lengths of their windows."""
_USUAL_COST = 8
"""The gradients in an iteration of a tuned sampler, on an easy posterior."""


class Rival(Sampler):
    """A sampler of another library."""

    library: ClassVar[str]
    """Its module, and the extra that installs it."""

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        if importlib.util.find_spec(self.library) is None:
            return (
                f"{self.name} needs the library {self.library}, which is not installed. In a clone of langbench, run: "
                f"pip install './plugins/langbench-rivals[{self.library}]'"
            )
        return None


@dataclass(frozen=True)
class Trace:
    """The iterations that a budget paid for, with those of the warm-up."""

    points: Array
    costs: Array
    """What the run had spent at the end of each."""
    step: float
    statistics: dict[str, Array] = field(default_factory=dict)


class AdaptiveRival(Rival):
    """A sampler that counts its warm-up and its draws in iterations, whose cost is not known beforehand.

    Its warm-up is the library's default, or shorter for a small budget. No pilot measures the cost: that would see only
    the costly iterations before any metric is learnt, and so cut short the very warm-ups that have most to learn.
    """

    warmup: Annotated[int, Field(ge=_LEAST_WARMUP, le=10**7)] | None = None

    @abstractmethod
    def load(self, run: Run) -> int:
        """Import and compile what it needs, and return the library's default number of iterations of warm-up."""

    @abstractmethod
    def sample(self, run: Run, start: Array, warmup: int) -> Trace:
        """Warm up, and then spend the rest of the budget."""

    def run(self, run: Run) -> Outcome:
        if not self.warmup and run.remaining < _LEAST_WARMUP * _USUAL_COST:
            raise OverBudget(f"the budget cannot pay for a warm-up of {self.name}. Use a larger budget.")
        with run.compiling():
            usual = self.load(run)
        warmup = self.warmup or max(min(usual, run.warmup_length(usual, _USUAL_COST)), _LEAST_WARMUP)
        trace = self.sample(run, run.initial_point(), warmup)
        # A warm-up that the user asked for is dropped whole, whatever it cost.
        dropped = self.warmup or 0
        if len(trace.points) <= dropped:
            raise OverBudget(f"the budget ended during the warm-up of {self.name}. Use a larger budget.")
        outcome = run.outcome_from(
            trace.points[dropped:],
            costs=trace.costs[dropped:],
            statistics={name: numbers[dropped:] for name, numbers in trace.statistics.items()},
            warmup=warmup - dropped,
        )
        burn_in = dropped + (outcome.burn_in_steps or 0)
        return replace(outcome, step=trace.step, steps=len(trace.points), burn_in_steps=burn_in)
