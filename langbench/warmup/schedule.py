"""How long a warm-up and each of its windows last, and how fast its step is tuned. Kernels call these rules too."""

from __future__ import annotations

import math
from typing import NamedTuple

from langbench.errors import OverBudget

MOST_SHARE, _LEAST_SHARE = 0.25, 0.02
"""Of the budget. A short run must keep most of its gradients, and a long one can afford to be tuned better."""
_USUAL_DRAWS = 600
_DEFAULT_BUDGET = 2e5
"""A run with no budget warms up as one with this budget does."""
METRIC_SHARE = 0.85
"""The share of the warm-up after which only the step is tuned."""
_WINDOW_GROWTH = 1 / 3
"""Each window is this share of all the steps before it."""
LEAST_WINDOW = 3
"""The fewest steps from which a spread can be told."""
_LEAST_RESTART = 0.3
"""After a large change of metric the step is not cut below this share of the first: too short is the costlier fault."""


class Schedule(NamedTuple):
    """How long a warm-up lasts: `most` gradients, or less once it has both `steps` steps and `least` gradients."""

    most: float
    least: float = math.inf
    steps: float = math.inf

    @classmethod
    def within(cls, budget: float, warmup: float | None = None) -> Schedule:
        """The warm-up that the user asked for, or else the one that suits a run of this budget."""
        if warmup is None:
            budget = budget if budget < math.inf else _DEFAULT_BUDGET
            return cls(MOST_SHARE * budget, _LEAST_SHARE * budget, _USUAL_DRAWS)
        if warmup >= budget:
            raise OverBudget(f"a warm-up of {warmup:g} gradients leaves nothing of the budget. Lower `warmup`.")
        return cls(warmup)

    def scaled(self, share: float) -> Schedule:
        return Schedule(share * self.most, share * self.least, share * self.steps)


def progress(schedule: Schedule, gradients: float, steps: float) -> float:
    return max(gradients / schedule.most, min(gradients / schedule.least, steps / schedule.steps))


def window_length(steps: float, paced_steps: float, done: float, stop: float) -> int:
    """The steps of the next window. Past halfway it ends at the share `stop`, if the pace stays as it has been."""
    count = max(LEAST_WINDOW, math.ceil(_WINDOW_GROWTH * steps))
    return min(count, max(1, math.ceil(paced_steps * (stop / done - 1)))) if done > 0.5 else count


def step_gain(age: float) -> float:
    """Robbins and Monro's gain after so many steps. A power between 1/2 and 1 converges, and a low one tracks best."""
    return 2 / (1 + age / 4) ** 0.6


def restarted_step(step: float, first_step: float, old_variance: float, new_variance: float) -> float:
    """The step after a large change of metric, judged by the total variance of the gradient under each metric.

    Tuning soon makes up for a factor of two, so such a change is left to it.
    """
    ratio = math.sqrt(old_variance / new_variance) if new_variance > 0 else 1.0
    if not 0 < ratio < math.inf or 0.5 < ratio < 2:
        return step
    return max(min(step, _LEAST_RESTART * first_step), step * ratio)
