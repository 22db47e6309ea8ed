"""Non-reversible parallel tempering (Syed, Bouchard-Côté, Deligiannidis and Doucet, 2022)."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from langbench.plugin import (
    Array,
    Diverged,
    Estimator,
    Method,
    Outcome,
    OverBudget,
    Potential,
    Prior,
    Run,
    Unfit,
    Vector,
)
from langbench_standard.schemes.exactness import biased_part
from langbench_standard.schemes.tempered.ladder import first_ladder, next_ladder
from langbench_standard.schemes.tempered.scans import Scans
from langbench_standard.transitions.hmc import Hmc

_TUNING_SHARES = (0.03, 0.06, 0.12)
"""The shares of the budget for the rounds that place the ladder. The rest makes the draws."""
_START_SCALES = (10, 30, 3)
"""The pilots after the first start in opposite pairs, so many of the first one's sds away from it."""
_MOST_PILOT_SHARE = 0.15
"""A budget that is too small for all those pairs does without the later ones."""
_WIDENING = 5.0
"""The reference is this many times as wide as the posterior. The barrier grows only with its logarithm."""
_PILOT_DRAWS = 60
_LEAST_BUDGET, _MOST_BUDGET = 600, 40_000
"""A chain is tuned as for a run of its share of a round, but within these bounds."""
_SCAN_GRADIENTS = 4
"""A chain takes about so many gradients between swaps, since a swap costs it one or two more."""
_LEAST_SCANS = 8


class Tempered(Method):
    """Chains on a path from the Gaussian N(`loc`, `scale`^2) to the posterior, whose neighbours swap their states.

    It crosses between separate modes and gives log Z. Whatever is left out is chosen from pilots, paid from the budget.
    A mode that the Gaussian does not cover is missed with no sign.
    """

    name = "tempered"
    whitens = True
    scheme: Method = Hmc()
    chains: Annotated[int, Field(ge=2, le=1000)] | None = None
    loc: Vector | None = None
    scale: Vector | None = None

    @field_validator("scale")
    @classmethod
    def _is_positive(cls, scale: Vector | None) -> Vector | None:
        if scale is not None and not np.all(np.asarray(scale) > 0):
            raise ValueError("it must be positive")
        return scale

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        if biased := biased_part(self.scheme):
            return (
                f"{self.name} needs an exact scheme; {biased.name} neither accepts nor rejects, which would bias the "
                f"weights of the modes. Use {self.name}(hmc) or {self.name}(mala)."
            )
        if estimator.needs_gradients:
            return f"{self.name} gives draws without their gradients, which {estimator.name} needs. Use cesaro."
        return self.scheme.misfit(model, prior, estimator)

    def run(self, run: Run) -> Outcome:
        budget, pilot = run.remaining, self._pilot(run)
        betas = first_ladder(pilot.scale / pilot.sds, self.chains)
        starts, steps = np.tile(pilot.start, (len(betas), 1)), max(1, round(_SCAN_GRADIENTS / pilot.step_cost))
        for share in _TUNING_SHARES:
            scans = self._round(run, pilot, betas, starts, steps, share * budget)
            tried, betas = betas, next_ladder(betas, scans.rejections, self.chains)
            starts = scans.positions[np.searchsorted(tried, betas).clip(1)]
        scans = self._round(run, pilot, betas, starts, steps, math.inf)
        extras = {"log_z": scans.log_z, "round_trips": scans.round_trips, "barrier": float(scans.rejections.sum())}
        return run.outcome_from(np.concatenate(scans.draws), costs=np.concatenate(scans.costs), extras=extras)

    def _round(self, run: Run, pilot: "_Pilot", betas: Array, starts: Array, steps: int, gradients: float) -> "Scans":
        """Tune a chain at each temperature but the Gaussian's own, and scan for about so many gradients."""
        each = float(np.clip(min(gradients, run.remaining / 3) / len(betas), _LEAST_BUDGET, _MOST_BUDGET))
        children = [run.on(run.posterior.tempered(beta, pilot.loc, pilot.scale)) for beta in betas[1:]]
        chains = [child.chain(self.scheme, start, each) for child, start in zip(children, starts[1:], strict=True)]
        scans = Scans(run, chains, betas, pilot.loc, pilot.scale, steps)
        scans.spend(gradients, _LEAST_SCANS)
        if scans.count < _LEAST_SCANS:
            raise OverBudget(f"the budget cannot pay for {self.name}'s {len(betas)} chains. Use a larger budget.")
        return scans

    def _pilot(self, run: Run) -> "_Pilot":
        """Short chains from starts far apart. The Gaussian covers all that reached a region of comparable density."""
        budget, given = float(np.clip(run.remaining / 50, _LEAST_BUDGET, _MOST_BUDGET)), [self.loc, self.scale]
        for key, vector in zip(("loc", "scale"), given, strict=True):
            if isinstance(vector, tuple) and len(vector) != run.p:
                raise Unfit(f"`{key}` of {self.name} has {len(vector)} entries, for {run.p} coordinates")
        pairs = int((_MOST_PILOT_SHARE * run.remaining / budget - 1) / 2) if None in given else 0
        found = [first := _explore(run, self.scheme, None, budget)]
        for size in _START_SCALES[:pairs]:
            offset = size * first.sds * run.rng.standard_normal(run.p)
            for start in (first.mean + offset, first.mean - offset):
                with suppress(Diverged, OverBudget):
                    found.append(_explore(run, self.scheme, start, budget))
        best = min(found, key=lambda each: each.potential)
        # A mode e times wider in every coordinate has the same mass at a potential that is higher by p.
        means = np.array([each.mean for each in found if each.potential < best.potential + 2 * run.p + 20])
        low, high = means.min(axis=0), means.max(axis=0)
        loc = (low + high) / 2 if self.loc is None else np.full(run.p, self.loc)
        reach = np.maximum(high - loc, loc - low)
        scale = np.hypot(_WIDENING * best.sds, reach) if self.scale is None else np.full(run.p, self.scale)
        return _Pilot(loc, scale, best.sds, best.last, best.step_cost)


@dataclass(frozen=True)
class _Pilot:
    loc: Array
    scale: Array
    sds: Array
    """Of the posterior, within one mode."""
    start: Array
    step_cost: float


@dataclass(frozen=True)
class _Region:
    mean: Array
    sds: Array
    potential: float
    last: Array
    step_cost: float


def _explore(run: Run, scheme: Method, start: Array | None, budget: float) -> _Region:
    child = run.on(budget=budget)
    chain = child.chain(scheme, start)
    before = child.spent
    points = chain.advance(_PILOT_DRAWS)
    step_cost = (child.spent - before) / max(len(points), 1)
    # Short steps need many more of them to see the posterior's width.
    points = np.vstack([points, chain.advance(int(_PILOT_DRAWS * _SCAN_GRADIENTS**2 / max(step_cost, 1) ** 2))])
    if len(points) < 2 or not np.ptp(points, axis=0).all():
        raise OverBudget(f"the budget cannot pay for a pilot of {scheme} that moves. Use a larger budget.")
    return _Region(points.mean(axis=0), points.std(axis=0), run.posterior.potential(points[-1]), points[-1], step_cost)
