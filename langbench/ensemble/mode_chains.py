"""The chains of one mode: their sums by batches, some of their draws, and the moments and the mass that follow."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from langbench.chains.transitions import TransitionChain
from langbench.ensemble.masses import Bridge
from langbench.ensemble.starts import fitted_law
from langbench.ensemble.tuning import CHAINS, Ensemble
from langbench.errors import Diverged, NoReference
from langbench.parts.base import Array
from langbench.parts.truth import Truth
from langbench.target.observed import Observed, evaluate
from langbench.warmup.metric_fit import MetricKind

BATCHES = 8
"""The number of batches in each chain."""
BRIDGE_SHARE = 0.1
"""The most work on a bridge's own draws, as a share of the chains'."""
TESTED_DRAWS = 800
"""The most draws of each chain that the tests read."""
_MOST_DRAWS, _MOST_NUMBERS = 4000, 10**6
"""Each chain keeps more for its quantiles, if memory allows. Their error then adds about 1e-4 to a law's b²."""
_PILOT_STEPS = 20


class ModeChains:
    """An ensemble on its way. `weighed` says that there are other modes, so that the mass is needed."""

    def __init__(self, ensemble: Ensemble, observed: Observed, rng: np.random.Generator, weighed: bool) -> None:
        self.ensemble, self._observed, self._rng = ensemble, observed, rng
        self._posterior = ensemble.posterior
        self._centre = observed(ensemble.draws.points).mean(axis=0)
        points, gradients = ensemble.draws.points, ensemble.draws.gradients
        kind: MetricKind | None = "dense" if len(points) > 3 * self._posterior.p else None
        self._law = fitted_law(points, gradients, kind) if weighed else None
        self.log_mass, self.mass_error, self.most_mass = 0.0, 0.0, 0.0

    def pilot(self, most: float) -> float:
        """Take about twenty steps, in at most `most` gradients, and return what they cost each chain."""

        def path(chain: TransitionChain) -> Array:
            steps = chain.advance(chain.posterior.meter.spent + most / CHAINS, _PILOT_STEPS)
            return np.vstack([chain.positions(), *(chain.metric.to_x(taken.positions[1:]) for taken in steps)])

        meter = self._posterior.meter
        before = meter.spent
        points = self.ensemble.run([partial(path, chain) for chain in self.ensemble.chains])
        cost = max((meter.spent - before) / CHAINS, 1.0)
        self._bridge = Bridge(self._law, self._posterior, np.vstack(points), self._rng) if self._law else None
        return cost

    def begin(self, length: float) -> None:
        """Forget the path so far, and run batches of `length` gradients."""
        record = partial(_Record, observed=self._observed, centre=self._centre, bridge=self._bridge, length=length)
        self.records = self.ensemble.run([partial(record, chain) for chain in self.ensemble.chains])
        self._summarise()

    def double(self) -> None:
        self.ensemble.run([record.double for record in self.records])
        self._summarise()

    def _summarise(self) -> None:
        records, size = self.records, self._centre.size
        self.steps = sum(record.steps for record in records)
        self.divergences = sum(record.divergences for record in records)
        self.overflows = np.any([record.overflows for record in records], axis=0)
        self.cost = CHAINS * BATCHES * records[0].length
        sums, times = np.array([record.sums for record in records]), np.array([record.times for record in records])
        first, second = means = sums.sum(axis=(0, 1)) / times.sum()
        deviations = (sums - times[..., None, None] * means) / times.sum()
        deviations[:, :, 1] -= 2 * first * deviations[:, :, 0]
        # Between whole chains the error is right however slowly they mix, and between batches it is less noisy.
        by_batch, by_chain = (deviations**2).sum(axis=(0, 1)), (deviations.sum(axis=1) ** 2).sum(axis=0)
        error, variance_error = np.sqrt(np.maximum(by_batch * 1.02, by_chain * CHAINS / (CHAINS - 1)))
        variance = np.maximum(second - first**2, 0.0)
        error, variance_error = widened(variance, error, variance_error, self.steps, self.divergences)
        m4 = float(sum(record.fourth for record in records) / times.sum())
        self.truth = Truth(self._centre + first[:size], variance[:size], error[:size], variance_error[:size], "", m4)
        if self._bridge:
            draws = math.ceil(min(self.steps, BRIDGE_SHARE * self.cost))
            self.log_mass, self.mass_error = self._bridge.log_mass(first[-1], error[-1], draws)
            self.most_mass = self._bridge.most_mass


def common_draws(modes: list[ModeChains], most: int = _MOST_DRAWS, places: Array | None = None) -> Array:
    """Equally many draws of the named values from each chain, of shape (modes, chains, draws, values)."""
    kept = [record.draws if places is None else record.draws[:, places] for mode in modes for record in mode.records]
    count = min(most, *map(len, kept))
    rows = [draws[np.linspace(0, len(draws) - 1, count).astype(int)] for draws in kept]
    return np.reshape(rows, (len(modes), CHAINS, count, kept[0].shape[1]))


def widened(variance: Array, error: Array, variance_error: Array, steps: int, divergences: int) -> tuple[Array, Array]:
    """The errors of the mean and the variance, with allowances for what batch means cannot see."""
    scale = np.where(variance > 0, variance, np.inf)
    # Where the variance is itself uncertain, as with a long tail, the errors are mostly too small.
    inflation = 1 + 2 * (variance_error / scale).clip(0, 1)
    error, variance_error = inflation * error, inflation * variance_error
    # Each divergence may stand for an excursion that was missed, as long as the chain's memory and 3 sds out.
    memory = steps * error**2 / scale
    missed = divergences / steps * np.maximum(10, 3 * memory)
    return np.hypot(error, missed * variance**0.5), np.hypot(variance_error, 3 * missed * variance)


@dataclass
class _Record:
    """One chain's sums over equal batches of `length` gradients, and some evenly spaced draws of the named values.

    A bridge's function is summed as one more output.
    """

    chain: TransitionChain
    observed: Observed
    centre: Array
    bridge: Bridge | None
    length: float

    def __post_init__(self) -> None:
        self.sums, self.times = np.zeros((BATCHES, 2, self.centre.size + bool(self.bridge))), np.zeros(BATCHES)
        self.draws, self._stride = np.empty((0, len(self.chain.posterior.names))), 1
        self.steps, self.divergences, self.fourth, self._overrun = 0, 0, 0.0, 0.0
        self.overflows = np.zeros(self.centre.size, bool)
        self._fill(0)

    def double(self) -> None:
        half = BATCHES // 2
        for array in (self.sums, self.times):
            array[:half] = array[0::2] + array[1::2]
            array[half:] = 0
        self.length *= 2
        self._fill(half)

    def _fill(self, first: int) -> None:
        chain, posterior = self.chain, self.chain.posterior
        rows = 1 + _MOST_NUMBERS // len(posterior.names)
        for batch in range(first, BATCHES):
            until = posterior.meter.spent + self.length - self._overrun
            try:
                while taken := next(chain.advance(until, rows), None):
                    self._add(batch, chain.metric.to_x(taken.positions[:-1]), taken.potentials, taken.times)
                    self.divergences += int(taken.divergent.sum())
            except Diverged as error:
                raise NoReference(f"{error}. The density may be improper") from None
            self._overrun = posterior.meter.spent - until

    def _add(self, batch: int, points: Array, potentials: Array, times: Array) -> None:
        values = self.chain.posterior.values(points)
        outputs = evaluate(self.observed.observable, self.chain.posterior.names, values)
        if not math.isfinite(fourth := times @ np.einsum("ij,ij->i", outputs, outputs) ** 2):
            self.overflows |= np.isinf(outputs).any(axis=0)
        offsets = outputs - self.centre
        if self.bridge:
            offsets = np.column_stack([offsets, self.bridge.along_chains(points, potentials)])
        self.sums[batch] += times @ offsets, times @ offsets**2
        self.times[batch] += times.sum()
        self.fourth += fourth
        self.draws = np.vstack([self.draws, values[-self.steps % self._stride :: self._stride]])
        self.steps += len(values)
        while len(self.draws) > min(max(_MOST_NUMBERS / values.shape[1], TESTED_DRAWS), _MOST_DRAWS):
            self.draws, self._stride = self.draws[::2], 2 * self._stride
