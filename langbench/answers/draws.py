"""Draws from one chain of any scheme. The scheme warms up as in any run, and then its path is kept, not averaged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from langbench.chains.transitions import TransitionChain
from langbench.errors import Unfit
from langbench.harness.run import Run
from langbench.parts.base import Array, nested
from langbench.parts.estimator import PlainAverage
from langbench.parts.method import Method, Outcome
from langbench.parts.scheme import Scheme
from langbench.parts.transition import Transition
from langbench.target.posterior import Posterior

_INTEGRATOR_THINNING = 100
_PILOT_STEPS = 20


@dataclass(frozen=True)
class ChainDraws:
    values: Array
    """The named values, one draw a row."""
    divergences: Array
    """For each draw, how many steps diverged since the one before."""
    steps: int
    step: float
    gradients: float
    unbiased: bool
    """The chain leaves the posterior invariant, whatever its step."""


def draw_chain(
    method: Method, posterior: Posterior, rng: np.random.Generator, count: int, thin: int | None
) -> ChainDraws:
    """Warm a chain up, and keep `count` draws that are `thin` steps apart. Raises Unfit or Diverged."""
    run = _DrawingRun(posterior.metered(), rng, method, count, thin)
    if any(isinstance(part, Scheme | Transition) for part in nested(method)):
        method.run(run)
    return run.found[0] if run.found else run.refuse()


class _DrawingRun(Run):
    """A run that keeps draws. It tunes an unadjusted step for the variance, which a mean's best step can distort."""

    def __init__(
        self, posterior: Posterior, rng: np.random.Generator, method: Method, count: int, thin: int | None
    ) -> None:
        super().__init__(posterior, rng, PlainAverage(), target="variance")
        self._method, self._count, self._thin = method, count, thin
        self.found: list[ChainDraws] = []
        """The list is shared with the run's whitened and adapted copies."""

    def refuse(self, *_: object, **__: object) -> NoReturn:
        raise Unfit(f"{self._method} gives averages, and not the draws of one chain. Name a scheme that has one chain.")

    chains = best_step = refuse
    """A method that asks for these combines chains of its own."""

    def sample(self, transition: Transition) -> Outcome:
        chain = self._warmed(transition)[1]
        points, divergences, steps = _evenly_in_time(chain, self._count, self._thin or 1)
        return self._keep(points, divergences, steps, chain.step, transition.adjusted)

    def extrapolate(self, scheme: Scheme, weights: Sequence[float]) -> Outcome:
        if len(weights) > 1:
            self.refuse()
        thin, scheme = self._thin or _INTEGRATOR_THINNING, scheme.tuned(self)
        steps = thin * self._count
        self.burn_in_steps(scheme, 1.0, 1)  # This pays for the warm-up, so that the budget below is the chain's own.
        self._meter.budget = self._meter.spent + max(steps, 10_000) * scheme.cost(self.n)
        step = Run.best_step(self, scheme)
        self._meter.budget = math.inf
        chains, points = Run.chains(self, scheme, step), np.empty((self._count, self.p))
        chains.skip(self.burn_in_steps(scheme, step, 2 * steps))
        for point in points:
            chains.skip(thin)
            point[:] = chains.positions()[0]
        return self._keep(points, np.zeros(self._count, dtype=int), steps, step, not scheme.orders)

    def _keep(self, points: Array, divergences: Array, steps: int, step: float, unbiased: bool) -> Outcome:
        values = self.posterior.values(points)
        self.found.append(ChainDraws(values, divergences, steps, step, self._meter.spent, unbiased))
        return Outcome(values.mean(axis=0), values.var(axis=0))


def _evenly_in_time(chain: TransitionChain, count: int, thin: int) -> tuple[Array, Array, int]:
    """The points, their divergences and the steps. A transition may weight each point by the time spent there."""
    unit = float(np.mean([taken.times.mean() for taken in chain.advance(math.inf, _PILOT_STEPS)]))
    instants = (thin * np.arange(1, count + 1) - 0.5) * unit
    points, divergences = np.empty((count, chain.posterior.p)), np.zeros(count, dtype=int)
    first, now, kept = chain.steps, 0.0, 0
    while kept < count:
        for taken in chain.advance(math.inf, max(1, math.ceil((instants[-1] - now) / unit))):
            ends = now + np.cumsum(taken.times)
            due = instants[kept : np.searchsorted(instants, ends[-1])]
            points[kept : kept + due.size] = chain.metric.to_x(taken.positions[np.searchsorted(ends, due, "right")])
            following = np.searchsorted(instants, ends - taken.times).clip(max=count - 1)
            np.add.at(divergences, following, taken.divergent.astype(int))
            now, kept = ends[-1], kept + due.size
    return points, divergences, chain.steps - first
