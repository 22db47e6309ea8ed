"""Rounds of growing length until a tolerance is met, or one round that spends a budget."""

from dataclasses import replace

import numpy as np

from langbench.answers.estimate.budget import OutOfTime
from langbench.answers.estimate.rounds import LEAST_SPAN, Recipe, Round, Rounds, first_round
from langbench.errors import InputError, OverBudget
from langbench.parts.base import Array
from langbench.parts.method import Method
from langbench.parts.scheme import Scheme
from langbench.parts.transition import Transition

_MOST_GROWTH = 16.0
_PLANNED_SHARE = 0.7
"""Rounds aim at this share of the tolerance. Aiming at all of it would favour rounds that understate their error."""


class ToleranceLoop:
    """Runs rounds and keeps the best answer. `reach` and `spend` return why they fell short, or None."""

    def __init__(self, rounds: Rounds, recipe: Recipe) -> None:
        self.rounds, self.recipe = rounds, recipe
        self.best: Round | None = None
        self._tuned = recipe.scheme is not None and recipe.scheme.step is None

    def spend(self, gradients: float) -> str | None:
        """Spend this many gradients, the mode search included. Raises InputError if the chains are too short."""
        limits = self.rounds.limits
        try:
            found = self.rounds.round(self.recipe, gradients - limits.spent)
        except OutOfTime:
            return f"{limits.max_seconds:g} s paid for only {limits.spent:,.0f} of {gradients:,.0f} gradients"
        if not found.span:
            return self._stuck()
        if found.span < LEAST_SPAN:
            raise InputError(
                f"a budget of {gradients:g} gradients is too small for {self.recipe} to show its own error. "
                f"Try {gradients * 1.5 * LEAST_SPAN / found.span:.1e}."
            )
        self.best = found
        return None

    def reach(self, tolerance: float) -> str | None:
        """Run until the RMSE is at most `tolerance` posterior sds in every coordinate."""
        limits = self.rounds.limits
        try:
            return self._grow(tolerance)
        except OutOfTime:
            return f"the tolerance {tolerance:g} was not reached in {limits.max_seconds:g} s"

    def worst(self, errors: Array) -> float:
        """Return the largest error over the coordinates, in posterior sds."""
        return float((errors / self.rounds.units).max())

    def _grow(self, tolerance: float) -> str | None:
        limits, gradients = self.rounds.limits, first_round(self.rounds.run)
        while True:
            began, before = limits.seconds, self.best
            found = self._attempt(gradients)
            if found and not found.span and gradients > 1e5:
                return self._stuck()
            if not found or found.span < 2 * LEAST_SPAN:
                limits.say("the chains are still too short to show their error")
                need = 3 * LEAST_SPAN / found.span if found and found.span else 8.0
            else:
                self.best, rmse = found, self.worst(found.rmse())
                limits.say(f"the error is {rmse:.2g} sd")
                # Stop only on a round whose length was fixed in advance: a chance small error would bias the interval.
                if before and rmse <= tolerance:
                    return None
                if before and (reason := self._review_step(before, found, tolerance)):
                    return reason
                need = (rmse / (_PLANNED_SHARE * tolerance)) ** 2
            took, left = limits.seconds - began, limits.max_seconds - limits.seconds
            if took > 0.5 and need * took > 5 * left:
                return (
                    f"the tolerance {tolerance:g} cannot be reached in {limits.max_seconds:g} s: "
                    f"{self.recipe} needs at least {need * took:,.0f} s"
                )
            wanted = need if self.recipe.unbiased else need**1.25
            gradients *= float(np.clip(min(wanted, 0.9 * left / took), 1.5, _MOST_GROWTH))

    def _stuck(self) -> str:
        return f"the chain of {self.recipe} hardly moved. Use a smaller step, or leave the step out"

    def _attempt(self, gradients: float) -> Round | None:
        """Run a round, or return None if the gradients are too few for the method's set-up."""
        try:
            return self.rounds.round(self.recipe, gradients)
        except OverBudget:
            if gradients > 1e12:
                raise
            return None

    def _review_step(self, before: Round, found: Round, tolerance: float) -> str | None:
        """Where a longer round has left the bias as it was, shrink a tuned step; a given one is a reason to stop."""
        bias, old = self.worst(found.least_bias()), self.worst(before.least_bias())
        if not old or bias < max(0.9 * old, 3 * self.worst(found.error), _PLANNED_SHARE * tolerance):
            return None
        if self._tuned and found.step:
            self.recipe = replace(
                self.recipe, method=at_step(self.recipe.method, found.step * max(0.1, tolerance / bias / 2))
            )
        elif bias > tolerance:
            return f"the bias of {self.recipe} alone is over {bias:.2g} sd. Use a smaller step, or leave the step out"
        return None


def at_step(method: Method, step: float) -> Method:
    """The method with its discretisation held at this step."""
    if isinstance(method, Scheme | Transition):
        return method.model_copy(update={"step": float(f"{step:.2g}")})
    return method.model_copy(update={key: at_step(part, step) for key, part in method if isinstance(part, Method)})
