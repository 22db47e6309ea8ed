"""A given number of draws from any method that gives draws."""

import math
from dataclasses import dataclass, replace

import numpy as np

from langbench.chains.chain import UNIT_STEPS, Chain
from langbench.chains.tally import Tally
from langbench.chains.thinning import Thinned
from langbench.errors import NoChain, Unfit
from langbench.harness.calling import PLAIN
from langbench.harness.outcomes import on_the_way, resampled
from langbench.harness.run import Run
from langbench.parts.base import Array, nested
from langbench.parts.method import Method, Outcome
from langbench.parts.scheme import Scheme
from langbench.parts.transition import Transition
from langbench.target.posterior import Posterior

_INTEGRATOR_THINNING = 100
_LEAST_HORIZON = 10_000
"""An unadjusted step is tuned as for at least so many steps, since a step for fewer would be badly biased."""
_GRADIENTS_A_DRAW = 200
"""The default budget of a method that runs until its budget ends."""


@dataclass(frozen=True)
class ChainDraws:
    values: Array
    """The named values, one draw a row."""
    divergences: Array
    """For each draw, how many steps diverged since the one before."""
    statistics: dict[str, Array]
    distinct: int
    """How many draws the method gave. Where that is fewer than were wanted, some are repeated."""
    steps: int
    step: float | None
    gradients: float
    acceptance: float | None
    extras: dict[str, float]


def draw_chain(
    method: Method,
    posterior: Posterior,
    rng: np.random.Generator,
    count: int,
    thin: int | None = None,
    budget: float | None = None,
    start: Array | None = None,
) -> ChainDraws:
    """Run a method for `count` draws. Raises Unfit or Diverged.

    With no budget, a method that is one chain takes `thin` steps for each. Unadjusted steps are tuned for the variance,
    which a mean's best step can distort.
    """
    steps = thin or (_INTEGRATOR_THINNING if any(isinstance(part, Scheme) for part in nested(method)) else 1)
    run = Run(posterior.metered(budget or math.inf), rng, PLAIN, "mode" if start is None else start, "variance")
    # Twice as many are kept, since thinning can leave as few as half.
    tally = Tally(meter := run.posterior.meter, most_draws=2 * count)
    run = run.derived(replace(run.setup, horizon=max(steps * count, _LEAST_HORIZON)), tally=tally)
    try:
        outcome = run.call(method if budget else _Stepped(scheme=method, count=count, thin=steps))
    except NoChain:
        with meter.allowing(budget or _GRADIENTS_A_DRAW * count * (thin or 1)):
            outcome = run.call(method)
    if not (sample := outcome.draws):
        raise Unfit(f"{method} gives averages, and no draws. Name a method that has one chain or calls outcome_from.")
    kept = resampled(np.ones(len(sample.values)) if sample.weights is None else sample.weights, count)
    statistics = {name: numbers[kept] for name, numbers in sample.statistics.items()}
    return ChainDraws(
        values=sample.values[kept],
        divergences=on_the_way(sample.divergences, kept, tally.divergences or 0),
        statistics=statistics | ({"step_size": np.full(count, outcome.step)} if outcome.step else {}),
        distinct=len(sample.values),
        steps=tally.steps or outcome.steps or count,
        step=outcome.step,
        gradients=meter.spent,
        acceptance=tally.acceptance,
        extras=dict(outcome.extras),
    )


def is_adjusted(method: Method) -> bool:
    """Whether every scheme in the method leaves the posterior invariant, whatever its step."""
    inner = (part for part in nested(method) if isinstance(part, Scheme | Transition))
    return all(part.adjusted if isinstance(part, Transition) else not part.orders for part in inner)


class _Stepped(Method):
    """A method's one chain, for as long as its draws take."""

    scheme: Method
    count: int
    thin: int

    def __str__(self) -> str:
        return str(self.scheme)

    def run(self, run: Run) -> Outcome:
        chain = run.chain(self.scheme)
        unit = _mean_time(chain)
        run.tally.forget_steps()
        draws = Thinned(spacing=self.thin * unit)
        while draws.count < self.count and (block := chain.mover.next_block(self.thin * (self.count - draws.count))):
            draws.add(block)
        points, divergences, statistics = draws.draws(self.count)
        outcome = run.outcome_from(points)
        assert outcome.draws
        sample = replace(outcome.draws, divergences=divergences, statistics=statistics)
        return replace(outcome, step=chain.step, draws=sample)


def _mean_time(chain: Chain) -> float:
    block = chain.mover.next_block(UNIT_STEPS)
    assert block, "there is no budget to end"
    return float(block.times.mean())
