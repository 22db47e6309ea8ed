"""A scheme's claims about its long-run averages, measured at four steps h, h / 2, h / 4 and h / 8."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from langbench.conformance.bench import Bench, mean_and_error, numbers
from langbench.conformance.verdict import SIGMAS, Fault, Skip
from langbench.engine.chains import Chains
from langbench.errors import Diverged
from langbench.parts.base import Array
from langbench.parts.estimator import Estimator, Path
from langbench.parts.scheme import Scheme

LEVELS = 4
BATCHES = 128
STEPS = {True: 2**19, False: 2**13}
"""Of the coarsest chain, compiled and interpreted."""
RICHARDSON = np.array([1.0, -6.0, 8.0]) / 3
"""Cancels h and h^2, so the limit does not rest on the declared order."""
DECLARED = "the chain samples the posterior as the step goes to zero"


class _CrossMoment(Estimator):
    def fold(self, total: Any, path: Path) -> Any:
        product = (path.positions[:, 0] - path.centre[0]) * (path.positions[:, 1] - path.centre[1])
        return total + (product[:-1] + product[1:]) @ path.steps / 2


@dataclass
class Law:
    bench: Bench
    scheme: Scheme

    @cached_property
    def _tuned(self) -> tuple[Scheme, float]:
        run = self.bench.run(self.bench.skewed)
        scheme = self.scheme.tuned(run)
        return scheme, scheme.natural_step(run)

    @cached_property
    def _errors(self) -> Array:
        """By batch and step: the errors of two means in sd, of two relative second moments, and of the correlation."""
        (scheme, step), truth = self._tuned, self.bench.truth
        run = self.bench.run(self.bench.skewed, _CrossMoment(), stream=1)
        run.centre = truth.mean
        groups = [(0, LEVELS)] if scheme.uncoupled() is None else [(level, 1) for level in range(LEVELS)]
        found = []
        for level, size in groups:
            # Without a bias to extrapolate, large steps test more for the same work.
            steps = STEPS[scheme.compiled] << (level if scheme.orders else 1)
            chains = Chains(run, scheme, step / 2**level, size, run.mode)
            try:
                chains.skip(steps // BATCHES)
                found.append(chains.average(steps, BATCHES))
            except Diverged:
                raise Fault(DECLARED, f"it overflowed at step {chains.step:.3g}", self._cause(math.inf)) from None
        cross, _, first, second = np.moveaxis(np.concatenate(found, axis=1), 2, 0)
        correlation = cross[..., :1] / truth.sd.prod() - truth.correlation
        return np.concatenate([first / truth.sd, second / truth.sd**2 - 1, correlation], axis=-1)

    def invariant(self) -> str:
        errors, exact = self._errors, not self.scheme.orders
        if exact:
            means, sds = mean_and_error(errors)
            worst = (np.abs(means) / (sds + 1e-12)).max(axis=1).argmax()
            limit, error, remainder = means[worst], sds[worst], 0.0
            where = f"at step {self._tuned[1] / 2**worst:.2g}"
        else:
            limit, error = mean_and_error(RICHARDSON @ errors[:, 1:])
            # What is left is O(h^3): about a seventh of its change from the three coarser steps.
            remainder = float(np.abs(limit - RICHARDSON @ errors[:, :3].mean(axis=0)).max()) / 2
            where = "in the limit"
        ratios = 1 + limit[2:4] - limit[:2] ** 2
        measured = (
            f"{where} the means are off by {numbers(limit[:2], 2)} sd and the variances are {numbers(ratios)} times "
            f"the posterior's (standard error {error.max():.1g})"
        )
        # The cap is for a chain that wanders off, whose standard error is as large as its error.
        if (np.abs(limit) <= np.minimum(SIGMAS * error + remainder, 0.5 if self.scheme.compiled else 3.0)).all():
            return measured
        if np.abs(limit[4]) > np.abs(limit[:4]).max():
            measured += f"; the correlation is off by {limit[4]:.2g}"
        declared = "no bias at any step (orders is empty)" if exact else DECLARED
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
        return f"the noise and the drift are out of balance: the noise's variance is about {ratio:.2g} times too large"

    def order(self) -> str:
        """Half an order of slack leaves room for the next term, and still tells whole orders apart."""
        if not self.scheme.orders:
            raise Skip("it declares no bias")
        order, coupled = self.scheme.orders[0], self._tuned[0].uncoupled() is None
        # Differences between coupled chains are far less noisy than the biases themselves.
        means, errors = mean_and_error(-np.diff(self._errors, axis=1) if coupled else self._errors)
        sizes, noise = np.linalg.norm(means, axis=1), np.linalg.norm(errors, axis=1)
        clear = int(np.cumprod(sizes > 3 * noise).sum())
        if clear < 2:
            measured = f"the bias is within noise ({3 * noise[clear]:.1g}) at step {self._tuned[1] / 2**clear:.2g}"
        else:
            slope = math.log2(sizes[clear - 2] / sizes[clear - 1])
            what = "the change in the moments" if coupled else "the bias"
            measured = f"as h halves, {what} goes {numbers(sizes[:clear], 2)}: order {slope:.1f}"
        for level in range(2, len(sizes)):
            allowed = (sizes + 2 * noise)[:level] * 2.0 ** ((order - 0.5) * (np.arange(level) - level))
            if sizes[level] - 3 * noise[level] > allowed.max():
                raise Fault(
                    f"a bias of order {order} (orders = {self.scheme.orders})",
                    measured,
                    "the declared order is too high, so Romberg would cancel the wrong term. Correct `orders`, or "
                    "the term of the formula that should raise the order",
                )
        return measured

    def coupling(self) -> str:
        if reason := self._tuned[0].uncoupled():
            raise Skip(f"it {reason}")
        variances = np.diff(self._errors, axis=1).var(axis=0).sum(axis=1)
        shares = variances / self._errors[:, -1].var(axis=0).sum()
        measured = f"as h halves, a coupled difference has {numbers(shares, 2)} times one chain's variance"
        if shares[-1] > max(shares[0] / 2, 1e-20):
            raise Fault(
                "chains at h and h / 2 draw together as h shrinks",
                measured,
                "`merge` does not follow the fine steps' Brownian path. If the scheme cannot be coupled, set "
                "merges = False on its noise",
            )
        return measured
