"""An exact chain that starts from an exact draw stays in the law, however slowly it mixes.

So hard targets can be tried, where a fault that a smooth posterior hides does its harm.
"""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np

from langbench.chains.chain import Chain
from langbench.conformance.testbed import Testbed
from langbench.conformance.verdict import SIGMAS, Claim, Fault, Skip
from langbench.errors import NoChain
from langbench.harness.run import Run
from langbench.parts.base import Array, nested
from langbench.parts.density import Density
from langbench.parts.method import Method
from langbench.parts.scheme import Scheme
from langbench.parts.transition import Transition
from langbench.target.posterior import Posterior

_GRADIENTS_A_START = 600
"""Enough for a fault to move the law, and to make Python's work at each start small beside the kernel's."""
_INTERPRETED_SHARE = 0.01
_WARM_UP = 1e4
_PILOT_STARTS = 50
_FEATURES = ("the first coordinate", "the last coordinate", "the potential", "x · gradient")


class _HardTarget(Density):
    starts: ClassVar[int] = 2000

    def dimension(self, data: Any) -> int:
        return 3


class _Funnel(_HardTarget):
    """Neal's: v is N(0, 3²), and each other coordinate is N(0, exp v)."""

    name = "a funnel"
    starts: ClassVar[int] = 16_000

    @staticmethod
    def potential_and_gradient(x: Array, prepared: Any, out: Array) -> float:
        precision = np.exp(-x[0])  # math.exp would raise on an overflow, where the kernel is interpreted.
        half_squares = precision * (x[1] ** 2 + x[2] ** 2) / 2
        out[0], out[1], out[2] = x[0] / 9 + 1 - half_squares, precision * x[1], precision * x[2]
        return x[0] ** 2 / 18 + x[0] + half_squares

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        v = 3 * rng.standard_normal((count, 1))
        return np.hstack([v, np.exp(v / 2) * rng.standard_normal((count, 2))])


class _HeavyTails(_HardTarget):
    """The multivariate t with three degrees of freedom."""

    name = "heavy tails"

    @staticmethod
    def potential_and_gradient(x: Array, prepared: Any, out: Array) -> float:
        spread = 3 + x[0] ** 2 + x[1] ** 2 + x[2] ** 2
        for j in range(3):
            out[j] = 6 * x[j] / spread
        return 3 * math.log(spread)

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        return rng.standard_normal((count, 3)) * np.sqrt(3 / rng.chisquare(3, (count, 1)))


class _Wall(_HardTarget):
    """The half of a standard normal on which the first coordinate is above 0."""

    name = "a wall"

    @staticmethod
    def potential_and_gradient(x: Array, prepared: Any, out: Array) -> float:
        for j in range(3):
            out[j] = x[j]
        return (x[0] ** 2 + x[1] ** 2 + x[2] ** 2) / 2 if x[0] > 0 else math.inf

    def guess(self, data: Any) -> Array:
        return np.ones(3)

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        points = rng.standard_normal((count, 3))
        points[:, 0] = np.abs(points[:, 0])
        return points


def hard_targets_claim(testbed: Testbed, method: Method) -> Claim:
    return Claim("invariant on hard targets", partial(_invariant, testbed, method))


def _invariant(testbed: Testbed, method: Method) -> str:
    share = 1.0 if all(getattr(part, "compiled", True) for part in nested(method)) else _INTERPRETED_SHARE
    try:
        tuned = testbed.run(testbed.skewed).chain(method, budget=_WARM_UP)
    except NoChain:
        raise Skip("it is not one chain") from None
    if not tuned.exact:
        raise Skip("it declares a bias")
    # The step that suits a posterior of unit scale is too long for a funnel's neck, which is where faults show. A
    # warm-up on the funnel itself often ends with one so short that nothing does.
    if isinstance(method, Scheme | Transition):
        method = method.model_copy(update={"step": tuned.step})
    if isinstance(method, Transition):
        method = method.model_copy(update={"warmup": 0})
    targets = (_Funnel(), _HeavyTails(), _Wall())
    worst = max(_largest_shift(testbed, method, target, share) for target in targets)
    return f"on a funnel, heavy tails and a wall, exact draws keep their law (to {worst:.1f} standard errors)"


def _largest_shift(testbed: Testbed, method: Method, target: Any, share: float) -> float:
    posterior = Posterior(target)
    run = testbed.run(posterior, stream=2)
    chain = run.chain(method, budget=_WARM_UP)
    steps = _steps_a_start(run, chain, target.draw(run.rng, _PILOT_STARTS, None))
    starts, others = np.split(target.draw(run.rng, 2 * math.ceil(share * target.starts), None), 2)
    ends = np.empty_like(starts)
    for k, start in enumerate(starts):
        chain.move_to(start)
        ends[k] = chain.advance(steps)[-1]
    declared = "it leaves any posterior invariant"
    where = f"on {target.name}, {steps} steps from each of {len(starts):,} exact draws"
    if outside := (~np.isfinite(posterior.potentials(ends))).sum():
        cause = "it accepts a proposal whose potential is infinite or NaN"
        raise Fault(declared, f"{where} led to {outside:,} points of no density", cause)
    changes = _scores(posterior, ends, others) - _scores(posterior, starts, others)
    # Each change has mean zero. Scaled by its own squares, their sum has light tails even if few of the chains moved.
    shifts = np.abs(changes.sum(axis=0)) / np.sqrt((changes**2).sum(axis=0) + 1e-300)
    if shifts.max() > SIGMAS:
        feature = _FEATURES[shifts.argmax() % len(_FEATURES)]
        raise Fault(
            declared,
            f"{where} shifted the law of {feature} by {shifts.max():.1f} standard errors",
            "a choice that depends on the state, as of a step size or a length, is not the same on the way back; "
            "or it keeps something from step to step that is wrong once the chain is moved to another point",
        )
    return float(shifts.max())


def _steps_a_start(run: Run, chain: Chain, starts: Array) -> int:
    """Fix the number of steps beforehand: to stop at a number of gradients would favour the costly places."""
    before = run.spent
    for start in starts:
        chain.move_to(start)
        if (block := chain.mover.next_block(4)) and not block.even:
            raise Skip("its steps differ in time, so an exact draw is not where one would begin")
    return math.ceil(_GRADIENTS_A_START * 4 * len(starts) / (run.spent - before))


def _scores(posterior: Posterior, points: Array, others: Array) -> Array:
    """Each feature's rank among those of other exact draws, and its square. They are bounded, whatever the tails."""

    def features(x: Array) -> list[Array]:
        return [x[:, 0], x[:, -1], posterior.potentials(x), (x * posterior.gradients(x)).sum(axis=1)]

    pairs = zip(features(others), features(points), strict=True)
    ranks = np.column_stack([np.searchsorted(np.sort(known), found) for known, found in pairs]) / len(others) - 0.5
    return np.hstack([ranks, ranks**2])
