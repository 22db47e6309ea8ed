"""What the rivals share: the message for a missing library, and lengths that follow the budget."""

import importlib.util
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

from pydantic import Field

from langbench.plugin import Array, Estimator, Outcome, OverBudget, Potential, Prior, Run, Sampler

MOST_NUMBERS = 2**27
"""The libraries keep every draw in memory, so a run ends early once its draws fill a gigabyte."""
_PILOT_SHARE, _PILOT_ITERATIONS = 0.08, 20
"""Enough to tell the cost of an iteration within a small factor. The pilot serves as burn-in too."""
_LEAST_WARMUP = 10
"""Fewer iterations tune nothing, and the libraries divide by the lengths of their windows."""
_USUAL_COST = 8
"""The gradients in an iteration on an easy posterior. A pilot that takes fewer may only be stuck."""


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

    A short pilot measures that cost, unless `warmup` gives the number of iterations.
    """

    warmup: Annotated[int, Field(ge=_LEAST_WARMUP, le=10**7)] | None = None

    @abstractmethod
    def load(self, run: Run) -> int:
        """Import and compile what it needs, and return the library's default number of iterations of warm-up."""

    @abstractmethod
    def sample(self, run: Run, start: Array, warmup: int, cost: float | None) -> Trace:
        """Warm up, and then spend the rest of the budget at about `cost` gradients a draw; for None, take one draw."""

    def run(self, run: Run) -> Outcome:
        with run.compiling():
            usual = self.load(run)
        start, cost = run.initial_point(), float(_USUAL_COST)
        if self.warmup is None:
            start, cost = self._pilot(run, start)
        warmup = self.warmup or max(run.warmup_length(usual, cost), _LEAST_WARMUP)
        trace = self.sample(run, start, warmup, cost)
        if len(trace.points) <= warmup:
            raise OverBudget(f"the budget ended during the warm-up of {self.name}. Use a larger budget.")
        outcome = run.outcome_from(
            trace.points[warmup:],
            costs=trace.costs[warmup:],
            statistics={name: numbers[warmup:] for name, numbers in trace.statistics.items()},
        )
        burn_in = warmup + (outcome.burn_in_steps or 0)
        return replace(outcome, step=trace.step, steps=len(trace.points), burn_in_steps=burn_in)

    def _pilot(self, run: Run, start: Array) -> tuple[Array, float]:
        """Where a short warm-up ends, and the gradients in each of its later iterations."""
        budget = _PILOT_SHARE * run.remaining
        if budget < _USUAL_COST * _LEAST_WARMUP:
            return start, _USUAL_COST
        trace = self.sample(run.on(budget=budget), start, _PILOT_ITERATIONS, None)
        if len(trace.costs) < 2:
            return start, 2 * budget / _PILOT_ITERATIONS  # All that is known is that it could not finish.
        later = trace.costs[(len(trace.costs) - 1) // 2 :]
        return trace.points[-1].copy(), max(float(later[-1] - later[0]) / (len(later) - 1), _USUAL_COST)
