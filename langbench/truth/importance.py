"""Adaptive importance sampling from a Student proposal, on randomly shifted Sobol points.

It subtracts the gradient as a control variate where that is safe, and takes its error from independent repetitions.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from langbench.parts.base import Array
from langbench.parts.truth import Quantiles, Truth
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.truth.bulk import WALL_SLOPE, Bulk, triangular
from langbench.truth.draws import draws_for_quantiles

_REPEATS = 16
_FEWEST_POINTS = 1024
_MOST_POINTS = 2**20
_MOST_NUMBERS = 2**26
"""The most points times p."""
_BLOCK_NUMBERS = 2**18
_BITS = 30


class _Proposal:
    """Student's t about a centre. Its tails are heavier than those of any log-concave posterior."""

    def __init__(self, posterior: Posterior, centre: Array, root: Array) -> None:
        self.posterior, self.centre, self.root = posterior, centre, root
        self._freedom = max(7, posterior.p)
        self._rng = np.random.default_rng(1)

    def blocks(self, repeats: int) -> Iterator[Array]:
        """Yield standard points for each repetition, in blocks whose running total meets each power of two."""
        from scipy.special import gammaincinv, ndtri
        from scipy.stats.qmc import Sobol

        p, freedom = self.posterior.p, self._freedom
        sobol = Sobol(p + 1, bits=_BITS, rng=self._rng)
        shifts = self._rng.integers(2**_BITS, size=(repeats, 1, p + 1))
        largest = 2 ** max(0, int(math.log2(_BLOCK_NUMBERS / (repeats * p))))
        while True:
            count = min(max(sobol.num_generated, _FEWEST_POINTS // repeats), largest)
            uniform = (((sobol.random(count) * 2**_BITS).astype(np.int64) ^ shifts) + 0.5) / 2**_BITS
            yield ndtri(uniform[..., 1:]) / np.sqrt(2 * gammaincinv(freedom / 2, uniform[..., :1]) / freedom)

    def log_weights(self, z: Array) -> Array:
        p, freedom = self.posterior.p, self._freedom
        potentials = self.posterior.potentials(self.centre + z.reshape(-1, p) @ self.root.T).reshape(z.shape[:-1])
        logs = (freedom + p) / 2 * np.log1p((z**2).sum(axis=-1) / freedom) - potentials
        return np.where(np.isfinite(logs), logs, -math.inf)

    def points(self, repeats: int, size: int) -> Array:
        """At least `size` standard points for each repetition."""
        blocks = self.blocks(repeats)
        drawn = [next(blocks)]
        while sum(block.shape[1] for block in drawn) < size:
            drawn.append(next(blocks))
        return np.concatenate(drawn, axis=1)

    def quantiles(self, count: int) -> Quantiles:
        z = self.points(_REPEATS, count // _REPEATS)
        logs, values = self.log_weights(z), self.posterior.values(self.centre + np.concatenate(z) @ self.root.T)
        return Quantiles.from_draws(values.reshape(*logs.shape, -1), np.exp(logs - logs.max()))

    def adapt(self, size: int, rounds: int) -> None:
        """Move to the weighted moments of `size` points, until they no longer change."""
        p = self.posterior.p
        for _ in range(rounds):
            logs = self.log_weights(z := self.points(1, size)[0])
            # Clipping the largest weights keeps enough points in play while the proposal is still far off.
            ceiling = np.sort(logs)[-max(16, len(z) // 32)]
            if ceiling == -math.inf:
                self.root = self.root / 2
                continue
            weights = np.exp(np.minimum(logs - ceiling, 0))
            weights /= weights.sum()
            shift, effective = weights @ z, 1 / (weights @ weights)
            values, vectors = np.linalg.eigh((z - shift).T * weights @ (z - shift))
            # Eigenvalues that sampling noise alone could have spread (Marchenko and Pastur) are taken to be equal.
            noise = np.abs(np.sqrt(np.abs(values) / np.median(values)) - 1) < 1.2 * math.sqrt(p / effective)
            values = np.maximum(np.where(noise, values[noise].sum() / max(noise.sum(), 1), values), 0.02)
            if shift @ shift < 0.02 + 2 * p / effective and np.abs(np.log(values)).max() < min(0.35, 1 / math.sqrt(p)):
                return
            self.centre = self.centre + self.root @ shift
            self.root = triangular(self.root @ (vectors * np.sqrt(values)))


class _Sums:
    """Weighted sums of an observable about its value at the proposal's centre, kept for each repetition."""

    def __init__(self, proposal: _Proposal, observed: Observed, smooth: bool) -> None:
        self._proposal, self._observed, self._origin = proposal, observed, observed(proposal.centre)
        self._smooth = smooth and observed.identity
        self._top = -math.inf
        self._mass, self._sums = np.zeros(_REPEATS), np.zeros((_REPEATS, 4, observed.size))
        self._squares = self._fourth = 0.0
        self.count = 0

    def add(self, z: Array) -> None:
        centre, root = self._proposal.centre, self._proposal.root
        logs = self._proposal.log_weights(z)
        self.count += logs.size
        if (top := max(self._top, logs.max())) == -math.inf:
            return
        kept, self._top, weights = math.exp(self._top - top), top, np.exp(logs - top)
        plain = controlled = z @ root.T
        if not self._observed.identity:
            values = self._observed((centre + plain).reshape(-1, len(centre))).reshape(*logs.shape, -1)
            plain = controlled = np.where(weights[..., None] > 0, values - self._origin, 0.0)
        if self._smooth:
            slopes = self._proposal.posterior.gradients((centre + plain).reshape(-1, len(centre))) @ root
            slopes = slopes.reshape(z.shape)
            lengths = np.linalg.norm(z, axis=-1)
            moderate = np.linalg.norm(slopes, axis=-1) < WALL_SLOPE * (1 + lengths)
            self._smooth = bool(moderate[lengths < 6 + math.sqrt(len(centre))].all())
            controlled = np.where(weights[..., None] > 0, z - slopes, 0.0) @ root.T
        terms = plain, plain**2, controlled, plain * controlled + ((root**2).sum(axis=1) if self._smooth else 0.0)
        self._sums = kept * self._sums + np.stack([(weights[:, None] @ term)[:, 0] for term in terms], axis=1)
        self._mass = kept * self._mass + weights.sum(axis=1)
        self._squares = kept**2 * self._squares + float((weights**2).sum())
        self._fourth = kept * self._fourth + float((weights * ((self._origin + plain) ** 2).sum(axis=-1) ** 2).sum())

    @property
    def weights_are_even(self) -> bool:
        """The weights are even enough for the spread between repetitions to measure the error."""
        mass = self._mass.sum()
        return bool(mass > 40 and mass**2 > max(0.02 * self.count, 300) * self._squares)

    def truth(self, rounding: float) -> Truth:
        total = self._mass.sum()
        means = self._sums.sum(axis=0) / total
        deviations = (self._sums - self._mass[:, None, None] * means) / total
        deviations[:, 1::2] -= 2 * means[::2] * deviations[:, ::2]  # This turns a second moment into a variance.
        errors = np.sqrt(_REPEATS / (_REPEATS - 1) * (deviations**2).sum(axis=0))
        # A gradient that does not match the potential shows as a disagreement, and is then left out.
        agrees = self._smooth and np.all(np.abs(means[0] - means[2]) < 8 * (errors[0] + errors[2]))
        row = 2 if agrees and (errors[2] ** 2 / means[1]).sum() < (errors[0] ** 2 / means[1]).sum() else 0
        variance = means[row + 1] - means[row] ** 2
        if not (variance >= 0).all():
            row, variance = 0, np.abs(means[1] - means[0] ** 2)
        # The repetitions can agree on having missed something that is rarer than one point in all.
        floor = 0.1 / self.count + rounding
        error, variance_error = errors[row] + floor * np.sqrt(variance), errors[row + 1] + 4 * floor * variance
        mean = self._origin + means[row]
        return Truth(mean, variance, error, variance_error, "importance sampling", self._fourth / total)


def importance_sampling(
    posterior: Posterior,
    bulk: Bulk,
    aim: float,
    points: float,
    observed: Observed | None = None,
    quantiles: bool = False,
) -> Truth | None:
    """The moments of a posterior that is not separable, or None if the weights stay too uneven to trust.

    It stops when each standard error is below `aim` sd, or at about this many `points`.
    """
    p, proposal = posterior.p, _Proposal(posterior, bulk.centre, bulk.root)
    most = max(_FEWEST_POINTS, min(points, _MOST_POINTS, _MOST_NUMBERS / p))
    size = int(max(_FEWEST_POINTS, min(64 * p, most / 8)))
    if not (bulk.steepest < 1.2 and bulk.flattest > 0.85 and points < 8 * size):
        proposal.adapt(size, rounds=int(np.clip(4 * most / size, 4, 50)))
    sums = _Sums(proposal, observed or Observed(posterior), bulk.steepest < WALL_SLOPE)
    blocks = proposal.blocks(_REPEATS)
    while True:
        sums.add(next(blocks))
        if sums.count < _FEWEST_POINTS or sums.count & (sums.count - 1):
            continue
        spent = 2 * sums.count > most
        if sums.weights_are_even:
            truth = sums.truth(bulk.rounding)
            # The second condition keeps a control variate from ending the run before the tails have been seen.
            errors = np.maximum(truth.error / np.sqrt(truth.variance), truth.variance_error / (4 * truth.variance))
            if spent or (np.nan_to_num(errors).max() < aim + bulk.rounding and sums.count * aim > 8):
                count = min(sums.count, draws_for_quantiles(posterior))
                return replace(truth, quantiles=proposal.quantiles(count)) if quantiles else truth
        elif spent or sums.count > 32 * size:
            return None
