"""A random walk that is seen through noise, with both scales unknown, as in the Inference Gym."""

from typing import Any, NamedTuple

import numpy as np

from langbench.plugin import Array, Density, InputError, Moments, indexed, log
from langbench_standard.densities.fields import field
from langbench_standard.densities.scales import ScaleGrid, positive, unconstrained

_MOST_EXACT_TIMES = 1000


class _Series(NamedTuple):
    y: Array
    seen: Array
    """1 where y was observed, and 0 elsewhere."""
    observations: float


class BrownianMotion(Density):
    """locs[t] ~ N(locs[t - 1], a) and y[t] ~ N(locs[t], b). It is hard because either scale can close a funnel.

    log a and log b are N(0, 2), and chains move on them through softplus. The data are `y`, with null where it is
    missing.
    """

    name = "brownian_motion"

    def dimension(self, data: Any) -> int:
        return self.prepare(data).y.size + 2

    def names(self, data: Any) -> list[str]:
        return ["innovation_noise_scale", "observation_noise_scale", *indexed("locs", self.dimension(data) - 2)]

    def simulate(self, rng: np.random.Generator) -> dict[str, Any]:
        y = np.cumsum(0.1 * rng.standard_normal(30)) + 0.15 * rng.standard_normal(30)
        return {"y": [None if 10 <= t < 20 else value for t, value in enumerate(y.round(6).tolist())]}

    def prepare(self, data: Any) -> _Series:
        y = field(self, data, "y", gaps=True)
        if not (seen := ~np.isnan(y)).any():
            raise InputError(f"{self.name} needs at least one value of y that is not null")
        return _Series(np.nan_to_num(y), seen.astype(float), float(seen.sum()))

    @staticmethod
    def potential_and_gradient(x: Array, series: _Series, out: Array) -> float:
        (a, a_slope, a_jacobian), (b, b_slope, b_jacobian) = positive(x[0]), positive(x[1])
        y, seen, count = series.y, series.seen, series.y.size
        locs, later, of_locs, of_later = x[2:], x[3:], out[2:], out[3:]
        stiffness, precision, moves, misses = 1 / (a * a), 1 / (b * b), locs[0] ** 2, 0.0
        for t in range(count):
            miss = seen[t] * (locs[t] - y[t])
            misses += miss * miss
            of_locs[t] = precision * miss
        of_locs[0] += stiffness * locs[0]
        for t in range(count - 1):
            moves += (later[t] - locs[t]) ** 2
            of_later[t] += stiffness * (later[t] - locs[t])
        for t in range(count - 1):
            of_locs[t] -= stiffness * (later[t] - locs[t])
        moves, misses, log_a, log_b = moves * stiffness, misses * precision, log(a), log(b)
        out[0] = (count + 1 + log_a / 4 - moves) * a_slope / a + a_slope - 1
        out[1] = (series.observations + 1 + log_b / 4 - misses) * b_slope / b + b_slope - 1
        scales = (count + 1 + log_a / 8) * log_a + (series.observations + 1 + log_b / 8) * log_b
        return (moves + misses) / 2 + scales + a_jacobian + b_jacobian

    @staticmethod
    def values(x: Array, series: _Series, out: Array) -> None:
        for j in range(x.size):
            out[j] = x[j]
        out[0], out[1] = positive(x[0])[0], positive(x[1])[0]

    def moments(self, data: Any) -> Moments | None:
        """Given the two scales the path is Gaussian, so a sum over a grid of them gives these."""
        if (series := self.prepare(data)).y.size > _MOST_EXACT_TIMES:
            return None
        path = _GivenScales(series)
        return ScaleGrid(path.log_density).moments(path.moments)

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array | None:
        if (series := self.prepare(data)).y.size > _MOST_EXACT_TIMES:
            return None
        path = _GivenScales(series)
        scales = ScaleGrid(path.log_density).draw(rng, count)
        return np.hstack([unconstrained(scales), path.draw(rng, scales)])


class _GivenScales:
    """The Gaussian law of the path for each row of scales, on the axes in which the observations are independent."""

    def __init__(self, series: _Series) -> None:
        self._times, self._seen = np.arange(1.0, series.y.size + 1), series.seen > 0
        covariance = np.minimum.outer(self._times[self._seen], self._times)
        self._spectrum, self._axes = np.linalg.eigh(covariance[:, self._seen])
        self._y, self._links = series.y[self._seen] @ self._axes, self._axes.T @ covariance

    def _variances(self, scales: Array) -> Array:
        return scales[:, :1] ** 2 * self._spectrum + scales[:, 1:] ** 2

    def log_density(self, scales: Array) -> Array:
        variances = self._variances(scales)
        return -(np.log(variances) + self._y**2 / variances).sum(axis=1) / 2 - (np.log(scales) ** 2).sum(axis=1) / 8

    def moments(self, scales: Array) -> tuple[Array, Array]:
        gains = scales[:, :1] ** 2 / self._variances(scales)
        variances = scales[:, :1] ** 2 * np.maximum(self._times - gains @ self._links**2, 0.0)
        return np.hstack([scales, (gains * self._y) @ self._links]), np.hstack([0 * scales, variances])

    def draw(self, rng: np.random.Generator, scales: Array) -> Array:
        """A path from the prior, corrected by how far its own noisy observations are from y."""
        free = scales[:, :1] * rng.standard_normal((len(scales), self._times.size)).cumsum(axis=1)
        noise = scales[:, 1:] * rng.standard_normal((len(scales), self._y.size))
        misses = self._y - free[:, self._seen] @ self._axes - noise
        return free + (scales[:, :1] ** 2 / self._variances(scales) * misses) @ self._links
