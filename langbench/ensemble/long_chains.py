"""Moments from long chains in each mode, which are given only if the chains pass their tests."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from langbench.chains.core_hmc import CoreHmc, HalvingHmc
from langbench.ensemble.diagnostics import diagnose, too_divergent
from langbench.ensemble.mode_chains import BATCHES, BRIDGE_SHARE, TESTED_DRAWS, ModeChains, common_draws
from langbench.ensemble.partition import sharers
from langbench.ensemble.search import SeparateModes, by_mode, find_modes
from langbench.ensemble.starts import Start, fitted_law
from langbench.ensemble.stopping import APART_R_HAT, LONG_STEPS, Standing
from langbench.ensemble.threads import Threads
from langbench.ensemble.tuning import CHAINS, Ensemble, pooled, tune_ensemble
from langbench.ensemble.values import no_mean, require_a_value, unsettled, with_doubts, with_exact_constants
from langbench.ensemble.weighing import Weighed
from langbench.errors import NoReference, OverBudget
from langbench.parts.base import Array
from langbench.parts.transition import Transition
from langbench.parts.truth import Quantiles, Truth
from langbench.target.metric import Metric
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.wording import counted

MOST_VALUES = 20_000
"""The draws that the chains of one mode keep of so many values take a gigabyte."""
_MOST_TESTED = 100
"""R-hat takes 10 ms a value. It is found for so many with the largest errors of the mean, and of the variance."""
_REFERENCE_AIM = 2e-3
_RETRY_FACTOR = 5
"""Chains that fail their tests get this many times the usual work."""
_TUNING_SHARE, _PILOT_SHARE = 0.4, 0.02
"""Of the warm-up or of the budget that is left."""
_STEPS = 150
HALVINGS = 16
"""Of a step, locally. With the usual ten, a step in 10,000 still diverges on the centred eight schools."""
_CORE_NAMES: dict[type, str] = {CoreHmc: "HMC chains", HalvingHmc: "HMC chains with local halving"}


def usual_gradients(posterior: Posterior) -> float:
    """About six seconds' worth. It follows from the problem's size, so that every machine gives the same reference."""
    if not posterior.program.compiled:
        return 1.5e5
    return max(2e5, 6e9 / (1.5 * posterior.terms + 12 * posterior.p + 80))


def long_chains(
    posterior: Posterior,
    observed: Observed,
    metric: Metric | None = None,
    quantiles: bool = False,
    tolerance: float = 0.0,
    threads: int = 1,
) -> Truth:
    """A reference from the core's own sampler. With Laplace's metric, of a convex posterior, that is MALA.

    Raises NoReference if the chains fail their tests.
    """
    usual = usual_gradients(posterior)
    sampler, halving = (CoreHmc(leapfrogs=1), None) if metric else (CoreHmc(), HalvingHmc(halvings=HALVINGS))
    # MALA mixes more slowly, so it gets more work from the start. If it fails, the Hamiltonian chains are tried next.
    enough, most = (3 * usual, 3 * usual) if metric else (usual, _RETRY_FACTOR * usual)
    rng = np.random.default_rng(2)
    chains = LongChains(Threads(posterior, min(threads, CHAINS)), sampler, halving, observed, rng, usual, metric)
    truth = chains.run(max(_REFERENCE_AIM, tolerance), enough, most)
    return replace(truth, quantiles=chains.quantiles()) if quantiles else require_a_value(truth)


class LongChains:
    """Independent chains in every mode that starts far apart lead to. `warmup` is the scale of their set-up's work.

    `halving` takes over in a funnel, or if steps diverge. It halves steps locally, and has the same workspace.
    """

    def __init__(
        self,
        threads: Threads,
        transition: Transition,
        halving: Transition | None,
        observed: Observed,
        rng: np.random.Generator,
        warmup: float,
        metric: Metric | None = None,
    ) -> None:
        posterior = self._posterior = threads.posterior
        if len(posterior.names) > MOST_VALUES:
            raise NoReference(f"chains can follow {MOST_VALUES:,} named values, and there are {len(posterior.names):,}")
        self._threads, self._observed, self._rng = threads, observed, rng
        self._names = observed.observable.names(posterior.names)
        self._transition, self._halving, self._convex = transition, halving, metric is not None
        self.search = find_modes(threads, transition, rng, warmup, metric)
        ensembles = self._tuned(self.search.modes, warmup)
        # Starts that lingered far down a funnel's neck look like a mode of their own, until their chains have run on.
        if len(joined := by_mode(posterior, ensembles)) < len(ensembles):
            ensembles = self._tuned([[start for each in mode for start in each.starts] for mode in joined], warmup)
        self._several = len(ensembles) > 1
        self.modes = [ModeChains(ensemble, observed, rng, self._several) for ensemble in ensembles]
        self.best: Truth | None = None
        """The latest moments that passed the tests."""
        self.objection: str | None = None
        """Why the latest test failed, or None if it passed."""

    def run(self, aim: float, enough: float, most: float, say: Callable[[str], None] = lambda _: None) -> Truth:
        """Double the chains until they pass, with an error of `aim` sds or after `enough` gradients.

        Raises NoReference if they still fail after `most` gradients, or when the meter's budget is spent.
        """
        meter, compiled = self._posterior.meter, self._posterior.program.compiled
        began, halvings, earlier = meter.spent, 0, (unknown := np.full(len(self._names), math.inf))
        if self._halving and any(mode.ensemble.has_many_scales() for mode in self.modes):
            self._shorten_steps(self.modes[0])
        self._begin()
        while True:
            self.modes = list(compress(self.modes, ~self._weighed().negligible()))
            found, heavy = self._moments()
            truth, errors = self._with_doubts(found, heavy), found.error / np.sqrt(found.variance)
            error, before = (np.max(each, where=truth.variance > 0, initial=0) for each in (errors, earlier))
            spent, cost = meter.spent - began, self._work_factor() * self.modes[0].cost
            worst = max(self.modes, key=lambda mode: mode.divergences / mode.steps)
            steps, divergences = worst.steps, worst.divergences
            now = Standing(aim, enough, most, spent, cost, meter.remaining, steps, divergences, error, before)
            cause, shown = too_divergent(divergences, steps), np.fmax.reduce(errors, initial=0)
            say(f"{divergences:,} of {steps:,} steps diverged" if cause else f"the error is {shown:.2g} sd")
            if self._transition.step is None and now.needs_shorter_steps(halvings):
                self.best, self.objection = None, cause
                halvings, earlier = halvings + 1, unknown
                self._shorten_steps(worst)
                self._begin()
                continue
            if cause:
                self.best, self.objection = None, cause
                if now.gives_up_on_divergences():
                    raise NoReference(cause)
            elif now.worth_testing:
                self.objection, r_hat = self._test()
                self.best = None if self.objection else truth
                if self.best and now.done and (now.waited or not heavy.any()):
                    return truth
                if self.objection and now.gives_up_on_tests(r_hat, compiled):
                    cause = ". Also, ".join([self.objection, *no_mean(self._names, heavy)])
                    apart = r_hat > APART_R_HAT or len(self.modes) > 1
                    raise SeparateModes(cause, self.search.modes) if apart else NoReference(cause)
            earlier = np.nan_to_num(errors, nan=math.inf)
            for mode in self.modes:
                mode.double()

    def quantiles(self) -> Quantiles:
        """Those of the named values, once the chains have run."""
        return self._weighed().quantiles(common_draws(self.modes))

    def _tuned(self, found: list[list[Start]], warmup: float) -> list[Ensemble]:
        """An ensemble on each mode's share of the posterior."""
        posterior, steps = self._posterior, _STEPS
        shares: list[Callable[[Posterior], Posterior]] = [lambda whole: whole]
        if len(found) > 1:
            laws = [fitted_law(draws.points, draws.gradients) for draws in map(pooled, found)]
            shares = sharers(laws, [max(start.least_mass for start in starts) for starts in found])
            steps = max(steps, posterior.p)  # A bridge needs correlations, which take some draws for each coordinate.
        most = _TUNING_SHARE * min(warmup, posterior.meter.remaining / len(shares))
        try:
            return [
                tune_ensemble(self._threads, share, self._transition, self._rng, starts, most, steps, self._convex)
                for share, starts in zip(shares, found, strict=True)
            ]
        except OverBudget:
            if len(self.search.modes) == 1:
                raise
            raise NoReference("the budget cannot pay for chains in the separate modes that starts led to") from None

    def _shorten_steps(self, worst: ModeChains) -> None:
        """First shorten them only where they fail, if the transition has a form that does; and then everywhere."""
        if self._halving and self._transition is not self._halving:
            self._transition = self._halving
            for mode in self.modes:
                for chain in mode.ensemble.chains:
                    chain.change(self._halving, chain.metric)
                    chain.step = mode.ensemble.bold_step
        else:
            for chain in worst.ensemble.chains:
                chain.step /= 2

    def _work_factor(self) -> float:
        """The work of a round, over that of one mode's chains."""
        return len(self.modes) * (1 + BRIDGE_SHARE * self._several)

    def _begin(self) -> None:
        """Start batches of about twenty steps, or of the nearest length whose doubling ends on the budget."""
        meter = self._posterior.meter
        length = max(mode.pilot(_PILOT_SHARE * meter.remaining / len(self.modes)) for mode in self.modes)
        whole = 0.999 * meter.remaining / (CHAINS * BATCHES * self._work_factor())
        if whole < length / 2:
            raise OverBudget("the budget leaves too little for the chains to be tested")
        if whole < math.inf:
            length = whole / 2 ** max(0, round(math.log2(whole / length)))
        for mode in self.modes:
            mode.begin(length)

    def _weighed(self) -> Weighed:
        masses = np.array([(mode.log_mass, mode.mass_error, mode.most_mass) for mode in self.modes]).T
        return Weighed([mode.truth for mode in self.modes], *masses)

    def _moments(self) -> tuple[Truth, Array]:
        """Those of the modes together, and which of them have not settled."""
        truth, draws = with_exact_constants(self._weighed().truth()), None
        if self._observed.observable.evaluate is None:
            draws = common_draws(self.modes).reshape(len(self.modes), -1, len(self._names))
        return truth, unsettled(truth, draws, long=min(mode.steps for mode in self.modes) > LONG_STEPS)

    def _with_doubts(self, truth: Truth, heavy: Array) -> Truth:
        overflows, steps = np.any([mode.overflows for mode in self.modes], axis=0), sum(m.steps for m in self.modes)
        return with_doubts(replace(truth, method=self._description()), self._names, heavy, overflows, steps)

    def _test(self) -> tuple[str | None, float]:
        """The first objection to the chains, if there is one, and their largest R-hat."""
        names, tests = self._posterior.names, []
        for mode in self.modes:
            self._posterior.meter.require(0)
            places = least_precise(mode.truth) if len(self._names) == len(names) else np.arange(len(names))
            tests.append(diagnose(common_draws([mode], TESTED_DRAWS, places)[0], [names[place] for place in places]))
        objections = [*(test.objection() for test in tests), self._weighed().objection()]
        return next(filter(None, objections), None), max(np.nan_to_num(test.r_hat).max() for test in tests)

    def _description(self) -> str:
        search = self.search
        name = _CORE_NAMES.get(type(self._transition), str(self._transition))
        if self._convex:
            return "MALA chains"
        agreed = sum(len(mode.ensemble.starts) for mode in self.modes)
        text = f"{name}, from {counted(agreed, 'independent start')} that agreed on {counted(len(self.modes), 'mode')}"
        if self._posterior.start_is_given:
            text = f"{name}, from the given start; no other mode was sought"
        if len(self.modes) > 1:
            weights = ", ".join(f"{weight:.3g}" for weight in sorted(self._weighed().weights, reverse=True))
            text += f", weighed by bridge sampling as {weights}"
        if set_aside := search.set_aside + sum(map(len, search.modes)) - agreed:
            text += f"; {set_aside} more settled where the measured mass is negligible"
        return text + f"; {search.lost} more never settled" * bool(search.lost)


def least_precise(truth: Truth) -> Array:
    """The places of the values to test. Chains that mix slowly or disagree about a value give it a large error."""
    errors = np.nan_to_num([truth.error**2 / truth.variance, truth.variance_error / truth.variance], posinf=0.0)
    return np.unique(np.argsort(errors, axis=1)[:, -_MOST_TESTED:])
