"""Unbiased multilevel averages: UBUBU (Chada, Leimkuhler, Paulin and Whalley), for any scheme that can be coupled."""

import math
from dataclasses import replace

import numpy as np

from langbench.plugin import Array, Level, Outcome, Run, Scheme
from langbench_standard.schemes.coupled import Coupled
from langbench_standard.schemes.unbiased.allocation import Allocation, allocate
from langbench_standard.schemes.unbiased.pilot import run_pilot


class Unbiased(Coupled):
    """A multilevel sum over all levels, the fine ones taken at random, with no bias from the step or the start.

    Each level has half the step of the last and a longer burn-in. A pilot, paid from the budget, sets the burn-ins and
    the number of pairs at each level, or declines. The budget is the expected cost, since a cap would bias the sum.
    """

    name = "unbiased"
    expected_budget = True
    bias_free = True

    def run(self, run: Run) -> Outcome:
        scheme = self.single().tuned(run)
        step = scheme.step or scheme.natural_step(run)
        pilot = run_pilot(run, scheme, step)
        # The square of a mean has no unbiased estimate but the product of two independent ones.
        copies = max(run.batches, 2 if run.target == "variance" else 1)
        allocation = allocate(pilot, scheme.order(), run.remaining / copies / scheme.cost(run.n))
        with run.uncapped():
            return randomised_sum(run, scheme, step, pilot.state, allocation, copies)


def randomised_sum(run: Run, scheme: Scheme, step: float, start: Array, plan: Allocation, copies: int) -> Outcome:
    """The mean of independent copies of the sum.

    A level's average has one law, whether it is the finer or the coarser of a pair. So the expectations telescope to
    that of a chain with no step and an endless burn-in.

    Parameters
    ----------
    run : Run
    scheme : Scheme
        Tuned.
    step : float
        Of level 0.
    start : array
        The state in which every chain begins.
    plan : Allocation
    copies : int

    Returns
    -------
    Outcome
    """
    whole = np.floor(plan.counts)
    counts = (whole + (run.rng.random((copies, whole.size)) < plan.counts - whole)).astype(int)
    sums, levels = np.zeros((copies, 4, run.centre.size)), []
    for level in map(int, np.flatnonzero(counts.any(axis=0))):
        term = _Term(run, scheme, step, level, start, plan)
        chance = min(float(plan.counts[level]), 1.0)
        for total, count in zip(sums, counts[:, level], strict=True):
            for _ in range(count):
                total += term.draw() / (count * chance)
        levels.append(term.summary(1 / chance))
    outcome = run.outcome([sums], None, int(counts[:, 0].sum()) * (plan.burn_in + plan.window), plan.burn_in)
    variance = outcome.variance + sums[:, 0].var(axis=0, ddof=1) / copies if copies > 1 else outcome.variance
    return replace(outcome, variance=variance, step=step, levels=tuple(levels))


class _Term:
    """Independent draws of one term: the average at level 0, or a level's average less that of the level before."""

    def __init__(self, run: Run, scheme: Scheme, step: float, level: int, start: Array, plan: Allocation) -> None:
        self._run, self._level, self._start, self._plan = run, level, start, plan
        self._coarser = max(level - 1, 0)
        self._chains = run.chains(scheme, step / 2**self._coarser, 2 if level else 1)
        self._count, self._sum, self._squares = 0, np.zeros(run.centre.size), 0.0

    def draw(self) -> Array:
        """Run the chains afresh, and return the term's moments."""
        chains, plan, scale = self._chains, self._plan, 2**self._coarser
        if self._level:
            chains.restore(self._start, 1)
            chains.restore(self._start, 0)
            chains.skip(plan.head_start * scale)
        chains.restore(self._start, 0)
        chains.skip((plan.burn_in + self._coarser * plan.head_start) * scale)
        averages = chains.average(plan.window * scale)[0]
        moments = averages[1] - averages[0] if self._level else averages[0]
        statistic = self._run.aim(moments)
        self._count += 1
        self._sum += statistic
        self._squares += float(statistic @ statistic)
        return moments

    def summary(self, weight: float) -> Level:
        """Summarise the draws so far. With a single one the variance is NaN."""
        chains, count, fine = self._chains, self._count, 2 if self._level else 1
        mean = float(np.linalg.norm(self._sum)) / count
        variance = max(self._squares - count * mean**2, 0.0) / (count - 1) if count > 1 else math.nan
        time = self._plan.window * 2**self._coarser * chains.step
        cost, gradients = chains.cost / chains.step, chains.cost * chains.steps
        return Level(
            self._level, chains.step / fine, chains.steps * fine, weight, mean, variance * time, cost, gradients
        )
