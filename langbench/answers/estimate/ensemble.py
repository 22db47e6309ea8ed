"""An estimate where convexity is not known. It comes from many chains, which must pass a reference's tests."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np

from langbench.answers.estimate.budget import Budget
from langbench.answers.estimate.rounds import BATCHES, Recipe, Round, Rounds
from langbench.chains.batch_means import standard_error
from langbench.ensemble.diagnostics import diagnose
from langbench.ensemble.long_chains import LongChains, usual_gradients
from langbench.ensemble.search import SeparateModes
from langbench.ensemble.threads import Threads
from langbench.ensemble.tuning import CHAINS, far_apart
from langbench.errors import NoReference, OverBudget
from langbench.harness.draws import draw_chain
from langbench.harness.run import Run
from langbench.parts.base import Array
from langbench.parts.estimator import PlainAverage
from langbench.parts.method import Method
from langbench.parts.transition import Transition
from langbench.parts.truth import Truth
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.warmup.warm_up import adaptation

SURVEY_ERROR = 0.025
"""The accuracy, in sd, of chains that serve only to cross-check another method."""
_MOST_DISAGREEMENT = 5.0
"""The largest gap allowed between two answers, in combined standard errors."""
_FIRST_BUDGET, _DRAWS = 2e4, 1000


@dataclass
class ChainEnsemble:
    """The chains of one adjusted transition, under an estimate's limits."""

    posterior: Posterior
    transition: Transition
    halving: Transition | None
    rng: np.random.Generator
    limits: Budget
    threads: int
    chains: LongChains | None = None

    def run(self, aim: float) -> Truth:
        """Run to an error of `aim` sds, or until the budget is spent. Raises NoReference if the tests fail."""
        usual, left = usual_gradients(self.posterior), self.limits.meter.remaining
        warmup = min(0.4 * left, usual)
        threads = self._threads(self.transition)
        self.chains = LongChains(threads, self.transition, self.halving, Observed(self.posterior), self.rng, warmup)
        most = 5 * usual if left == math.inf else math.inf
        try:
            return self.chains.run(aim, math.inf, most, self.limits.say)
        except OverBudget:
            if len(self.chains.search.modes) == 1:
                raise
            if self.chains.best:
                return self.chains.best
            raise NoReference("the budget ended before the separate modes that chains found were weighed") from None

    def _threads(self, method: Method) -> Threads:
        return Threads(self.posterior, min(self.threads, CHAINS), filter(None, [method, self.halving]))

    def crossing(self, method: Method, failure: SeparateModes) -> Truth:
        """Where these chains could not cross between modes, test the method's own, from different modes."""
        starts, meter = [start.points[-1] for start in far_apart(failure.starts)], self.limits.meter
        most = min(5 * usual_gradients(self.posterior), meter.remaining / 2)
        budget, objection, threads = _FIRST_BUDGET, None, self._threads(method)
        while CHAINS * budget <= most:
            with suppress(OverBudget):
                posteriors = threads.posteriors(CHAINS)
                each = zip(posteriors, self.rng.spawn(CHAINS), cycle(starts), strict=False)
                tasks = [partial(draw_chain, method, own, rng, _DRAWS, None, budget, start) for own, rng, start in each]
                values = np.array([chain.values for chain in threads.run(tasks, posteriors)])
                if not (objection := diagnose(values, self.posterior.names).objection()):
                    error = standard_error(values.mean(axis=1))
                    return Truth(values.mean(axis=(0, 1)), values.var(axis=(0, 1)), error, error * np.nan, "", np.nan)
                self.limits.say(f"the chains of {method} do not yet agree")
            budget *= 4
        raise NoReference(f"{failure}. With {method}, {objection}") if objection else failure

    def rounds(self, posterior: Posterior, sd: Array, unbiased: Recipe) -> Rounds:
        """Set up rounds for another method, which takes these chains' warm-up as its own if they passed.

        It starts in the lightest mode, so that a method that cannot leave a mode disagrees with them.
        """
        run = Run(posterior, self.rng, PlainAverage(), batches=BATCHES)
        if self.chains and self.chains.best:
            ensemble = min(self.chains.modes, key=lambda mode: mode.log_mass).ensemble
            run = run.after(adaptation(ensemble.chains[0], ensemble.draws))
        return Rounds(run, self.limits, unbiased, sd)


def disagreement(found: Round, truth: Truth) -> int | None:
    """A value whose interval lies far from what the tested chains gave; None if there is none."""
    low, high = found.interval()
    gaps = np.maximum(low - truth.mean, truth.mean - high) - _MOST_DISAGREEMENT * np.hypot(truth.error, found.error / 2)
    return int(gaps.argmax()) if gaps.max() > 0 else None
