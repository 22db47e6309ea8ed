"""Multilevel averages (Egéa and Panloup), and their weighted form, ML2R (Pagès and Panloup, 2018)."""

import math
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from langbench.plugin import Array, Chains, Ladder, Level, Outcome, OverBudget, Run, Scheme
from langbench_standard.schemes.coupled import Coupled, richardson, share_seen_by_batches

_PILOT_SHARE = 0.1
_BATCHES = 10


class _Pilot(NamedTuple):
    """Variances are totals over the coordinates, times the number of coarsest steps averaged."""

    base: float
    first: float
    decay: float
    """How many times smaller each correction's variance is than the one before."""
    bias: float
    """The bias of the coarsest chain."""
    end: Array
    set_up: float
    """The gradients that starting a group of chains costs."""


class Multilevel(Coupled):
    """A(h) + the sum over r of A(h / 2^r) - A(h / 2^(r - 1)), each difference from its own coupled pair.

    A pilot, paid from the budget, measures the variances and the bias that set the levels and their lengths.
    """

    name = "multilevel"
    deepest: ClassVar[int] = 12

    def weights(self, scheme: Scheme, depth: int) -> tuple[float, ...]:
        """Return the weights of the averages at h, h / 2, ..., h / 2^depth."""
        return (0.0,) * depth + (1.0,)

    def run(self, run: Run) -> Outcome:
        scheme = self.single().tuned(run)
        step = scheme.step or scheme.natural_step(run)
        relaxation, batches = scheme.relaxation_steps(run, step), max(_BATCHES, run.batches)
        pilot = _pilot(run, scheme, step, relaxation)
        # Every level starts where the pilot ended, so that it has only its own step to settle to.
        settle = math.ceil(min(2 * relaxation, run.remaining / (40 * scheme.cost(run.n))))
        weights, lengths = self._plan(run, scheme, step, pilot, settle, batches)
        terms, levels = [], []
        for level in reversed(range(len(weights))):  # the cheapest last, to take up what is left
            chains = run.chains(scheme, step / 2 ** max(level - 1, 0), min(level + 1, 2), pilot.end)
            scale = 2 ** max(level - 1, 0)
            kept = lengths[level] * scale if level else chains.affordable(run.remaining) - settle
            chains.skip(settle * scale)
            moments = chains.average(kept, batches)
            term = moments[:, 1] - moments[:, 0] if level else moments[:, 0]
            terms.append(sum(weights[level:]) * term)
            levels.append(_level(run, level, chains, kept, sum(weights[level:]), term))
        outcome = run.outcome(terms, Ladder(run, scheme, step, weights), chains.steps, settle)
        return replace(outcome, levels=tuple(reversed(levels)))

    def _plan(
        self, run: Run, scheme: Scheme, step: float, pilot: _Pilot, settle: int, batches: int
    ) -> tuple[tuple[float, ...], list[int]]:
        """The depth with the least bias^2 + variance, and each level's length in coarsest steps."""
        plans: list[tuple[float, tuple[float, ...], list[int]]] = []
        for depth in range(1, self.deepest + 1):
            weights = self.weights(scheme, depth)
            costs = [scheme.cost(run.n) * (1.5 * 2**r if r else 1) for r in range(depth + 1)]
            spare = run.remaining - sum(costs) * (settle + batches + 1) - (depth + 1) * pilot.set_up
            if spare <= 0:
                break
            variances = [pilot.base, *(pilot.first / pilot.decay**r for r in range(depth))]
            roots = [abs(sum(weights[r:])) * math.sqrt(variances[r] * costs[r]) + 1e-150 for r in range(depth + 1)]
            error = (pilot.bias * scheme.residual(weights, run.smooth)[1]) ** 2 + sum(roots) ** 2 / spare
            if plans and error > 0.97 * plans[-1][0]:  # a smaller gain is within the pilot's noise
                break
            lengths = [
                batches + int(spare * root / (cost * sum(roots))) for root, cost in zip(roots, costs, strict=True)
            ]
            plans.append((error, weights, lengths))
        if not plans:
            raise OverBudget(f"the budget cannot pay for {self.name}'s pilot and two levels. Use a larger budget.")
        return plans[-1][1:]


class Ml2r(Multilevel):
    """Multilevel with Richardson-Romberg weights on the differences, which needs far fewer levels."""

    name = "ml2r"
    deepest = 5

    def weights(self, scheme: Scheme, depth: int) -> tuple[float, ...]:
        return richardson(scheme, depth + 1)


def _pilot(run: Run, scheme: Scheme, step: float, relaxation: float) -> _Pilot:
    before = run.remaining
    chains = run.chains(scheme, step, 3)
    set_up = before - run.remaining
    steps = max(chains.affordable(_PILOT_SHARE * run.remaining), _BATCHES + 2)
    # A far start needs its whole burn-in; a longer pilot than this would change no decision.
    burn_in = run.burn_in_steps(scheme, step, max(steps, chains.affordable(run.remaining) // 2))
    kept = int(np.clip(steps - burn_in, _BATCHES, max(2000, 400 * relaxation)))
    chains.skip(burn_in)
    base, first, second = np.diff(run.aim(chains.average(kept, _BATCHES)), axis=1, prepend=0).transpose(1, 0, 2)
    variances = [float(term.var(axis=0, ddof=1).sum()) * kept / _BATCHES + 1e-300 for term in (base, first, second)]
    variances[0] /= share_seen_by_batches(kept / _BATCHES / relaxation)
    seen = math.sqrt(max(0.0, float((first.mean(axis=0) ** 2).sum()) - variances[1] / kept))
    bias = max(seen / (1 - 0.5 ** scheme.order()), run.expected_bias(scheme, step))
    decay = min(max(variances[1] / variances[2], 2.0), 16.0)
    return _Pilot(variances[0], variances[1], decay, bias, chains.positions()[0], set_up)


def _level(run: Run, level: int, chains: Chains, kept: int, weight: float, term: Array) -> Level:
    statistic, fine = run.aim(term), 2 if level else 1
    variance = float(statistic.var(axis=0, ddof=1).sum()) * kept * chains.step / len(term)
    mean, cost = math.hypot(*statistic.mean(axis=0)), chains.cost / chains.step
    return Level(
        level, chains.step / fine, chains.steps * fine, weight, mean, variance, cost, chains.cost * chains.steps
    )
