"""From a posterior to its mean, by the route that what is known of it allows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from langbench.answers.estimate.budget import Budget, OutOfTime
from langbench.answers.estimate.choice import general_recipe, rescaled, unbiased_recipe
from langbench.answers.estimate.copies import CopyToleranceLoop, is_bias_free
from langbench.answers.estimate.ensemble import SURVEY_ERROR, ChainEnsemble, as_round, disagreement
from langbench.answers.estimate.rounds import BATCHES, Recipe, Round, Rounds
from langbench.answers.estimate.survey import survey
from langbench.answers.estimate.tolerance import ToleranceLoop, at_step
from langbench.cluster.copies import Copies
from langbench.ensemble.diagnostics import too_divergent
from langbench.errors import InputError, NoReference
from langbench.harness.calling import misfit, unobservable
from langbench.harness.run import Run
from langbench.parts.base import Array
from langbench.parts.estimator import PlainAverage
from langbench.parts.transition import Transition
from langbench.registry import Registry
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.warmup.convexity import is_convex
from langbench.wording import shorten


@dataclass(frozen=True)
class Solution:
    best: Round | None
    sd: Array
    method: str
    shortfall: str | None
    """Why the tolerance was not reached, or the budget not spent."""
    covariance: Array | None = None
    """The covariance of Laplace's approximation, where that was used, as a matrix or its diagonal."""
    chosen: Array | None = None
    """The places of the user's values, where the solution has others too."""


@dataclass(frozen=True)
class Solver:
    """`named` holds the fields of a Recipe that the user has settled. A finite budget replaces the tolerance."""

    registry: Registry
    posterior: Posterior
    names: Sequence[str]
    named: Mapping[str, Any]
    rng: np.random.Generator
    limits: Budget
    tolerance: float
    budget: float
    copies: Copies
    """Where a method with no bias is run."""

    def solve(self) -> Solution:
        """Raises NoReference where chains fail their tests, and OutOfTime before there is any answer."""
        whole, chosen = self.posterior.with_values(None), self.posterior.chosen
        if whole.has_values or not is_convex(whole):
            return replace(self, posterior=self.posterior.standardized())._from_many_chains()
        # The control variate works on all the coordinates, so a choice among them only relaxes the tolerance.
        run = Run(whole, self.rng, PlainAverage(), batches=BATCHES)
        rounds = survey(run, self.limits, partial(unbiased_recipe, self.registry), self.budget / 8)
        solver, rounds = replace(self, posterior=whole), replace(rounds, judged=chosen)
        found = solver._run_rounds(rounds, solver._recipe(rounds.unbiased))
        return replace(found, covariance=rounds.run.geometry.covariance, chosen=chosen)

    def _recipe(self, default: Recipe) -> Recipe:
        recipe, posterior = replace(default, **self.named), self.posterior
        reason = misfit(recipe.method, recipe.estimator, posterior.model, posterior.prior)
        if reason := reason or unobservable(recipe.estimator, Observed(posterior)):
            raise InputError(reason)
        return recipe

    def _run_rounds(self, rounds: Rounds, recipe: Recipe) -> Solution:
        chosen = rescaled(self.registry, recipe, rounds.run.geometry)
        loop = (
            CopyToleranceLoop(self.copies, chosen, self.limits, rounds.units, self.rng, self.posterior.chosen)
            if is_bias_free(chosen.method)
            else ToleranceLoop(rounds, chosen)
        )
        because = ", since the posterior's scales differ" * (loop.recipe != recipe)
        self.limits.progress(f"method: {loop.recipe}{because}")
        shortfall = loop.reach(self.tolerance) if self.budget == math.inf else loop.spend(self.budget)
        return Solution(loop.best, rounds.sd, str(loop.recipe), shortfall)

    def _from_many_chains(self) -> Solution:
        default = general_recipe(self.registry)
        recipe = self._recipe(default)
        if isinstance(recipe.method, Transition) and recipe.unbiased and str(recipe) == str(recipe.method):
            return self._from_the_tested_chains(recipe.method)
        assert isinstance(default.method, Transition)
        chains = ChainEnsemble(self.posterior, default.method, self.rng, self.limits)
        with self.limits.meter.allowing(self.budget / 2):
            truth = chains.run(SURVEY_ERROR)
        rounds = chains.rounds(truth, default)
        found = self._run_without_divergences(rounds, recipe)
        if found.best and (value := disagreement(found.best, truth)) is not None:
            raise NoReference(
                f"{found.method} and the tested chains of {default} disagree about {shorten(self.names[value])}: "
                f"{found.best.mean[value]:.4g} against {truth.mean[value]:.4g}"
            )
        return found

    def _run_without_divergences(self, rounds: Rounds, recipe: Recipe) -> Solution:
        """A tuned step is halved, a few times at most, until the steps no longer diverge."""
        halvings = 4 if recipe.scheme and recipe.scheme.step is None and self.budget == math.inf else 0
        while True:
            found, tally = self._run_rounds(rounds, recipe), rounds.run.tally
            if not (cause := too_divergent(tally.divergences or 0, tally.steps)):
                return found
            if not (halvings and found.best and found.best.step):
                raise NoReference(cause)
            recipe, halvings = replace(recipe, method=at_step(recipe.method, found.best.step / 2)), halvings - 1
            tally.forget_steps()

    def _from_the_tested_chains(self, transition: Transition) -> Solution:
        chains, shortfall = ChainEnsemble(self.posterior, transition, self.rng, self.limits), None
        self.limits.progress(f"method: {transition}, in many chains, since the posterior is not known to be convex")
        try:
            truth = chains.run(self.tolerance if self.budget == math.inf else 0.0)
        except OutOfTime:
            if chains.chains and chains.chains.objection:
                raise NoReference(f"after {self.limits.max_seconds:g} s {chains.chains.objection}") from None
            if not (chains.chains and chains.chains.best):
                raise
            truth, shortfall = chains.chains.best, f"the answer was not finished in {self.limits.max_seconds:g} s"
        return Solution(as_round(truth), np.sqrt(truth.variance), truth.method, shortfall)
