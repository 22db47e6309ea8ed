"""The scans of one round: every chain moves, and then the even or the odd pairs try to swap."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from langbench.plugin import Array, Chain, Random, Run, Swept, Target

_BLOCK_NUMBERS = 2**16
_LEAST_BETA = 1e-8
"""Below this, rounding hides the posterior's share of a tempered potential, so it is evaluated afresh."""
_UNSEEN, _RISING, _FALLING = 0.0, 1.0, 2.0
"""A replica is rising from when it is at the Gaussian until it reaches the posterior, and then falling."""


class _Ladder(NamedTuple):
    """Index 0 is the Gaussian, which is drawn from afresh and has no chain."""

    betas: Array
    loc: Array
    scale: Array
    log_normaliser: float
    fresh: Array
    v: Array
    """W - R at each temperature, where exp(-R) is the Gaussian."""
    directions: Array
    rejections: Array
    bridges: Array
    """The logarithms of the sums of weights that lead halfway to the next temperature, and back from it."""
    counts: Array
    """The scans and the round trips."""
    draws: Array


class Scans:
    """`chains` are at `betas[1:]`, and take `steps` steps in each scan."""

    def __init__(self, run: Run, chains: Sequence[Chain], betas: Array, loc: Array, scale: Array, steps: int) -> None:
        self._run, self._chains, self._steps = run, chains, steps
        self._ladder = _Ladder(
            betas,
            loc,
            scale,
            float(np.log(scale).sum()) + run.p / 2 * math.log(2 * math.pi),
            fresh=np.empty(run.p),
            v=np.empty(len(betas)),
            directions=np.zeros(len(betas)),
            rejections=np.zeros(len(chains)),
            bridges=np.full((2, len(chains)), -math.inf),
            counts=np.zeros(2),
            draws=np.empty((max(1, _BLOCK_NUMBERS // run.p), run.p)),
        )
        self.draws: list[Array] = []
        self.costs: list[Array] = []

    def spend(self, gradients: float, least: int) -> None:
        """Scan until about so many gradients are spent, or the budget is."""
        run, ladder, began, count = self._run, self._ladder, self._run.spent, least
        while count > 0:
            before, count = run.spent, min(count, len(ladder.draws))
            done = run.sweep(self._chains, _scan, ladder, count, self._steps, len(ladder.betas))
            self.draws.append(ladder.draws[:done].copy())
            self.costs.append(np.linspace(before, run.spent, done + 1)[1:])
            if done < count:
                return
            count = int(min(self.count * (gradients / (run.spent - began) - 1), len(ladder.draws)))

    @property
    def count(self) -> int:
        return int(self._ladder.counts[0])

    @property
    def round_trips(self) -> int:
        return int(self._ladder.counts[1])

    @property
    def rejections(self) -> Array:
        """The mean chance that each pair rejects a swap."""
        return self._ladder.rejections / self.count

    @property
    def positions(self) -> Array:
        return np.array([self._ladder.fresh, *(chain.position for chain in self._chains)])

    @property
    def log_z(self) -> float:
        """By a geometric bridge between each pair (Meng and Wong, 1996).

        A stepping stone that goes the whole way, from a narrow law to a wide one, can have an infinite variance.
        """
        return float((self._ladder.bridges[0] - self._ladder.bridges[1]).sum())


def _scan(posterior: Target, swept: Swept, random: Random, ladder: _Ladder) -> None:
    betas, v, directions, scan = ladder.betas, ladder.v, ladder.directions, int(ladder.counts[0])
    _evaluate(posterior, swept, random, ladder)
    for k in range(betas.size - 1):
        rise = betas[k + 1] - betas[k]
        ladder.bridges[0, k] = np.logaddexp(ladder.bridges[0, k], -rise / 2 * v[k])
        ladder.bridges[1, k] = np.logaddexp(ladder.bridges[1, k], rise / 2 * v[k + 1])
        acceptance = math.exp(min(0.0, rise * (v[k + 1] - v[k])))
        ladder.rejections[k] += 1 - acceptance
        # The pairs alternate strictly, which carries a replica along the ladder at a steady speed.
        if k % 2 == scan % 2 and random.uniform() < acceptance:
            lower, upper = swept.positions[k - 1] if k else ladder.fresh, swept.positions[k]
            for j in range(lower.size):
                lower[j], upper[j] = upper[j], lower[j]
            directions[k], directions[k + 1] = directions[k + 1], directions[k]
    ladder.counts[0] += 1
    ladder.counts[1] += directions[0] == _FALLING
    directions[0] = _RISING
    if directions[-1] != _UNSEEN:
        directions[-1] = _FALLING
    for j in range(ladder.fresh.size):
        ladder.draws[swept.round, j] = swept.positions[-1, j]


def _evaluate(posterior: Target, swept: Swept, random: Random, ladder: _Ladder) -> None:
    """Draw from the Gaussian, and fill in `v`."""
    random.normals(ladder.fresh)
    for j in range(ladder.fresh.size):
        ladder.fresh[j] = ladder.loc[j] + ladder.scale[j] * ladder.fresh[j]
    for k in range(ladder.betas.size):
        x, reference = swept.positions[k - 1] if k else ladder.fresh, ladder.log_normaliser
        for j in range(x.size):
            reference += ((x[j] - ladder.loc[j]) / ladder.scale[j]) ** 2 / 2
        if ladder.betas[k] > _LEAST_BETA and math.isfinite(swept.potentials[k - 1]):
            ladder.v[k] = (swept.potentials[k - 1] - reference) / ladder.betas[k]
        else:
            ladder.v[k] = posterior.potential(x) - reference
    if math.isnan(ladder.v[0]):
        ladder.v[0] = math.inf
