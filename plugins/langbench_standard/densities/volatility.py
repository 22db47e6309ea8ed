"""Stochastic volatility of daily returns (Kim, Shephard and Chib, 1998), as in the Inference Gym."""

import math
from typing import Any

import numpy as np

from langbench.plugin import Array, Density, InputError, exp, indexed, log
from langbench_standard.densities.fields import field
from langbench_standard.densities.scales import positive


def _autoregress(x: Array, out: Array) -> None:
    """Write the stationary path that has x's persistence and unit shocks."""
    persistence, shocks = math.tanh(x[0] / 2), x[3:]
    level = out[0] = shocks[0] * np.cosh(x[0] / 2)
    for t in range(1, shocks.size):
        level = out[t] = persistence * level + shocks[t]


class Volatility(Density):
    """Each return is N(0, exp(h / 2)), and h is an autoregression. It is hard because h's parameters move every day.

    (persistence + 1) / 2 ~ Beta(20, 1.5), the mean ~ Cauchy(0, 5) and the shocks' scale ~ half-Cauchy(2), through
    softplus. Chains move on the standardised shocks. The data are prices, `close`, whose log-returns are centred.
    """

    name = "volatility"

    def dimension(self, data: Any) -> int:
        return self.prepare(data).size + 3

    def names(self, data: Any) -> list[str]:
        days = indexed("log_volatility", self.dimension(data) - 3)
        return ["persistence_of_volatility", "mean_log_volatility", "white_noise_shock_scale", *days]

    def simulate(self, rng: np.random.Generator) -> dict[str, Any]:
        path = np.empty(250)
        _autoregress(np.append([2 * math.atanh(0.9), 0, 0], rng.standard_normal(path.size)), path)
        returns = np.exp((0.4 * path - 9.5) / 2) * rng.standard_normal(path.size)
        return {"close": (1000 * np.exp(np.append(0, returns.cumsum()))).round(4)}

    def prepare(self, data: Any) -> Array:
        """The squares of the centred returns."""
        close = field(self, data, "close")
        if (bad := close <= 0).any():
            raise InputError(
                f"{self.name} needs positive prices, but close is {close[bad][0]:g} on day {bad.argmax() + 1}"
            )
        returns = np.diff(np.log(close))
        if close.size < 3 or np.ptp(returns) < 1e-13:
            raise InputError(f"{self.name} needs at least three prices, with returns that are not all the same")
        return (returns - returns.mean()) ** 2

    def guess(self, data: Any) -> Array:
        squares = self.prepare(data)
        return np.append([2.0, math.log(squares.mean()), -1.0], np.zeros(squares.size))

    @staticmethod
    def potential_and_gradient(x: Array, squares: Array, out: Array) -> float:
        u, mean, shocks, of_shocks, days = x[0], x[1], x[3:], out[3:], squares.size
        (scale, slope, jacobian), (above, share, below) = positive(x[2]), positive(u)
        path, persistence = np.empty(days), math.tanh(u / 2)
        _autoregress(x, path)
        total, of_mean, of_scale = 0.0, 0.0, 0.0
        for t in range(days):
            h = mean + scale * path[t]
            misfit = squares[t] * exp(-h)
            total += h + misfit + shocks[t] ** 2
            pull = of_shocks[t] = (1 - misfit) / 2
            of_mean, of_scale = of_mean + pull, of_scale + pull * path[t]
        carried, of_persistence = 0.0, 0.0
        for t in range(days - 1, -1, -1):
            of_persistence += carried * path[t]
            carried = persistence * carried + of_shocks[t]
            of_shocks[t] = scale * carried + shocks[t]
        of_shocks[0] = scale * carried * np.cosh(u / 2) + shocks[0]
        out[0] = (
            scale * (of_persistence * (1 - persistence**2) + carried * path[0] * persistence) / 2 + 21.5 * share - 20
        )
        out[1] = of_mean + 2 * mean / (25 + mean * mean)
        out[2] = (of_scale + 2 * scale / (4 + scale * scale) + 1) * slope - 1
        return total / 2 + 20 * below + 1.5 * above + log((25 + mean * mean) * (4 + scale * scale)) + jacobian

    @staticmethod
    def values(x: Array, squares: Array, out: Array) -> None:
        mean, scale, path = x[1], positive(x[2])[0], out[3:]
        _autoregress(x, path)
        for t in range(path.size):
            path[t] = mean + scale * path[t]
        out[0], out[1], out[2] = math.tanh(x[0] / 2), mean, scale
