"""An estimate where convexity is not known. It comes from many chains, which must pass a reference's tests."""

import math
from dataclasses import dataclass

import numpy as np

from langbench.answers.estimate.budget import Budget
from langbench.answers.estimate.rounds import BATCHES, Recipe, Round, Rounds
from langbench.ensemble.long_chains import LongChains, usual_gradients
from langbench.harness.run import Run
from langbench.parts.estimator import PlainAverage
from langbench.parts.transition import Transition
from langbench.parts.truth import Truth
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.warmup.warm_up import adaptation

SURVEY_ERROR = 0.025
"""The accuracy, in sd, of chains that serve only to cross-check another method."""
_MOST_DISAGREEMENT = 5.0
"""The largest gap allowed between two answers, in combined standard errors."""


@dataclass
class ChainEnsemble:
    """The chains of one adjusted transition, under an estimate's limits."""

    posterior: Posterior
    transition: Transition
    rng: np.random.Generator
    limits: Budget
    chains: LongChains | None = None

    def run(self, aim: float) -> Truth:
        """Run to an error of `aim` sds, or until the budget is spent. Raises NoReference if the tests fail."""
        usual, left = usual_gradients(self.posterior), self.limits.meter.remaining
        warmup = min(0.4 * left, usual)
        self.chains = LongChains(self.posterior, self.transition, Observed(self.posterior), self.rng, warmup)
        most = 5 * usual if left == math.inf else math.inf
        return self.chains.run(str(self.transition), aim, math.inf, most, self.limits.say)

    def rounds(self, truth: Truth, unbiased: Recipe) -> Rounds:
        """Set up rounds for another method, which takes these chains' warm-up as its own."""
        assert self.chains is not None
        ensemble = self.chains.ensemble
        run = Run(self.posterior, self.rng, PlainAverage(), batches=BATCHES)
        run = run.after(adaptation(ensemble.chains[0], ensemble.draws))
        return Rounds(run, self.limits, unbiased, np.sqrt(truth.variance) + np.spacing(np.abs(truth.mean)))


def as_round(truth: Truth) -> Round:
    return Round(truth.mean, truth.error + np.spacing(np.abs(truth.mean)), math.inf, None)


def disagreement(found: Round, truth: Truth) -> int | None:
    """A value whose interval lies far from what the tested chains gave; None if there is none."""
    low, high = found.interval()
    gaps = np.maximum(low - truth.mean, truth.mean - high) - _MOST_DISAGREEMENT * np.hypot(truth.error, found.error / 2)
    return int(gaps.argmax()) if gaps.max() > 0 else None
