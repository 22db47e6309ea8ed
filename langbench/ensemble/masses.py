"""The mass of a mode, by bridge sampling from a law that is fitted to it (Meng and Wong, 1996)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # It loads its slow submodules on first use.

from langbench.parts.base import Array
from langbench.target.metric import Metric
from langbench.target.posterior import Posterior

_DEGREES = 2.0 ** np.arange(1, 13)
_PILOT_DRAWS, _BLOCK_NUMBERS = 64, 2**18


@dataclass(frozen=True)
class Student:
    """A multivariate Student law, which is standard under its metric."""

    metric: Metric
    p: int
    degrees: float

    @classmethod
    def fit(cls, metric: Metric, points: Array) -> Student:
        """Choose the degrees of freedom under which the points are likeliest."""
        squares = (metric.to_z(points) ** 2).sum(axis=1)
        laws = [cls(metric, points.shape[1], degrees) for degrees in _DEGREES]
        return max(laws, key=lambda law: law._log_standard(squares).sum())

    def _log_standard(self, squares: Array) -> Array:
        nu, p = self.degrees, self.p
        peak = math.lgamma((nu + p) / 2) - math.lgamma(nu / 2) - p / 2 * math.log(nu * math.pi)
        return peak - (nu + p) / 2 * np.log1p(squares / nu)

    def log_density(self, points: Array) -> Array:
        return self._log_standard((self.metric.to_z(points) ** 2).sum(axis=-1)) - self._log_volume

    @cached_property
    def _log_volume(self) -> float:
        return self.metric.log_volume()

    def log_ratios(self, posterior: Posterior, rng: np.random.Generator, count: int = _PILOT_DRAWS) -> Array:
        """The log of the posterior's density over this law's, at fresh draws from this law."""
        mixing = rng.chisquare(self.degrees, (count, 1)) / self.degrees
        points = self.metric.to_x(rng.standard_normal((count, self.p)) / np.sqrt(mixing))
        return np.nan_to_num(-posterior.potentials(points) - self.log_density(points), nan=-np.inf, neginf=-np.inf)


def mass_bounds(
    law: Student, posterior: Posterior, points: Array, potentials: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """Bounds on the log mass of a chain's mode, from draws that the law was not fitted to.

    Importance sampling falls short, and the mean log ratio over the mode exceeds it by the law's divergence from the
    mode. So a law that fits badly gives loose bounds, and not wrong ones.
    """
    least = scipy.special.logsumexp(law.log_ratios(posterior, rng)) - math.log(_PILOT_DRAWS)
    return float(least), float(np.mean(-potentials - law.log_density(points)))


class Bridge:
    """With f the posterior's density and q the law's, the mass is c E_q[f / (f + c q)] / E_f[c q / (f + c q)].

    That holds for any c, and is most precise where c is near the mass. So c is fixed from a few draws of the chains,
    and the denominator is then one more average along them.
    """

    def __init__(self, law: Student, posterior: Posterior, points: Array, rng: np.random.Generator) -> None:
        self._law, self._posterior, self._rng = law, posterior, rng
        from_chains = -posterior.potentials(points) - law.log_density(points)
        self.most_mass = float(from_chains.mean())
        """The upper bound of `mass_bounds`."""
        ratios = np.append(from_chains, law.log_ratios(posterior, rng, len(points)))
        # The two sides' log ratios have the same density exactly at the log mass, which lies near their joint median.
        self._log_c = float(np.quantile(ratios, 0.5, method="higher"))
        self._count, self._sums = 0, np.zeros(2)

    def along_chains(self, points: Array, potentials: Array) -> Array:
        """The function whose mean over the chains `log_mass` needs."""
        return scipy.special.expit(self._log_c + potentials + self._law.log_density(points))

    def log_mass(self, mean: float, error: float, draws: int) -> tuple[float, float]:
        """The estimate and its error, given that mean and its error, from so many draws of the law in all."""
        while self._count < draws:
            count = min(draws - self._count, 1 + _BLOCK_NUMBERS // self._law.p)
            shares = scipy.special.expit(self._law.log_ratios(self._posterior, self._rng, count) - self._log_c)
            self._count += count
            self._sums += shares.sum(), shares @ shares
        first, second = self._sums / self._count
        relative_variance = max(second / first**2 - 1, 0) / self._count + (error / mean) ** 2
        return self._log_c + float(np.log(first / mean)), math.sqrt(relative_variance)
