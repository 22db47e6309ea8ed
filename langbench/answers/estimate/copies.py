"""An estimate from independent copies of a method that has no bias. Their spread is the whole error."""

import math

import numpy as np

from langbench.answers.estimate.budget import Budget, OutOfTime
from langbench.answers.estimate.rounds import Recipe, Round
from langbench.chains.batch_means import standard_error
from langbench.cluster.copies import Copies
from langbench.errors import Diverged, NoAnswer, OverBudget, Unfit
from langbench.parts.base import Array, nested
from langbench.parts.method import Method

_FIRST_BUDGET, _MOST_BUDGET = 2000.0, 1e10
_TRIAL_COPIES, _LEAST_COPIES, _USUAL_COPIES, _MOST_COPIES = 16, 64, 256, 20_000
_MOST_LENGTHENING = 500.0
_MOST_GROWTH = 8.0
_PLANNED_SHARE = 0.95
"""The number of copies is planned for this share of the tolerance."""
_MOST_DECLINED = 0.1
"""Among hundreds of pilots a few decline by chance. They do so before drawing an estimate, so it biases nothing."""


def is_bias_free(method: Method) -> bool:
    """Whether the method declares `bias_free`, or only preconditions one that does."""
    methods = (part for part in nested(method) if isinstance(part, Method))
    return next((part.bias_free for part in methods if part.bias_free or not part.whitens), False)


class CopyToleranceLoop:
    """Runs copies and keeps the best answer. `reach` and `spend` return why they fell short, or None.

    Copies come in waves, and a wave counts whole or not at all: the slow copies are those that reached fine levels,
    so to leave them out would bring the bias back.
    """

    def __init__(
        self,
        copies: Copies,
        recipe: Recipe,
        limits: Budget,
        sd: Array,
        rng: np.random.Generator,
        chosen: Array | None = None,
    ) -> None:
        self.recipe, self._chosen = recipe, slice(None) if chosen is None else chosen
        self.best: Round | None = None
        self._copies, self._limits, self._sd, self._rng = copies, limits, sd, rng

    def spend(self, gradients: float) -> str | None:
        """Spend this many gradients on average, the mode search included. Raises OverBudget if they are too few."""
        limits = self._limits
        left = max(gradients - limits.spent, 0.0)
        count = int(np.clip(math.sqrt(left / _FIRST_BUDGET), _LEAST_COPIES, _MOST_COPIES))
        try:
            self._update_best(self._wave(left / count, count))
        except OutOfTime:
            return f"{limits.max_seconds:g} s paid for only {limits.spent:,.0f} of {gradients:,.0f} gradients"
        return None

    def reach(self, tolerance: float) -> str | None:
        """Run until the RMSE is at most `tolerance` posterior sds in every coordinate."""
        try:
            budget, trial = self._affordable_wave(_FIRST_BUDGET, _TRIAL_COPIES)
            # The trial only sets the copies' length: long enough to repay their pilots, and leaving many of them.
            need = len(trial) * (self._worst(standard_error(trial)) / tolerance) ** 2
            budget *= max(1.0, min(need / _USUAL_COPIES, math.sqrt(need), _MOST_LENGTHENING))
            return self._grow(budget, tolerance)
        except OutOfTime:
            return f"the tolerance {tolerance:g} was not reached in {self._limits.max_seconds:g} s"

    def _grow(self, budget: float, tolerance: float) -> str | None:
        limits, began = self._limits, self._limits.seconds
        budget, estimates = self._affordable_wave(budget, _LEAST_COPIES)
        while (error := self._update_best(estimates)) > tolerance:
            more = (error / (_PLANNED_SHARE * tolerance)) ** 2 - 1
            took, left = limits.seconds - began, limits.max_seconds - limits.seconds
            if more * took > 5 * left:
                return (
                    f"the tolerance {tolerance:g} cannot be reached in {limits.max_seconds:g} s: "
                    f"{self.recipe} needs about {more * took:,.0f} s"
                )
            count = len(estimates) * min(more, _MOST_GROWTH, 0.8 * left / took)
            estimates = np.vstack([estimates, self._wave(budget, int(np.clip(count, _TRIAL_COPIES, _MOST_COPIES)))])
        return None

    def _affordable_wave(self, budget: float, count: int) -> tuple[float, Array]:
        """Run a wave at this budget for each copy, or at a larger one if their set-up needs it."""
        while True:
            try:
                return budget, self._wave(budget, count, _MOST_DECLINED)
            except OverBudget:
                if budget > _MOST_BUDGET:
                    raise
                budget *= 3

    def _wave(self, budget: float, count: int, most_short: float = 0.5) -> Array:
        """The estimates, one a row. Raises OverBudget if more than the share `most_short` lacked the budget."""
        recipe, seed = self.recipe, int(self._rng.integers(2**62))
        copies = self._copies.wave(recipe.method, recipe.estimator, budget, count, seed)
        for copy in copies:
            if copy.status == "diverged":
                raise Diverged(copy.message)
            if copy.status not in ("ok", "skipped"):
                raise NoAnswer(f"a copy of {recipe} failed: {copy.message}")
        short = [copy for copy in copies if copy.over_budget]
        declined = [copy for copy in copies if copy.status == "skipped" and not copy.over_budget]
        if len(declined) > max(_MOST_DECLINED * count, 2):
            raise Unfit(declined[0].message)
        if len(short) > most_short * count:
            raise OverBudget(short[0].message)
        return np.array([copy.estimate for copy in copies if copy.status == "ok"])[:, self._chosen]

    def _update_best(self, estimates: Array) -> float:
        """Take their mean as the answer, and return its worst error."""
        mean = estimates.mean(axis=0)
        self.best = Round(mean, standard_error(estimates) + np.spacing(np.abs(mean)), math.inf, None)
        error = self._worst(self.best.error)
        self._limits.say(f"the error of {len(estimates):,} copies is {error:.2g} sd")
        return error

    def _worst(self, errors: Array) -> float:
        return float((errors / self._sd).max())
