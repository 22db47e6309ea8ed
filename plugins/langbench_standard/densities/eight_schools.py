"""The hierarchical model of coaching in eight schools (Rubin, 1981)."""

from typing import Any, NamedTuple

import numpy as np

from langbench.plugin import Array, Density, InputError, Moments, exp, indexed, log

_RUBIN = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}


class _Schools(NamedTuple):
    y: Array
    precision: Array
    centered: bool


class EightSchools(Density):
    """y ~ N(theta, sigma), theta ~ N(mu, tau), mu ~ N(0, 5), tau ~ half-Cauchy(5). If `centered`, it is a funnel.

    Chains move on (z, mu, log tau), with theta = mu + tau z, or if `centered` on (theta, mu, log tau). The data are
    Rubin's, unless a JSON file gives `y` and `sigma`.
    """

    name = "eight_schools"
    centered: bool = False

    def dimension(self, data: Any) -> int:
        return self.prepare(data).y.size + 2

    def names(self, data: Any) -> list[str]:
        return [*indexed("theta", self.dimension(data) - 2), "mu", "tau"]

    def prepare(self, data: Any) -> _Schools:
        if isinstance(data, np.ndarray):
            raise InputError(f"{self.name} takes a JSON file with the fields y and sigma, not a table")
        y, sigma = (np.array((_RUBIN if data is None else data)[key], dtype=float, ndmin=1) for key in _RUBIN)
        if y.ndim != 1 or y.shape != sigma.shape or not (np.isfinite(y + sigma).all() and (sigma > 0).all()):
            raise InputError(f"{self.name} needs a finite y and a positive sigma for each school")
        return _Schools(y, sigma**-2, self.centered)

    @staticmethod
    def potential_and_gradient(x: Array, schools: _Schools, out: Array) -> float:
        count, y, precision = schools.y.size, schools.y, schools.precision
        mu, log_tau = x[count], x[count + 1]
        tau = exp(log_tau)
        squares, of_mu, of_tau = 0.0, 0.0, 0.0
        if schools.centered:
            for j in range(count):
                z, miss = (x[j] - mu) / tau, (x[j] - y[j]) * precision[j]
                out[j] = z / tau + miss
                squares, of_mu, of_tau = squares + z * z + miss * (x[j] - y[j]), of_mu - z / tau, of_tau + 1 - z * z
            squares += 2 * count * log_tau
        else:
            for j in range(count):
                off = mu + tau * x[j] - y[j]
                miss = off * precision[j]
                out[j] = x[j] + tau * miss
                squares, of_mu, of_tau = squares + x[j] ** 2 + miss * off, of_mu + miss, of_tau + tau * x[j] * miss
        cauchy = 1 + tau * tau / 25
        out[count], out[count + 1] = of_mu + mu / 25, of_tau + 1 - 2 / cauchy
        return squares / 2 + mu * mu / 50 + log(cauchy) - log_tau

    @staticmethod
    def values(x: Array, schools: _Schools, out: Array) -> None:
        count = schools.y.size
        mu, tau = x[count], exp(x[count + 1])
        for j in range(count):
            out[j] = x[j] if schools.centered else mu + tau * x[j]
        out[count], out[count + 1] = mu, tau

    def _given_tau(self, data: Any, tau: Array) -> tuple[Array, Array, Array, Array, Array]:
        """For a column of tau: its log-density on log tau, mu's mean and variance, and theta's pull and variance."""
        y, precision, _ = self.prepare(data)
        weights = 1 / (1 / precision + tau**2)
        variance = 1 / (weights.sum(axis=1, keepdims=True) + 1 / 25)
        mean = variance * (weights * y).sum(axis=1, keepdims=True)
        fit = (np.log(weights) - weights * (y - mean) ** 2).sum(axis=1, keepdims=True) - mean**2 / 25
        log_density = (fit + np.log(variance)) / 2 - np.log1p(tau**2 / 25) + np.log(tau)
        return log_density[:, 0], mean, variance, tau**2 * weights, tau**2 * weights / precision

    def moments(self, data: Any) -> Moments | None:
        """Given tau all else is Gaussian, so one sum over log tau gives them."""
        y, tau = self.prepare(data).y, np.exp(np.linspace(-40, 60, 20_001))[:, None]
        if y.size < 4:  # The fourth moment of tau does not exist.
            return None
        log_density, mean, variance, pull, spread = self._given_tau(data, tau)
        mass = np.exp(log_density - log_density.max())
        m = np.hstack([pull * y + (1 - pull) * mean, mean, tau])
        v = np.hstack([spread + (1 - pull) ** 2 * variance, variance, 0 * tau])
        first, second, fourth = (mass @ each / mass.sum() for each in (m, m**2 + v, m**4 + 6 * m**2 * v + 3 * v**2))
        variances = mass @ ((m - first) ** 2 + v) / mass.sum()
        return Moments(first, variances, fourth - second**2, 1e-11 * np.sqrt(variances), 1e-11 * variances)

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        """Log tau comes from its distribution function on a fine grid, and the rest from their Gaussian laws."""
        y, grid = self.prepare(data).y, np.linspace(-25, 35, 60_001)
        log_density = self._given_tau(data, np.exp(grid)[:, None])[0]
        mass = np.exp(log_density - log_density.max())
        log_tau = np.interp(rng.random(count) * mass.sum(), np.cumsum(mass) - mass / 2, grid)[:, None]
        _, mean, variance, pull, spread = self._given_tau(data, np.exp(log_tau))
        mu = mean + np.sqrt(variance) * rng.standard_normal((count, 1))
        offsets = pull * (y - mu) + np.sqrt(spread) * rng.standard_normal((count, y.size))
        return np.hstack([mu + offsets if self.centered else offsets / np.exp(log_tau), mu, log_tau])
