"""A transition: its kernel, what it keeps of the chain's state, and the law that it leaves invariant."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from langbench.chains.chain import Chain
from langbench.conformance.invariance import hard_targets_claim
from langbench.conformance.methods import MethodChecks
from langbench.conformance.testbed import Testbed, interpreted, numbers
from langbench.conformance.verdict import SIGMAS, Claim, Fault, Skip, repeats
from langbench.parts.base import Array
from langbench.parts.transition import Transition

_BATCHES = 64
_UNADJUSTED_BIAS = 0.02
"""What an unadjusted transition may be off by at a quarter of its tuned step: in sd, and as a share of a variance."""


def transition_claims(testbed: Testbed, transition: Transition) -> Iterator[Claim]:
    """List the claims in an order that lets each failure point at one cause."""
    transition = transition.model_copy(update={"step": None, "warmup": None})
    advice = "draw every random number from `random`, and fill the workspace before reading it"
    # Interpreted first, so that an index out of range raises.
    yield repeats(partial(_path, testbed, interpreted(transition)), advice)
    yield Claim("compiled and interpreted agree", partial(_compiles, testbed, transition), basic=True)
    yield Claim("state", partial(_keeps_state, testbed, transition), basic=True)
    yield Claim("invariant mean and variance", partial(_invariant, testbed, transition), basic=True)
    yield hard_targets_claim(testbed, transition)
    yield Claim("tuned runs", MethodChecks(testbed, transition).accurate)


def _untuned_chain(testbed: Testbed, transition: Transition, budget: float | None = None) -> Chain:
    run = testbed.run(testbed.skewed).on(budget=budget)
    return run.chain(transition.model_copy(update={"step": 0.4, "warmup": 0}), testbed.truth.mean)


def _path(testbed: Testbed, transition: Transition) -> Array:
    return _untuned_chain(testbed, transition).advance(12)


def _compiles(testbed: Testbed, transition: Transition) -> str:
    if not transition.compiled:
        raise Skip("it declares compiled = False")
    gap = np.abs(_path(testbed, transition) - _path(testbed, interpreted(transition))).max()
    if not gap < 1e-6:
        raise Fault("the kernel means the same to numba", f"the paths differ by {gap:.2g}", "an integer overflows")
    return f"after 12 steps they differ by {gap:.1g}"


def _keeps_state(testbed: Testbed, transition: Transition) -> str:
    for budget in (7, 30, 500):
        mover: Any = _untuned_chain(testbed, transition, budget).mover
        mover.keeps_gradients = True
        while block := mover.next_block(budget):
            potentials, gradients = testbed.skewed.potentials(block.points), testbed.skewed.gradients(block.points)
            if not (np.allclose(potentials, block.moves[0]) and np.allclose(gradients, block.gradients)):
                raise Fault(
                    "state.g and state.potential are those of state.x",
                    "after a step they are those of another point",
                    "the kernel moves x without them, or overwrites them at a proposal that it rejects",
                )
            if not (np.isfinite(block.times) & (block.times > 0)).all():
                raise Fault("each step takes some time", f"a time of {block.times.min():g}", "a wrong `Move.time`")
    return "the gradient and the potential follow the position, and no step passes `state.most`"


def _invariant(testbed: Testbed, transition: Transition) -> str:
    """An adjusted transition has no bias at any step. A wrong weight shows most where the energy's error is large."""
    length = _BATCHES * (3e4 if transition.compiled else 400)
    tuned, worst = testbed.run(testbed.skewed).chain(transition, budget=length / 4).step, 0.0
    for factor, allowed in ((0.7, 0.0), (1.3, 0.0)) if transition.adjusted else ((0.25, _UNADJUSTED_BIAS),):
        run = testbed.judged_run(length, stream=1, batches=_BATCHES)
        outcome = run.call(transition.model_copy(update={"step": factor * tuned}))
        bias, error = outcome.mean, np.asarray(outcome.error)
        if not (np.abs(bias) <= np.minimum(allowed + 1.1 * SIGMAS * error, 0.5)).all():
            raise Fault(
                "it leaves the posterior invariant" if transition.adjusted else "it is right as its step shrinks",
                f"at {factor:g} times its tuned step, the means are off by {numbers(bias[:2], 2)} sd and the "
                f"variances are {numbers(1 + bias[2:4])} times the posterior's (± {error.max():.1g})",
                "a wrong acceptance ratio or wrong weights of the points, or a proposal that cannot be reversed",
            )
        worst = max(worst, error.max())
    return f"its moments are the posterior's, with a standard error of {worst:.1g}"
