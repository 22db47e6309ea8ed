"""Moments from long chains, which are given only if the chains pass their tests."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from langbench.chains.core_hmc import CoreHmc
from langbench.chains.transitions import TransitionChain
from langbench.ensemble.diagnostics import diagnose, too_divergent
from langbench.ensemble.starts import CHAINS, warm_ensemble
from langbench.ensemble.stopping import Standing
from langbench.errors import Diverged, NoReference, OverBudget
from langbench.parts.base import Array
from langbench.parts.transition import Transition
from langbench.parts.truth import Quantiles, Truth
from langbench.target.metric import Metric
from langbench.target.observed import Observed, evaluate
from langbench.target.posterior import Posterior

_BATCHES = 8
"""The number of batches in each chain."""
_TESTED_DRAWS = 800
"""The most draws of each chain that the tests read."""
_MOST_DRAWS, _MOST_NUMBERS = 4000, 10**6
"""Each chain keeps more for its quantiles, if memory allows. Their error then adds about 1e-4 to a law's b²."""
_MOST_VARIANCE_ERROR = 0.4
_REFERENCE_AIM = 2e-3
_RETRY_FACTOR = 5
"""Chains that fail their tests get this many times the usual work."""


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
) -> Truth:
    """A reference from the core's own sampler. With Laplace's metric, of a convex posterior, that is MALA.

    Raises NoReference if the chains fail their tests.
    """
    usual, sampler = usual_gradients(posterior), CoreHmc(leapfrogs=1) if metric else CoreHmc()
    # MALA mixes more slowly, so it gets more work from the start. If it fails, the Hamiltonian chains are tried next.
    enough, most = (3 * usual, 3 * usual) if metric else (usual, _RETRY_FACTOR * usual)
    chains = LongChains(posterior, sampler, observed, np.random.default_rng(2), usual, metric)
    truth = chains.run(f"{'MALA' if metric else 'HMC'} chains", max(_REFERENCE_AIM, tolerance), enough, most)
    return replace(truth, quantiles=chains.quantiles()) if quantiles else truth


class LongChains:
    """Independent chains of one transition, from starts far apart. Making it spends up to `warmup` gradients."""

    def __init__(
        self,
        posterior: Posterior,
        transition: Transition,
        observed: Observed,
        rng: np.random.Generator,
        warmup: float,
        metric: Metric | None = None,
    ) -> None:
        self._posterior, self._observed, self._tuned = posterior, observed, transition.step is None
        self.ensemble = warm_ensemble(posterior, transition, rng, warmup, metric)
        self._centre = observed(self.ensemble.draws.points).mean(axis=0)
        self.best: Truth | None = None
        """The latest moments that passed the tests."""
        self.objection: str | None = None
        """Why the latest test failed, or None if it passed."""

    def run(
        self, method: str, aim: float, enough: float, most: float, say: Callable[[str], None] = lambda _: None
    ) -> Truth:
        """Double the chains until they pass, with an error of `aim` sds or after `enough` gradients.

        Raises NoReference if they still fail after `most` gradients, or when the meter's budget is spent.
        """
        meter, compiled = self._posterior.meter, self._posterior.program.compiled
        began, halvings, earlier = meter.spent, 0, math.inf
        self._records = records = self._begin()
        while True:
            truth, steps, divergences = self._summary(records, method)
            error = float(np.max(truth.error / np.sqrt(truth.variance), where=truth.variance > 0, initial=0))
            spent, cost = meter.spent - began, CHAINS * _BATCHES * records[0].length
            now = Standing(aim, enough, most, spent, cost, meter.remaining, steps, divergences, error, earlier)
            cause = too_divergent(divergences, steps)
            say(f"{divergences:,} of {steps:,} steps diverged" if cause else f"the error is {error:.2g} sd")
            if self._tuned and now.needs_shorter_steps(halvings):
                for chain in self.ensemble.chains:
                    chain.step /= 2
                self.best, self.objection = None, cause
                halvings, earlier = halvings + 1, math.inf
                self._records = records = self._begin()
                continue
            if cause:
                self.best, self.objection = None, cause
                if now.gives_up_on_divergences():
                    raise NoReference(cause)
            elif now.worth_testing:
                tests = diagnose(_common_draws(records, _TESTED_DRAWS), self._posterior.names)
                self.objection = tests.objection() or heavy_tail_objection(truth)
                self.best = None if self.objection else truth
                if self.best and now.done:
                    return truth
                if self.objection and now.gives_up_on_tests(tests.r_hat.max(), compiled):
                    raise NoReference(self.objection)
            earlier = error
            for record in records:
                record.double()

    def quantiles(self) -> Quantiles:
        """Those of the named values, once the chains have run."""
        return Quantiles.from_draws(_common_draws(self._records, _MOST_DRAWS))

    def _begin(self) -> list[_Record]:
        """Start batches of about twenty steps, or of the nearest length whose doubling ends on the budget."""
        chains, meter = self.ensemble.chains, self._posterior.meter
        before = meter.spent
        for chain in chains:
            for _ in chain.advance(meter.spent + 0.02 * meter.remaining / CHAINS, 20):
                pass
        length, whole = max((meter.spent - before) / CHAINS, 1.0), 0.999 * meter.remaining / (CHAINS * _BATCHES)
        if whole < length / 2:
            raise OverBudget("the budget leaves too little for the chains to be tested")
        if whole < math.inf:
            length = whole / 2 ** max(0, round(math.log2(whole / length)))
        return [_Record(chain, self._observed, self._centre, length) for chain in chains]

    def _summary(self, records: list[_Record], method: str) -> tuple[Truth, int, int]:
        sums, times = np.array([record.sums for record in records]), np.array([record.times for record in records])
        first, second = means = sums.sum(axis=(0, 1)) / times.sum()
        deviations = (sums - times[..., None, None] * means) / times.sum()
        deviations[:, :, 1] -= 2 * first * deviations[:, :, 0]
        # Between whole chains the error is right however slowly they mix, and between batches it is less noisy.
        by_batch, by_chain = (deviations**2).sum(axis=(0, 1)), (deviations.sum(axis=1) ** 2).sum(axis=0)
        error, variance_error = np.sqrt(np.maximum(by_batch * 1.02, by_chain * CHAINS / (CHAINS - 1)))
        variance = np.maximum(second - first**2, 0.0)
        steps, divergences = (sum(getattr(record, key) for record in records) for key in ("steps", "divergences"))
        error, variance_error = widened(variance, error, variance_error, steps, divergences)
        m4 = float(sum(record.fourth for record in records) / times.sum())
        set_aside, lost = self.ensemble.set_aside, self.ensemble.lost
        note = f", with {set_aside} set aside from the far starts, where the mass is negligible" if set_aside else ""
        note += f", after {lost} left the finite numbers in the warm-up" if lost else ""
        return Truth(self._centre + first, variance, error, variance_error, method + note, m4), steps, divergences


def _common_draws(records: list[_Record], most: int) -> Array:
    count = min(most, *(len(record.draws) for record in records))
    return np.array([record.draws[np.linspace(0, len(record.draws) - 1, count).astype(int)] for record in records])


def widened(variance: Array, error: Array, variance_error: Array, steps: int, divergences: int) -> tuple[Array, Array]:
    """The errors of the mean and the variance, with allowances for what batch means cannot see."""
    scale = np.where(variance > 0, variance, np.inf)
    # Where the variance is itself uncertain, as with a long tail, the errors are mostly too small.
    inflation = 1 + 2 * (variance_error / scale).clip(0, 1)
    error, variance_error = inflation * error, inflation * variance_error
    # Each divergence may stand for an excursion that was missed, as long as the chain's memory and 3 sds out.
    memory = steps * error**2 / scale
    missed = divergences / steps * np.maximum(10, 3 * memory)
    return np.hypot(error, missed * variance**0.5), np.hypot(variance_error, 3 * missed * variance)


def heavy_tail_objection(truth: Truth) -> str | None:
    if (truth.variance_error <= _MOST_VARIANCE_ERROR * truth.variance).all():
        return None
    return "a variance did not settle: the density's tails may be too heavy for it to exist"


@dataclass
class _Record:
    """One chain's sums over equal batches of `length` gradients, and some evenly spaced draws of the named values."""

    chain: TransitionChain
    observed: Observed
    centre: Array
    length: float

    def __post_init__(self) -> None:
        self.sums, self.times = np.zeros((_BATCHES, 2, self.centre.size)), np.zeros(_BATCHES)
        self.draws, self._stride = np.empty((0, len(self.chain.posterior.names))), 1
        self.steps, self.divergences, self.fourth, self._overrun = 0, 0, 0.0, 0.0
        self._fill(0)

    def double(self) -> None:
        half = _BATCHES // 2
        for array in (self.sums, self.times):
            array[:half] = array[0::2] + array[1::2]
            array[half:] = 0
        self.length *= 2
        self._fill(half)

    def _fill(self, first: int) -> None:
        chain, posterior = self.chain, self.chain.posterior
        for batch in range(first, _BATCHES):
            until = posterior.meter.spent + self.length - self._overrun
            try:
                for taken in chain.advance(until):
                    self._add(batch, posterior.values(chain.metric.to_x(taken.positions[:-1])), taken.times)
                    self.divergences += int(taken.divergent.sum())
            except Diverged as error:
                raise NoReference(f"{error}. The density may be improper") from None
            self._overrun = posterior.meter.spent - until

    def _add(self, batch: int, values: Array, times: Array) -> None:
        outputs = evaluate(self.observed.observable, self.chain.posterior.names, values)
        if not np.isfinite(outputs).all():
            raise NoReference("a named value is not finite at a point that the chains visited")
        offsets = outputs - self.centre
        self.sums[batch] += times @ offsets, times @ offsets**2
        self.times[batch] += times.sum()
        self.fourth += times @ np.einsum("ij,ij->i", outputs, outputs) ** 2
        self.draws = np.vstack([self.draws, values[-self.steps % self._stride :: self._stride]])
        self.steps += len(values)
        while len(self.draws) > np.clip(_MOST_NUMBERS / values.shape[1], _TESTED_DRAWS, _MOST_DRAWS):
            self.draws, self._stride = self.draws[::2], 2 * self._stride
