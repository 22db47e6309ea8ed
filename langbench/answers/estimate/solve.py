"""From a posterior to its mean, by the route that what is known of it allows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from langbench.answers.estimate.budget import Budget, OutOfTime
from langbench.answers.estimate.choice import general_recipe, rescaled, unbiased_recipe
from langbench.answers.estimate.copies import CopyToleranceLoop, is_bias_free
from langbench.answers.estimate.ensemble import SURVEY_ERROR, ChainEnsemble, disagreement
from langbench.answers.estimate.rounds import BATCHES, Recipe, Round, Rounds
from langbench.answers.estimate.survey import survey
from langbench.answers.estimate.tolerance import ToleranceLoop, at_step
from langbench.answers.influence import prior_warning
from langbench.cluster.copies import Copies
from langbench.ensemble.diagnostics import too_divergent
from langbench.ensemble.long_chains import HALVINGS
from langbench.ensemble.search import SeparateModes
from langbench.ensemble.values import require_a_value
from langbench.errors import InputError, NoReference
from langbench.harness.calling import misfit, unobservable
from langbench.harness.run import Run
from langbench.parts.base import Array
from langbench.parts.estimator import PlainAverage
from langbench.parts.transition import Transition
from langbench.parts.truth import Truth, narrowed
from langbench.registry import Registry
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.warmup.consistency import gradient_fault
from langbench.warmup.convexity import is_convex
from langbench.wording import shorten


class Means(NamedTuple):
    """Each array has an entry for each value."""

    mean: Array
    low: Array
    high: Array
    sd: Array
    rmse: Array

    @classmethod
    def of_round(cls, found: Round, sd: Array) -> "Means":
        return cls(found.mean, *found.interval(), sd, found.rmse())

    @classmethod
    def of_truth(cls, truth: Truth) -> "Means":
        return cls.of_round(Round(truth.mean, truth.error, math.inf, None), np.sqrt(truth.variance))


@dataclass(frozen=True)
class Solution:
    best: Means | None
    method: str
    shortfall: str | None
    """Why the tolerance was not reached, or the budget not spent."""
    doubts: Sequence[str] = ()


@dataclass(frozen=True)
class Solver:
    """`named` holds the fields of a Recipe that the user has settled. A finite budget replaces the tolerance."""

    registry: Registry
    posterior: Posterior
    all_names: Sequence[str]
    """The user's names for all the values, of which the posterior may report only some."""
    named: Mapping[str, Any]
    rng: np.random.Generator
    limits: Budget
    tolerance: float
    budget: float
    copies: Copies
    """Where a method with no bias is run."""
    threads: int

    def solve(self) -> Solution:
        """Raises NoReference where chains fail their tests, and OutOfTime before there is any answer."""
        whole, chosen = self.posterior.with_values(None), self.posterior.chosen
        if whole.has_values or not is_convex(whole) or gradient_fault(whole):
            return replace(self, posterior=self.posterior.standardized())._from_many_chains()
        # The control variate works on all the coordinates, so a choice among them only relaxes the tolerance.
        run = Run(whole, self.rng, PlainAverage(), batches=BATCHES)
        rounds = survey(run, self.limits, partial(unbiased_recipe, self.registry), self.budget / 8)
        solver, rounds = replace(self, posterior=whole), replace(rounds, judged=chosen)
        found = solver._run_rounds(rounds, solver._recipe(rounds.unbiased))[0]
        if not (best := found.best):
            return found
        covariance = rounds.run.geometry.covariance
        warning = prior_warning(whole.model, whole.prior, self.all_names, best.mean, best.sd, covariance)
        best = best if chosen is None else Means(*np.array(best)[:, chosen])
        return replace(found, best=best, doubts=[warning] if warning else [])

    def _recipe(self, default: Recipe) -> Recipe:
        recipe, posterior = replace(default, **self.named), self.posterior
        reason = misfit(recipe.method, recipe.estimator, posterior.model, posterior.prior)
        if reason := reason or unobservable(recipe.estimator, Observed(posterior)):
            raise InputError(reason)
        trusting = (recipe.scheme and not recipe.unbiased) or recipe.estimator.needs_gradients
        if trusting and gradient_fault(posterior):
            raise NoReference(f"the gradient is wrong, and nothing in {recipe} corrects for that")
        return recipe

    def _run_rounds(self, rounds: Rounds, recipe: Recipe) -> tuple[Solution, Round | None]:
        chosen = rescaled(self.registry, recipe, rounds.run.geometry)
        loop = (
            CopyToleranceLoop(self.copies, chosen, self.limits, rounds.units, self.rng, self.posterior.chosen)
            if is_bias_free(chosen.method)
            else ToleranceLoop(rounds, chosen)
        )
        because = ", since the posterior's scales differ" * (loop.recipe != recipe)
        self.limits.progress(f"method: {loop.recipe}{because}")
        shortfall = loop.reach(self.tolerance) if self.budget == math.inf else loop.spend(self.budget)
        means = Means.of_round(loop.best, rounds.sd) if loop.best else None
        return Solution(means, str(loop.recipe), shortfall), loop.best

    def _from_many_chains(self) -> Solution:
        default = general_recipe(self.registry)
        recipe = self._recipe(default)
        if isinstance(recipe.method, Transition) and recipe.unbiased and str(recipe) == str(recipe.method):
            return self._from_the_tested_chains(recipe.method)
        assert isinstance(default.method, Transition)
        chains, tested = self._ensemble(default.method), default
        try:
            with self.limits.meter.allowing(self.budget / 2):
                truth = chains.run(SURVEY_ERROR)
        except SeparateModes as failure:
            if not recipe.unbiased:
                raise
            truth, tested = chains.crossing(recipe.method, failure), recipe
        # Values that are constant or have no mean keep what the tested chains found.
        means, varying = np.array(Means.of_truth(require_a_value(truth))), np.flatnonzero(truth.variance > 0)
        if not varying.size:
            return Solution(Means(*means), truth.method, None, truth.doubts)
        solver, known = replace(self, posterior=self.posterior.with_values(varying)), narrowed(truth, varying)
        rounds = chains.rounds(solver.posterior, np.sqrt(known.variance), default)
        found, best = solver._run_without_divergences(rounds, recipe)
        if not best:
            return found
        if (value := disagreement(best, known)) is not None:
            name = self.all_names[value if solver.posterior.chosen is None else solver.posterior.chosen[value]]
            raise NoReference(
                f"{found.method} and the tested chains of {tested} disagree about {shorten(name)}: "
                f"{best.mean[value]:.4g} against {known.mean[value]:.4g}"
            )
        means[:, varying] = found.best
        return replace(found, best=Means(*means), doubts=truth.doubts)

    def _ensemble(self, transition: Transition) -> ChainEnsemble:
        usual = transition == self.registry.default("transition")
        halving = self.registry.default("transition with local halving").model_copy(update={"halvings": HALVINGS})
        return ChainEnsemble(
            self.posterior, transition, halving if usual else None, self.rng, self.limits, self.threads
        )

    def _run_without_divergences(self, rounds: Rounds, recipe: Recipe) -> tuple[Solution, Round | None]:
        """A tuned step is halved, a few times at most, until the steps no longer diverge."""
        halvings = 4 if recipe.scheme and recipe.scheme.step is None and self.budget == math.inf else 0
        while True:
            (found, best), tally = self._run_rounds(rounds, recipe), rounds.run.tally
            if not (cause := too_divergent(tally.divergences or 0, tally.steps)):
                return found, best
            if not (halvings and best and best.step):
                raise NoReference(cause)
            recipe, halvings = replace(recipe, method=at_step(recipe.method, best.step / 2)), halvings - 1
            tally.forget_steps()

    def _from_the_tested_chains(self, transition: Transition) -> Solution:
        chains, shortfall = self._ensemble(transition), None
        self.limits.progress(f"method: {transition}, in many chains, since the posterior is not known to be convex")
        try:
            truth = chains.run(self.tolerance if self.budget == math.inf else 0.0)
        except OutOfTime:
            if chains.chains and chains.chains.objection:
                raise NoReference(f"after {self.limits.max_seconds:g} s {chains.chains.objection}") from None
            if not (chains.chains and chains.chains.best):
                raise
            truth, shortfall = chains.chains.best, f"the answer was not finished in {self.limits.max_seconds:g} s"
        return Solution(Means.of_truth(require_a_value(truth)), truth.method, shortfall, truth.doubts)
