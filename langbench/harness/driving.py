"""How a run spends its budget on a scheme or a transition, or hands its chain to a method."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from langbench.chains.chain import Chain
from langbench.chains.folding import average
from langbench.chains.thinning import Thinned
from langbench.errors import Unfit
from langbench.harness.calling import misfit
from langbench.harness.outcomes import with_draws
from langbench.kernels import clock
from langbench.parts.base import Array
from langbench.parts.handles import Run
from langbench.parts.method import Ladder, Method, Outcome
from langbench.parts.scheme import Scheme
from langbench.parts.transition import Transition
from langbench.warmup.step import best_step, check_stability, integrators, relaxations

_MOST_BURN_IN = 0.5
"""The largest share of the budget that a chain's burn-in may take."""


def first_position(run: Run, scheme: Scheme, step: float, start: Array | None) -> Array:
    """End the warm-up of an integrator, and give its start in the coordinates that it moves in."""
    if not isinstance(scheme, Scheme):
        raise Unfit(f"run.chains couples the chains of an integrator, which {scheme} is not. Use run.chain for it.")
    point = run.to_chain(run.start if start is None else start)
    with clock.Paused():
        check_stability(run.setup, scheme, step)
    if run.tally.warmup_gradients is None:
        run.tally.end_warm_up()
    return point


def start_chain(run: Run, method: Method, start: Array | None) -> Chain:
    if isinstance(method, Transition):
        mover = run.setup.transition_chain(method, start)[1]
        mover.end_warm_up(run.tally)
        return Chain(mover, method.adjusted)
    if not isinstance(method, Scheme):
        return method.start_chain(run, start)
    if reason := misfit(method, None, run.posterior.model, run.posterior.prior):
        raise Unfit(reason)
    run.setup.warm_up(start)
    scheme, start = method.tuned(run), run.start if start is None else start
    step, forgetting = best_step(run, scheme, (1.0,), start), relaxations(run.setup, start)
    chain = integrators(run, scheme, step, 1, first_position(run, scheme, step, start))
    most = _MOST_BURN_IN * run.remaining / chain.cost if run.remaining < math.inf else run.setup.horizon
    chain.skip(min(math.ceil(scheme.relaxation_steps(run, step, forgetting)), int(most)))
    run.tally.end_warm_up()
    return Chain(chain, not scheme.orders)


def extrapolate(run: Run, scheme: Scheme, weights: Sequence[float]) -> Outcome:
    scheme = scheme.tuned(run)
    step = run.best_step(scheme, weights)
    # What the burn-in and the estimator need is paid for before the steps are counted out.
    run.burn_in_steps(scheme, step, 1)
    run.estimator.begin(run)
    run.tally.warmup_gradients = None
    chains = integrators(run, scheme, step, len(weights), first_position(run, scheme, step, None))
    run.posterior.meter.require(chains.cost * run.batches)
    steps = chains.affordable(run.remaining)
    burn_in = min(run.burn_in_steps(scheme, step, steps), steps - run.batches)
    chains.skip(burn_in)
    draws = _kept_draws(run) if len(weights) == 1 else None
    batches = average(run, chains, steps - burn_in, run.batches, draws).transpose(0, 2, 3, 1) @ np.array(weights)
    outcome = run.outcome([batches], Ladder(run, scheme, step, tuple(weights)), steps, burn_in)
    return with_draws(run, outcome, draws) if len(weights) == 1 else outcome


def sample(run: Run, transition: Transition) -> Outcome:
    setup, chain = run.setup.transition_chain(transition)
    run, chain.keeps_gradients, draws = run.derived(setup), run.estimator.needs_gradients, _kept_draws(run)
    run.estimator.begin(run)
    chain.end_warm_up(run.tally)
    if fraction := getattr(run.estimator, "burn_in", None):
        chain.skip(int(fraction * run.remaining))
    burn_in = chain.steps
    batches = average(run, chain, int(run.remaining), run.batches, draws)[:, 0]
    return with_draws(run, replace(run.outcome([batches], None, chain.steps, burn_in), step=chain.step), draws)


def _kept_draws(run: Run) -> Thinned | None:
    return Thinned(run.tally.most_draws) if run.tally.most_draws else None
