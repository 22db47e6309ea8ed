"""A scheme's claims about its long-run averages: their limit as the step goes to zero, and how fast they near it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from langbench.conformance.step_halving import Halving, Limit, run_halving
from langbench.conformance.testbed import Testbed, mean_and_error, numbers
from langbench.conformance.verdict import SIGMAS, Fault, Inconclusive, Skip
from langbench.errors import Diverged
from langbench.parts.base import Array
from langbench.parts.scheme import Scheme

MOST_HALVINGS = 4
"""The most sequences of halved steps to run. Each starts at a quarter of the step of the one before."""
RESOLUTION = 0.1
"""A law is called right only if an error of this share of a variance would have shown."""
PRECISE = 0.2
"""The largest standard error of a measured order that can tell whole orders apart."""
DECLARED = "the chain samples the posterior as the step goes to zero"


@dataclass
class LawChecks:
    testbed: Testbed
    scheme: Scheme
    _halvings: list[Halving] = field(default_factory=list)

    @cached_property
    def _tuned(self) -> tuple[Scheme, float]:
        run = self.testbed.run(self.testbed.skewed)
        scheme = self.scheme.tuned(run)
        return scheme, scheme.natural_step(run)

    def _refine(self) -> Halving:
        """Run the next sequence of halved steps."""
        scheme, step = self._tuned
        step /= 4 ** len(self._halvings)
        try:
            self._halvings.append(run_halving(self.testbed, scheme, step, stream=1 + len(self._halvings)))
        except Diverged:
            raise Fault(DECLARED, f"it overflowed at a step of {step:.3g} or less", self._cause(math.inf)) from None
        return self._halvings[-1]

    @cached_property
    def _halving(self) -> Halving:
        """The first sequence whose steps are small enough to extrapolate, so that bias cannot hide a wrong law."""
        while True:
            halving = self._refine()
            value, error, remainder, converged = halving.limit
            plainly_wrong = (np.abs(value) > 0.5 + SIGMAS * error + 4 * remainder).any()
            if converged or plainly_wrong or not self.scheme.orders or len(self._halvings) == MOST_HALVINGS:
                return halving

    def invariant(self) -> str:
        halving, unbiased = self._halving, not self.scheme.orders
        if unbiased:
            means, sds = mean_and_error(halving.errors)
            worst = (np.abs(means) / (sds + 1e-12)).max(axis=1).argmax()
            found, where = Limit(means[worst], sds[worst], 0.0, True), f"at step {halving.step / 2**worst:.2g}"
            resolution = SIGMAS * sds[:, 2:4].max(axis=1).min()
        else:
            found, where = halving.limit, "in the limit"
            resolution = SIGMAS * found.error[2:4].max() + found.remainder
        limit = found.value
        ratios = 1 + limit[2:4] - limit[:2] ** 2
        measured = (
            f"{where} the means are off by {numbers(limit[:2], 2)} sd and the variances are {numbers(ratios)} times "
            f"the posterior's (standard error {found.error.max():.1g})"
        )
        # The cap is for a chain that wanders off, whose standard error is as large as its error.
        allowed = np.minimum(SIGMAS * found.error + found.remainder, 0.5 if self.scheme.compiled else 3.0)
        if (np.abs(limit) <= allowed).all():
            if resolution > RESOLUTION:
                raise Inconclusive(f"{measured}, but an error of {resolution:.0%} in a variance could pass unseen")
            return measured
        if np.abs(limit[4]) > np.abs(limit[:4]).max():
            measured += f"; the correlation is off by {limit[4]:.2g}"
        declared = "no bias at any step (orders is empty)" if unbiased else DECLARED
        raise Fault(declared, measured, self._cause(float(ratios.mean()), limit))

    def _cause(self, ratio: float, limit: Array | None = None) -> str:
        if not self.scheme.orders:
            return "the acceptance ratio is reversed or lacks a term; if there is no accept step, declare `orders`"
        if limit is None:
            return "the scheme is unstable on a posterior that is not Gaussian, at half its stability limit"
        if abs(ratio) < 0.02:
            return "there is no noise: add sqrt(2 h) * noise, or the chain only finds the mode"
        if np.abs(limit[4]) > np.abs(limit[:4]).max() or abs(limit[2] - limit[3]) > 0.3 * max(ratio, 1):
            return "the coordinates are mixed up: each needs its own noise and its own entry of the gradient"
        if 0.4 < ratio < 0.6:
            return "the noise has half the variance that it should: sqrt(h) for sqrt(2 h), or a drift of twice the size"
        return f"the noise and the drift are out of balance: the noise has about {ratio:.2g} times the right variance"

    def order(self) -> str:
        """Test the leading order from both sides, going on to smaller steps while the measured one is still moving."""
        if not self.scheme.orders:
            raise Skip("it declares no bias")
        halving, order = self._halving, self.scheme.orders[0]
        while (side := _compare_order(halving, order)) is None:
            sizes, noise = halving.sizes
            if len(self._halvings) == MOST_HALVINGS or sizes[-1] < 10 * noise[-1]:
                raise Inconclusive(f"{_describe_order(halving)}, which neither confirms nor rules out order {order}")
            halving = self._refine()
        if not side:
            return _describe_order(halving)
        advice = ", or the term of the formula that should raise the order" if side < 0 else ""
        raise Fault(
            f"a bias of order {order} (orders = {self.scheme.orders})",
            _describe_order(halving),
            f"the declared order is too {'high' if side < 0 else 'low'}, so Romberg would cancel the wrong term. "
            f"Correct `orders`{advice}",
        )

    def coupling(self) -> str:
        if reason := self._tuned[0].uncoupled():
            raise Skip(f"it {reason}")
        errors = self._halving.errors
        shares = np.diff(errors, axis=1).var(axis=0).sum(axis=1) / errors[:, -1].var(axis=0).sum()
        measured = f"as h halves, a coupled difference has {numbers(shares, 2)} times one chain's variance"
        if shares[-1] > max(shares[0] / 2, 1e-20):
            raise Fault(
                "chains at h and h / 2 draw together as h shrinks",
                measured,
                "`merge` does not follow the fine steps' Brownian path. If the scheme cannot be coupled, set "
                "merges = False on its noise",
            )
        return measured


def _compare_order(halving: Halving, order: int) -> int | None:
    """-1, 0 or 1 as the measured order is below, at or above the declared one; None if these steps cannot tell."""
    precise = [slope for slope in halving.slopes if slope.error < PRECISE]
    if precise:
        gap, error = precise[-1].value - order, precise[-1].error
        if abs(gap) < 0.35 and abs(gap) + 3 * error < 1:
            return 0
        side = 1 if gap > 0 else -1
        # The next term shifts a slope in proportion to h, so twice the last minus the one before predicts the limit.
        trend = [2 * precise[-1].value - precise[-2].value] if len(precise) > 1 else []
        later = [slope.value for slope in halving.slopes[max(0, halving.slopes.index(precise[-1]) - 1) :]]
        if abs(gap) - 3 * error > 0.5 and len(later) > 1 and all(side * (s - order) > 0.5 for s in later + trend):
            return side
    # Whatever the slopes, the bias at a small step cannot be far above what every larger step predicts.
    sizes, noise = halving.sizes
    for level in range(2, len(sizes)):
        allowed = (sizes + 2 * noise)[:level] * 2.0 ** ((order - 0.5) * (np.arange(level) - level))
        if sizes[level] - 3 * noise[level] > allowed.max():
            return -1
    return None


def _describe_order(halving: Halving) -> str:
    (sizes, noise), slopes = halving.sizes, halving.slopes
    if not slopes:
        level = int(sizes[0] > 2 * noise[0])
        return f"the bias is within noise ({2 * noise[level]:.1g}) at step {halving.step / 2**level:.2g}"
    slope = ([slope for slope in slopes if slope.error < PRECISE] or slopes[:1])[-1]
    what = "the change in the moments" if halving.coupled else "the bias"
    return (
        f"as h halves from {halving.step:.2g}, {what} goes {numbers(sizes[: len(slopes) + 1], 2)}: "
        f"order {slope.value:.1f} ± {slope.error:.1g}"
    )
