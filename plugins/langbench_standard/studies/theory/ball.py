"""The mass that a proper prior gives to a ball, in logarithms: at large p it is far below the smallest float."""

import math
from functools import cache

import numpy as np

from langbench.plugin import Array, Interval, Prior, Unfit, mean_interval
from langbench_standard.studies.theory.draws import stratified

_DRAWS = 4096


class Balls:
    """Balls around one centre."""

    def __init__(self, prior: Prior, centre: Array, seed: int) -> None:
        loc, self._scale = prior.placement(len(centre))
        if np.ndim(self._scale):
            raise Unfit(f"the mass of a ball needs one scale for every coordinate, and the prior is {prior}")
        self._offsets, self._counts = np.unique(centre - loc, return_counts=True)
        self._p, self._seed, shape = len(centre), seed, prior.shape()
        self._u = np.vectorize(lambda z: prior.u(z, shape), otypes=[float])
        self._bulk = self._scale * np.sinh(np.linspace(-5, 5, 1001))
        edges = np.sinh(np.linspace(-12, 12, 8001))
        logs = -self._u((edges[:-1] + edges[1:]) / 2)
        self._normaliser = np.logaddexp.reduce(logs + np.log(np.diff(edges) * self._scale))
        self.cost = cache(self._cost)
        """Minus the log of the mass within a radius."""

    def _log_density(self, x: Array) -> Array:
        return -self._u(x / self._scale) - self._normaliser

    def small_cost(self, radius: float) -> float:
        """Return the limit of `cost` for a small ball, from the volume times the density at the centre."""
        volume = self._p * math.log(math.sqrt(math.pi) * radius) - math.lgamma(self._p / 2 + 1)
        return -volume - float(self._counts @ self._log_density(self._offsets))

    def _cost(self, radius: float) -> Interval:
        """Estimate the cost by importance sampling from the prior, tilted until about half of it is in the ball."""
        from scipy.optimize import brentq
        from scipy.special import softmax

        grids = []
        for offset in self._offsets:
            edges = np.union1d(np.linspace(-1, 1, 1001), np.clip((self._bulk - offset) / radius, -1, 1))
            x = (edges[:-1] + edges[1:]) / 2
            grids.append((edges, x**2, self._log_density(offset + radius * x) + math.log(radius)))

        def excess(tilt: float) -> float:
            means = [softmax(logs - tilt * squares + np.log(np.diff(e))) @ squares for e, squares, logs in grids]
            return float(self._counts @ means) - 1

        tilt = brentq(excess, 0, 1e12, rtol=1e-3) if excess(0) > 0 else 0.0
        rng, total, log_mass = np.random.default_rng(self._seed), np.zeros(_DRAWS), tilt
        for (edges, squares, logs), count in zip(grids, self._counts, strict=True):
            for _ in range(count):
                x, log_integral = stratified(edges, logs - tilt * squares, rng, _DRAWS)
                total, log_mass = total + x**2, log_mass + log_integral
        share = mean_interval(np.exp(tilt * np.minimum(total - 1, 0)) * (total <= 1))
        return Interval(*(-log_mass - math.log(max(end, 1e-300)) for end in (share.value, share.high, share.low)))

    def radius(self, rate: float) -> Interval:
        """Find the radius r at which the cost equals rate r^2."""
        from scipy.optimize import brentq

        def root(end: str) -> float:
            def excess(log: float) -> float:
                return float(getattr(self.cost(math.exp(log)), end)) - rate * math.exp(2 * log)

            low = high = math.log(self._p / rate) / 2
            while excess(low) < 0:
                low -= 1
            while excess(high) > 0:
                high += 1
            return math.exp(brentq(excess, low, high, xtol=1e-4))

        return Interval(root("value"), root("low"), root("high"))
