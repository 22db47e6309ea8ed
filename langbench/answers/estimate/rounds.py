"""One run of a method, with what can be said of its error: noise by batch means, and bias by coupled levels."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from langbench.answers.estimate.budget import Budget
from langbench.chains.batch_means import standard_error
from langbench.errors import OverBudget, Uncoupled, Unfit
from langbench.harness.run import Run
from langbench.parts.base import Array, nested
from langbench.parts.estimator import Estimator
from langbench.parts.method import Ladder, Method, Outcome
from langbench.parts.scheme import Scheme
from langbench.parts.transition import Transition

BATCHES = 32
QUANTILE = 2.15
"""Student's 2.04 for BATCHES batches, and 5% more: batch means are skewed, and a small error is what ends a run."""
LEAST_SPAN = 2.0
"""The least length of a batch, in relaxation times. Shorter batches give no error that can be trusted."""
_BIAS_SHARE = 0.3


@dataclass(frozen=True)
class Recipe:
    method: Method
    estimator: Estimator

    def __str__(self) -> str:
        return f"{self.method} + {self.estimator}".removesuffix(" + cesaro")

    @property
    def scheme(self) -> Scheme | Transition | None:
        """The integrator or the transition inside the method."""
        return next((part for part in nested(self.method) if isinstance(part, Scheme | Transition)), None)

    @property
    def unbiased(self) -> bool:
        inner = self.scheme
        return inner is not None and (inner.adjusted if isinstance(inner, Transition) else not inner.orders)


@dataclass(frozen=True)
class Bias:
    """The estimate's expectation minus the posterior mean."""

    value: Array
    error: Array
    """The standard error of `value`."""
    remainder: Array
    """About how much the extrapolation that gave `value` may itself have missed."""


@dataclass(frozen=True)
class Round:
    mean: Array
    error: Array
    """The standard error of `mean`."""
    span: float
    """The length of the shortest batch, in relaxation times. It is zero if the chain hardly moved."""
    step: float | None
    bias: Bias | None = None
    paired: bool = True
    """False where `bias` is the distance from an unbiased chain, and so holds the noise of `mean` already."""

    def interval(self) -> tuple[Array, Array]:
        """Return a 95% interval around the estimate, stretched to hold the one around the estimate less its bias."""
        low, high = self.mean - QUANTILE * self.error, self.mean + QUANTILE * self.error
        if not self.bias:
            return low, high
        half = QUANTILE * np.hypot(self.error * self.paired, self.bias.error) + self.bias.remainder
        centre = self.mean - self.bias.value
        return np.minimum(low, centre - half), np.maximum(high, centre + half)

    def rmse(self) -> Array:
        if not self.bias:
            return self.error
        return np.hypot(np.hypot(self.error, self.bias.error), np.abs(self.bias.value) + self.bias.remainder)

    def least_bias(self) -> Array:
        """Return a lower bound on the size of the bias."""
        if not self.bias:
            return np.zeros_like(self.mean)
        noise = np.hypot(self.error * (not self.paired), self.bias.error)
        return np.maximum(np.abs(self.bias.value) - 3 * noise - self.bias.remainder, 0.0)


@dataclass(frozen=True)
class Rounds:
    """Rounds on one posterior, which share its mode and geometry. `unbiased` is a method with no bias."""

    run: Run
    limits: Budget
    unbiased: Recipe
    sd: Array
    judged: Array | None = None
    """The places of the values that must meet the tolerance, if not all."""

    @property
    def units(self) -> Array:
        """What errors are measured in: the sds, or infinity for a value that is not judged."""
        return self.sd if self.judged is None else np.where(np.isin(range(self.sd.size), self.judged), self.sd, np.inf)

    def round(self, recipe: Recipe, gradients: float) -> Round:
        """Run the method once, and measure its error. Raises OverBudget if so few gradients cannot pay for that."""
        with self.limits.meter.allowing(gradients):
            outcome = self._spend(recipe, gradients * (1 if recipe.unbiased else 1 - _BIAS_SHARE))
            found, ladder = self._with_error(outcome), outcome.ladder
            if recipe.unbiased:
                return found
            if ladder and not ladder.scheme.uncoupled():
                with suppress(Uncoupled):
                    bias, span = _coupled_bias(ladder)
                    return replace(found, bias=bias, span=min(found.span, span))
            other = self.round(self.unbiased, self.run.remaining)
        bias = Bias(found.mean - other.mean, other.error, np.zeros_like(self.sd))
        return replace(found, bias=bias, span=min(found.span, other.span), paired=False)

    def _spend(self, recipe: Recipe, gradients: float) -> Outcome:
        with self.limits.meter.allowing(gradients):
            outcome = self.run.derived(estimator=recipe.estimator).call(recipe.method)
        if recipe.unbiased and (outcome.error is None or outcome.steps is None):
            raise Unfit(f"{recipe} returns no `error` and `steps`, which an interval needs. Build it with run.outcome.")
        return outcome

    def _with_error(self, outcome: Outcome) -> Round:
        ladder, mean = outcome.ladder, np.asarray(outcome.mean, dtype=float)
        if outcome.error is None or outcome.steps is None:
            return Round(mean, np.zeros_like(mean), math.inf, outcome.step)
        steps = outcome.steps - (outcome.burn_in_steps or 0)
        if ladder:
            span = _span(ladder, ladder.step, steps)
        else:  # A transition declares no relaxation time, so its effective sample size stands in.
            span = min(steps / 2, float((self.sd / (outcome.error + 1e-300)).min()) ** 2) / BATCHES
        # A control variate's error can come wholly from a region that the chain has yet to visit, as beyond a kink.
        unvisited = 2 * self.sd / (span * BATCHES)
        error = np.hypot(outcome.error * _understatement(span), unvisited) + np.spacing(np.abs(mean))
        stuck = outcome.variance is not None and (outcome.variance < 0.05 * self.sd**2).any()
        return Round(mean, error, 0.0 if stuck and span >= LEAST_SPAN else span, outcome.step)


def first_round(run: Run) -> float:
    """Choose the first round's gradients. With much data each costs more, and the posterior is nearly Gaussian."""
    return 2000.0 if run.posterior.terms < 10**6 else 600.0


def _span(ladder: Ladder, step: float, steps: int) -> float:
    return steps / BATCHES / ladder.scheme.relaxation_steps(ladder.run, step)


def _understatement(span: float) -> float:
    """How many times too small batch means make the standard error of an Ornstein-Uhlenbeck average."""
    return 1 / math.sqrt(max(1 + math.expm1(-span) / span, 1e-6))


def _coupled_bias(ladder: Ladder) -> tuple[Bias, float]:
    """Fit the bias as a polynomial in the step to chains on one Brownian path, and read it at the ladder's steps."""
    run, scheme, weights = ladder.run, ladder.scheme, np.array(ladder.weights)
    unused = int(np.flatnonzero(weights)[0])
    # The fit takes two levels more than the ladder combines, and extrapolates to finer steps, which are costly to run.
    levels, top = min(len(weights) - unused + 2, 5), min(unused, 2)
    step = ladder.step / 2**top
    fitted, used = np.geomspace(1, 0.5 ** (levels - 1), levels), 0.5 ** (np.arange(len(weights)) - top)
    # A kink leaves a first-order term, whatever the scheme.
    powers = np.array([scheme.order(k) if run.smooth else k + 1 for k in range(levels - 1)])
    sizes = weights @ used[:, None] ** powers
    best = _bias_weights(fitted, powers, sizes)
    next_best = np.append(0.0, _bias_weights(fitted[1:], powers[:-1], sizes[:-1]))
    chains = run.chains(scheme, step, levels)
    steps = chains.affordable(run.remaining)
    burn_in = math.ceil(min(scheme.relaxation_steps(run, step, 3), steps / 2))
    if steps - burn_in < BATCHES:
        raise OverBudget("the budget cannot pay for measuring the bias")
    chains.skip(burn_in)
    averages = chains.average(steps - burn_in, BATCHES)[:, :, 0]
    batches, span = best @ averages, _span(ladder, step, steps - burn_in)
    error = standard_error(batches) * _understatement(span)
    return Bias(batches.mean(axis=0), error, np.abs((best - next_best) @ averages.mean(axis=0))), span


def _bias_weights(steps: Array, powers: Array, sizes: Array) -> Array:
    """Weights on averages at these steps that give the sum of each power's coefficient times its size."""
    return np.linalg.solve(steps ** np.append(0, powers)[:, None], np.append(0.0, sizes))
