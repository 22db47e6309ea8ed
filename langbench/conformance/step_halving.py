"""A scheme's long-run errors at four steps h, h / 2, h / 4 and h / 8, and what they say of h = 0."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from langbench.conformance.testbed import Testbed, mean_and_error
from langbench.harness.coupled import Chains
from langbench.parts.base import Array
from langbench.parts.scheme import Scheme

LEVELS = 4
BATCHES = 128
STEPS = {True: 2**19, False: 2**13}
"""The length of the coarsest chain, for a compiled and for an interpreted scheme."""
RICHARDSON = np.array([1.0, -6.0, 8.0]) / 3
"""These weights cancel h and h^2, so the limit does not rest on the declared order."""
INTERCEPT = np.linalg.pinv(np.vander(0.5 ** np.arange(LEVELS), 3))[-1]
"""The value at h = 0 of the least-squares parabola. On independent chains it has half the noise of Richardson's."""


class Limit(NamedTuple):
    """The errors extrapolated to h = 0."""

    value: Array
    error: Array
    """The standard error of `value`."""
    remainder: float
    """A bound on the bias that the extrapolation leaves."""
    converged: bool
    """The steps were small enough for the remainder to hide nothing."""


class Slope(NamedTuple):
    """The power of h by which the bias falls from one step to the next."""

    value: float
    error: float


@dataclass(frozen=True)
class Halving:
    step: float
    """The coarsest step size."""
    coupled: bool
    errors: Array
    """By batch and step: the errors of two means in sd, of two relative second moments, and of the correlation."""

    @cached_property
    def limit(self) -> Limit:
        if self.coupled:
            finer, coarser = RICHARDSON @ self.errors[:, 1:], RICHARDSON @ self.errors[:, :3]
            change, noise = mean_and_error(finer - coarser)
            # What is left is O(h^3): about a seventh of its change from the three coarser steps.
            remainder = float(np.abs(change).max()) / 2
            return Limit(*mean_and_error(finer), remainder, bool((np.abs(change) <= 0.02 + 3 * noise).all()))
        value, error = mean_and_error(INTERCEPT @ self.errors)
        # The cubic term is lost in the noise, so it is taken to be at most the whole bias at the coarsest step.
        bias = float(np.abs(self.errors[:, 0].mean(axis=0) - value).max())
        left = abs(float(INTERCEPT @ 0.125 ** np.arange(LEVELS)))
        return Limit(value, error, left * bias, bias <= 0.3 + 3 * float(error.max()))

    @cached_property
    def _biases(self) -> Array:
        """Differences between coupled chains fall at the same rate as the biases, and are far less noisy."""
        return -np.diff(self.errors, axis=1) if self.coupled else self.errors

    @cached_property
    def sizes(self) -> tuple[Array, Array]:
        """For each step, the norm of the bias and that of its standard error."""
        means, errors = mean_and_error(self._biases)
        return np.linalg.norm(means, axis=1), np.linalg.norm(errors, axis=1)

    @cached_property
    def slopes(self) -> list[Slope]:
        """Measure the order between successive steps, for as long as the bias is well above the noise."""
        sizes, noise = self.sizes
        clear = int(np.cumprod(sizes > 2 * noise).sum())
        biases, squares = self._biases[:, :clear], sizes[:clear] ** 2 - noise[:clear] ** 2
        # To first order, this is each batch's share of the error in the log of each norm.
        relative = (biases * biases.mean(axis=0)).sum(axis=2) / squares
        errors = mean_and_error(np.diff(relative, axis=1))[1] / math.log(2)
        return [Slope(*pair) for pair in zip((-np.diff(np.log2(squares)) / 2).tolist(), errors.tolist(), strict=True)]


def run_halving(testbed: Testbed, scheme: Scheme, step: float, stream: int) -> Halving:
    """Run a tuned scheme on the skewed posterior. Raises Diverged if a chain overflows."""
    run, coupled = testbed.judged_run(math.inf, stream), scheme.uncoupled() is None
    found = []
    for level, size in [(0, LEVELS)] if coupled else [(level, 1) for level in range(LEVELS)]:
        # Without a bias to extrapolate, large steps test more for the same work.
        steps = STEPS[scheme.compiled] << (level if scheme.orders else 1)
        chains = Chains(run, scheme, step / 2**level, size, run.mode)
        chains.skip(steps // BATCHES)
        found.append(chains.average(steps, BATCHES)[:, :, 0] + run.centre)
    return Halving(step, coupled, np.concatenate(found, axis=1))
