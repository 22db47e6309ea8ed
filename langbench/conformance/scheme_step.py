"""A scheme's claims about a single step: what it depends on, what it costs and where it is stable."""

import math

import numpy as np

from langbench.chains.blocks import Block
from langbench.chains.chain import Chain
from langbench.conformance.testbed import Testbed, interpreted, variant
from langbench.conformance.verdict import Fault, Skip
from langbench.errors import Diverged
from langbench.harness.run import Run
from langbench.kernels.program import operations_in
from langbench.parts.base import Array
from langbench.parts.estimator import PlainAverage
from langbench.parts.scheme import Scheme
from langbench.warmup.step import integrators

STEPS = 40
CURVATURES = (0.25, 30.0)


def _chain(run: Run, scheme: Scheme, step: float, start: Array) -> Chain:
    """Unlike `run.chain`, this has no burn-in, and takes a step past the stability limit."""
    return Chain(integrators(run, scheme, step, 1, start), not scheme.orders)


def _walk(testbed: Testbed, scheme: Scheme, gradients: bool = False) -> tuple[Block, float]:
    """Take a few steps from a fixed seed. Return them, and the gradients that each one spent."""
    run = testbed.run(testbed.skewed, variant(PlainAverage(), needs_gradients=gradients))
    scheme = scheme.tuned(run)
    chain = _chain(run, scheme, scheme.natural_step(run) / 64, run.mode + 0.5)
    before = run.spent
    *_, last = chain.mover.blocks(STEPS, 1)
    return last, (run.spent - before) / STEPS


def _end(testbed: Testbed, scheme: Scheme) -> Array:
    return _walk(testbed, scheme)[0].positions[-1]


def repeatable(testbed: Testbed, scheme: Scheme) -> str:
    """Run interpreted first: an index out of range then raises, where compiled code would corrupt memory."""
    if not hasattr(scheme, "update"):
        raise Fault("a subclass of Scheme", "it has no `update`", "the method is missing or misspelt")
    try:
        first, second = (_end(testbed, interpreted(scheme)) for _ in range(2))
    except Diverged:
        raise Fault(
            "a small step keeps the state finite",
            f"it was not finite within {STEPS} steps far below the stability limit",
            "`update` divides by zero or takes the root of a negative number, or `stability` is far too large",
        ) from None
    if not np.array_equal(first, second):
        raise Fault(
            "`update` is a function of the state, the noise and h",
            f"two runs of {STEPS} steps on the same noise ended {math.dist(first, second):.2g} apart",
            "hidden randomness: `update` draws random numbers, or keeps state of its own. Take them from `noise`, "
            "and declare more with `noise()`; otherwise chains cannot be coupled or repeated",
        )
    return "the same noise gives the same path"


def compiles(testbed: Testbed, scheme: Scheme) -> str:
    if not scheme.compiled:
        raise Skip("it declares compiled = False")
    gap = math.dist(_end(testbed, scheme), _end(testbed, interpreted(scheme)))
    if not gap < 1e-9:
        raise Fault(
            "the same path compiled and interpreted",
            f"they ended {gap:.2g} apart after {STEPS} steps",
            "`update` reads memory that it has not set (np.empty), or depends on a global that changes",
        )
    return f"they differ by {gap:.1g} after {STEPS} steps"


def costs(testbed: Testbed, scheme: Scheme) -> str:
    declared = scheme.tuned(testbed.run(testbed.skewed)).cost(testbed.skewed.n)
    spent = _walk(testbed, scheme)[1]
    if not math.isclose(spent, declared, rel_tol=1e-5):
        raise Fault(
            f"cost = {declared:g} gradients a step",
            f"{spent:g} a step",
            "`cost` does not count each call that `update` makes to the posterior",
        )
    return f"{declared:g} gradient{'s' * (declared != 1)} a step"


def offers_gradients(testbed: Testbed, scheme: Scheme) -> str:
    if scheme.gradient_at is None:
        raise Skip("it declares no gradient_at")
    if "minibatch" in operations_in(scheme.update):
        raise Skip("its gradients are random")
    block = _walk(testbed, scheme, gradients=True)[0]
    gap = np.abs(block.gradients - testbed.skewed.gradients(block.points)).max()
    if not gap < 1e-9:
        raise Fault(
            f'gradient_at = "{scheme.gradient_at}"',
            f"after a step, state.g is {gap:.2g} away from the gradient at that point",
            "state.g is overwritten, or belongs to another point; control variates would be wrong",
        )
    return f'state.g is the gradient at "{scheme.gradient_at}"'


def _distance_after(testbed: Testbed, scheme: Scheme, curvature: float, step: float, steps: int, start: float) -> float:
    """Run a chain on a Gaussian, and return its last distance from the centre, in sd."""
    run = testbed.run(testbed.gaussian(curvature))
    chain = _chain(run, scheme.tuned(run), step, np.array([start / math.sqrt(curvature)]))
    try:
        chain.mover.skip(steps)
    except Diverged:
        return math.inf
    return abs(chain.position.item()) * math.sqrt(curvature)


def drifts_downhill(testbed: Testbed, scheme: Scheme) -> str:
    run = testbed.run(testbed.gaussian(1.0))
    tuned = scheme.tuned(run)
    step, start = tuned.natural_step(run) / 32, 10.0
    steps = min(10**6 if scheme.compiled else 10**4, math.ceil(tuned.relaxation_steps(run, step, 50)))
    end = _distance_after(testbed, scheme, 1.0, step, steps, start)
    measured = f"from {start:g} sd out on a Gaussian, {steps:,} steps of {step:.2g} led to {end:.2g} sd"
    if end < 0.7 * start:
        return measured
    if not scheme.orders:
        cause = "the acceptance ratio is reversed or wrong; or else the proposal goes uphill"
    elif end > 100 * start:
        cause = "the drift's sign: a step must subtract the gradient of the potential"
    else:
        cause = "the step does not use the gradient, or does not write its result into state.x"
    raise Fault("the chain moves towards the mode", measured, cause)


def _share_accepted(testbed: Testbed, scheme: Scheme, curvature: float, step: float) -> float:
    """The share of steps that move a chain which starts far out on a Gaussian."""
    run = testbed.run(testbed.gaussian(curvature))
    chain = _chain(run, scheme.tuned(run), step, np.array([1e3 / math.sqrt(curvature)]))
    try:
        visited = np.append(chain.position, chain.advance(100))
    except Diverged:
        return 0.0
    return float(np.mean(np.diff(visited) != 0))


def stable(testbed: Testbed, scheme: Scheme) -> str:
    """The upper test is loose: a random scheme's paths stay bounded somewhat past its limit in mean square.

    An accept step keeps any chain bounded. There the limit is that of the proposal: past it, a chain that starts far
    out is offered only points that are farther still, and rejects them.
    """
    limits = {c: scheme.tuned(testbed.run(testbed.gaussian(c))).stability(c) for c in CURVATURES}

    def works(curvature: float, step: float) -> bool:
        if not scheme.orders and limits[curvature] < math.inf:
            return _share_accepted(testbed, scheme, curvature, step) > (0.75 if step > limits[curvature] else 0.0)
        return _distance_after(testbed, scheme, curvature, step, 3000, 1.0) < 1e9

    for curvature, limit in limits.items():
        inside = 0.97 * limit if limit < math.inf else 100 / curvature
        too_large = not works(curvature, inside)
        if too_large or (limit < math.inf and works(curvature, 1.9 * limit)):
            low, high = (inside / 1e3, inside) if too_large else (limit, 1e3 * limit)
            for _ in range(14):
                middle = math.sqrt(low * high)
                low, high = (middle, high) if works(curvature, middle) else (low, middle)
            raise Fault(
                f"stability({curvature:g}) = {limit:.4g}",
                f"on a quadratic of that curvature it is stable up to a step of about {low:.3g}",
                "`stability` is too large, so unstable runs would pass for sound ones"
                if too_large
                else "`stability` is too small, so sound runs would be reported as diverged",
            )
    return " and ".join(f"up to {limit:.3g} at curvature {curvature:g}" for curvature, limit in limits.items())
