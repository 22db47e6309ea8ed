"""A transition: its kernel, what it keeps of the chain's state, and the law that it leaves invariant."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from langbench.chains.transitions import TransitionChain
from langbench.conformance.methods import MethodChecks
from langbench.conformance.testbed import Testbed, interpreted, mean_and_error, numbers
from langbench.conformance.verdict import SIGMAS, Claim, Fault, Skip
from langbench.parts.base import Array
from langbench.parts.transition import Transition
from langbench.warmup.adaptation import Schedule, adapt

_BATCHES = 64
_UNADJUSTED_BIAS = 0.02
"""What an unadjusted transition may be off by at a quarter of its tuned step: in sd, and as a share of a variance."""


def transition_claims(testbed: Testbed, transition: Transition) -> Iterator[Claim]:
    """List the claims in an order that lets each failure point at one cause."""
    transition = transition.model_copy(update={"step": None, "warmup": None})
    yield Claim("no hidden randomness", partial(_repeatable, testbed, transition), basic=True)
    yield Claim("compiled and interpreted agree", partial(_compiles, testbed, transition), basic=True)
    yield Claim("state", partial(_keeps_state, testbed, transition), basic=True)
    yield Claim("invariant mean and variance", partial(_invariant, testbed, transition), basic=True)
    yield Claim("tuned runs", MethodChecks(testbed, transition).accurate)


def _chain(testbed: Testbed, transition: Transition, budget: float = 1e12, stream: int = 0) -> TransitionChain:
    chain = TransitionChain(testbed.skewed.metered(budget), transition, testbed.truth.mean, testbed.rng(stream))
    chain.step = 0.4
    return chain


def _path(testbed: Testbed, transition: Transition) -> Array:
    return np.vstack([taken.positions.copy() for taken in _chain(testbed, transition).advance(np.inf, 12)])


def _repeatable(testbed: Testbed, transition: Transition) -> str:
    """Run the kernel interpreted, so that an index out of range raises."""
    if not np.array_equal(_path(testbed, interpreted(transition)), _path(testbed, interpreted(transition))):
        raise Fault(
            "a chain follows from its seed",
            "two chains from one seed took different paths",
            "hidden randomness: draw every random number from `random`, and fill the workspace before reading it",
        )
    return "the same seed gives the same path"


def _compiles(testbed: Testbed, transition: Transition) -> str:
    if not transition.compiled:
        raise Skip("it declares compiled = False")
    gap = np.abs(_path(testbed, transition) - _path(testbed, interpreted(transition))).max()
    if not gap < 1e-6:
        raise Fault("the kernel means the same to numba", f"the paths differ by {gap:.2g}", "an integer overflows")
    return f"after 12 steps they differ by {gap:.1g}"


def _keeps_state(testbed: Testbed, transition: Transition) -> str:
    for budget in (7, 30, 500):
        chain = _chain(testbed, transition, budget)
        for taken in chain.advance(np.inf):
            points = taken.positions[:-1]
            potentials, gradients = testbed.skewed.potentials(points), testbed.skewed.gradients(points)
            if not (np.allclose(potentials, taken.potentials) and np.allclose(gradients, taken.gradients)):
                raise Fault(
                    "state.g and state.potential are those of state.x",
                    "after a step they are those of another point",
                    "the kernel moves x without them, or overwrites them at a proposal that it rejects",
                )
            if not (np.isfinite(taken.times) & (taken.times > 0)).all():
                raise Fault("each step takes some time", f"a time of {taken.times.min():g}", "a wrong `Move.time`")
    return "the gradient and the potential follow the position, and no step passes `state.most`"


def _invariant(testbed: Testbed, transition: Transition) -> str:
    """An adjusted transition has no bias at any step. A wrong weight shows most where the energy's error is large."""
    chain, truth = _chain(testbed, transition, stream=1), testbed.truth
    length = 3e4 if transition.compiled else 400
    adapt(chain, Schedule(4 * length, 1, 1000), "diagonal")
    tuned, worst = chain.step, 0.0
    for factor, allowed in ((0.7, 0.0), (1.3, 0.0)) if transition.adjusted else ((0.25, _UNADJUSTED_BIAS),):
        chain.step, sums = factor * tuned, np.zeros((_BATCHES, 6))
        for block in chain.blocks(int(_BATCHES * length), _BATCHES):
            z = (block.positions[:-1] - truth.mean) / truth.sd
            terms = np.column_stack([z, z**2 - 1, z[:, 0] * z[:, 1] - truth.correlation, np.ones(len(z))])
            sums[block.cuts[0][0]] += block.times @ terms
        bias = sums[:, :5].sum(axis=0) / sums[:, 5].sum()
        error = mean_and_error((sums[:, :5] - bias * sums[:, 5:]) / sums[:, 5].mean())[1]
        if not (np.abs(bias) <= np.minimum(allowed + 1.1 * SIGMAS * error, 0.5)).all():
            raise Fault(
                "it leaves the posterior invariant" if transition.adjusted else "it is right as its step shrinks",
                f"at {factor:g} times its tuned step, the means are off by {numbers(bias[:2], 2)} sd and the "
                f"variances are {numbers(1 + bias[2:4])} times the posterior's (± {error.max():.1g})",
                "a wrong acceptance ratio or wrong weights of the points, or a proposal that cannot be reversed",
            )
        worst = max(worst, error.max())
    return f"its moments are the posterior's, with a standard error of {worst:.1g}"
