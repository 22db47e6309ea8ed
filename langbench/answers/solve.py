"""From a posterior to its mean, by the route that what is known of it allows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from langbench.answers.allowance import Allowance, OutOfTime
from langbench.answers.choice import exact_recipe, general_recipe, rescaled
from langbench.answers.copies import CopyPursuit, is_bias_free
from langbench.answers.ensemble import SURVEY_ERROR, ChainEnsemble, as_round, disagreement
from langbench.answers.pursuit import Pursuit, at_step
from langbench.answers.rounds import BATCHES, Recipe, Round, Rounds
from langbench.answers.survey import survey
from langbench.engine.convexity import is_convex
from langbench.engine.measure import misfit, unobservable
from langbench.engine.observed import Observed
from langbench.engine.posterior import Posterior
from langbench.engine.run import Run
from langbench.errors import InputError, NoReference
from langbench.execution.copies import Copies
from langbench.parts.base import Array
from langbench.parts.estimator import PlainAverage
from langbench.parts.transition import Transition
from langbench.registry import Registry
from langbench.truth.diagnostics import too_divergent
from langbench.wording import shorten


@dataclass(frozen=True)
class Solution:
    best: Round | None
    sd: Array
    method: str
    shortfall: str | None
    """Why the tolerance was not reached, or the budget not spent."""
    covariance: Array | None = None
    """Of Laplace's approximation, where that was used: a matrix or its diagonal."""


@dataclass(frozen=True)
class Solver:
    """`named` holds the fields of a Recipe that the user has settled. A finite budget replaces the tolerance."""

    registry: Registry
    posterior: Posterior
    names: Sequence[str]
    named: Mapping[str, Any]
    rng: np.random.Generator
    allowance: Allowance
    tolerance: float
    budget: float
    copies: Copies
    """Where a method with no bias is run."""

    def solve(self) -> Solution:
        """Raises NoReference where chains fail their tests, and OutOfTime before there is any answer."""
        self.allowance.grant(self.budget)
        if self.posterior.has_values or not is_convex(self.posterior):
            return replace(self, posterior=self.posterior.standardized())._from_many_chains()
        run = Run(self.posterior, self.rng, PlainAverage(), batches=BATCHES)
        rounds = survey(run, self.allowance, partial(exact_recipe, self.registry), self.budget / 8)
        return replace(self._pursue(rounds, self._recipe(rounds.exact)), covariance=run.geometry.covariance)

    def _recipe(self, default: Recipe) -> Recipe:
        recipe, posterior = replace(default, **self.named), self.posterior
        reason = misfit(recipe.method, recipe.estimator, posterior.model, posterior.prior)
        if reason := reason or unobservable(recipe.estimator, Observed(posterior)):
            raise InputError(reason)
        return recipe

    def _pursue(self, rounds: Rounds, recipe: Recipe) -> Solution:
        chosen = rescaled(self.registry, recipe, rounds.run.geometry)
        pursuit = (
            CopyPursuit(self.copies, chosen, self.allowance, rounds.sd, self.rng)
            if is_bias_free(chosen.method)
            else Pursuit(rounds, chosen)
        )
        because = ", since the posterior's scales differ" * (pursuit.recipe != recipe)
        self.allowance.progress(f"method: {pursuit.recipe}{because}")
        shortfall = pursuit.reach(self.tolerance) if self.budget == math.inf else pursuit.spend(self.budget)
        return Solution(pursuit.best, rounds.sd, str(pursuit.recipe), shortfall)

    def _from_many_chains(self) -> Solution:
        default = general_recipe(self.registry)
        recipe = self._recipe(default)
        if isinstance(recipe.method, Transition) and recipe.exact and str(recipe) == str(recipe.method):
            return self._by_the_chains_alone(recipe.method)
        assert isinstance(default.method, Transition)
        chains = ChainEnsemble(self.posterior, default.method, self.rng, self.allowance)
        self.allowance.grant(self.budget / 2)
        truth = chains.run(SURVEY_ERROR)
        self.allowance.budget = self.budget
        rounds = chains.rounds(truth, default)
        found = self._pursue_without_divergences(rounds, recipe)
        if found.best and (value := disagreement(found.best, truth)) is not None:
            raise NoReference(
                f"{found.method} and the tested chains of {default} disagree about {shorten(self.names[value])}: "
                f"{found.best.mean[value]:.4g} against {truth.mean[value]:.4g}"
            )
        return found

    def _pursue_without_divergences(self, rounds: Rounds, recipe: Recipe) -> Solution:
        """A tuned step is halved, a few times at most, until the steps no longer diverge."""
        halvings = 4 if recipe.scheme and recipe.scheme.step is None and self.budget == math.inf else 0
        while True:
            found, tally = self._pursue(rounds, recipe), rounds.run.frame.tally
            if not (cause := too_divergent(tally.divergences or 0, tally.steps)):
                return found
            if not (halvings and found.best and found.best.step):
                raise NoReference(cause)
            recipe, halvings = replace(recipe, method=at_step(recipe.method, found.best.step / 2)), halvings - 1
            tally.steps = tally.divergences = 0

    def _by_the_chains_alone(self, transition: Transition) -> Solution:
        chains, shortfall = ChainEnsemble(self.posterior, transition, self.rng, self.allowance), None
        self.allowance.progress(f"method: {transition}, in many chains, since the posterior is not known to be convex")
        try:
            truth = chains.run(self.tolerance if self.budget == math.inf else 0.0)
        except OutOfTime:
            if chains.chains and chains.chains.objection:
                raise NoReference(f"after {self.allowance.max_seconds:g} s {chains.chains.objection}") from None
            if not (chains.chains and chains.chains.best):
                raise
            truth, shortfall = chains.chains.best, f"the answer was not finished in {self.allowance.max_seconds:g} s"
        return Solution(as_round(truth), np.sqrt(truth.variance), truth.method, shortfall)
