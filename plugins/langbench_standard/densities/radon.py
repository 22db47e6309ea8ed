"""Gelman and Hill's multilevel regression of radon in houses, as in the Inference Gym."""

from typing import Any, NamedTuple

import numpy as np

from langbench.plugin import Array, Density, InputError, Moments, indexed, log
from langbench_standard.densities.fields import field
from langbench_standard.densities.scales import ScaleGrid, positive, unconstrained

_COLUMNS = ("log_uranium", "floor", "floor_by_county", "log_radon")
_MOST_COUNTIES = 99_000
_MOST_EXACT_COUNTIES = 3000


class _Counties(NamedTuple):
    """The sufficient statistics, so that a gradient costs nothing for each house."""

    houses: Array
    means: Array
    """Of the three covariates and the response: four rows, with a column for each county."""
    within: Array
    """R, where R'R is the scatter of those four about their counties' means."""


class Radon(Density):
    """log_radon ~ N(covariates . weight + county_effect, s). It is hard for the funnel of the effects' own scale.

    The effects are N(m, tau) and centred. m and the weights are N(0, 1); tau and s are half-normal, through softplus.
    The data are `county` (from 0), `log_uranium`, `floor`, `floor_by_county` and `log_radon`, and optionally `J`.
    """

    name = "radon"

    def dimension(self, data: Any) -> int:
        return self.prepare(data).houses.size + 6

    def names(self, data: Any) -> list[str]:
        effects = indexed("county_effect", self.dimension(data) - 6)
        return ["county_effect_mean", "county_effect_scale", *effects, *indexed("weight", 3), "log_radon_scale"]

    def simulate(self, rng: np.random.Generator) -> dict[str, Any]:
        houses = np.ceil(np.exp(rng.normal(1.7, 1.0, 85))).astype(int)
        county = np.repeat(np.arange(houses.size), houses)
        floor = (rng.random(county.size) < 0.17).astype(float)
        uranium, share = rng.normal(0, 0.4, houses.size)[county], (np.bincount(county, floor) / houses)[county]
        mean = rng.normal(1.4, 0.25, houses.size)[county] + 0.7 * uranium - 0.7 * floor + 0.4 * share
        columns = np.round([uranium, floor, share, rng.normal(mean, 0.75)], 6)
        return {"J": houses.size, "county": county, **dict(zip(_COLUMNS, columns, strict=True))}

    def prepare(self, data: Any) -> _Counties:
        county, columns = field(self, data, "county"), [field(self, data, key) for key in _COLUMNS]
        for key, column in zip(_COLUMNS, columns, strict=True):
            if column.size != county.size:
                raise InputError(f"the field county has {county.size:,} houses, but {key} has {column.size:,}")
        count = float(field(self, data, "J", 0)) if "J" in data else county.max() + 1
        if (bad := (county % 1 != 0) | (county < 0) | (county >= count)).any():
            raise InputError(
                f"{self.name} numbers counties from 0 to J - 1 = {count - 1:g}, but house {bad.argmax() + 1} is in "
                f"county {county[bad.argmax()]:g}"
            )
        if count % 1 or count > _MOST_COUNTIES:
            raise InputError(f"{self.name} takes a whole number of counties up to {_MOST_COUNTIES:,}, not {count:g}")
        index = county.astype(int)
        houses = np.bincount(index, minlength=int(count)).astype(float)
        means = np.array([np.bincount(index, column, houses.size) for column in columns]) / np.maximum(houses, 1)
        deviations = np.vstack([(columns - means[:, index]).T, np.zeros((4, 4))])
        return _Counties(houses, means, np.ascontiguousarray(np.linalg.qr(deviations, mode="r")))

    @staticmethod
    def potential_and_gradient(x: Array, counties: _Counties, out: Array) -> float:
        houses, means, within, count = counties.houses, counties.means, counties.within, counties.houses.size
        (tau, tau_slope, tau_jacobian), (s, s_slope, s_jacobian) = positive(x[1]), positive(x[count + 5])
        m, w0, w1, w2, effects, of_effects = x[0], x[count + 2], x[count + 3], x[count + 4], x[2:], out[2:]
        stiffness, precision = 1 / (tau * tau), 1 / (s * s)
        total, offsets, spread, misses, of_w0, of_w1, of_w2 = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for j in range(count):
            miss, offset = (
                effects[j] + w0 * means[0, j] + w1 * means[1, j] + w2 * means[2, j] - means[3, j],
                effects[j] - m,
            )
            pull = houses[j] * miss
            total, offsets, spread, misses = (
                total + houses[j],
                offsets + offset,
                spread + offset**2,
                misses + pull * miss,
            )
            of_w0, of_w1, of_w2 = of_w0 + pull * means[0, j], of_w1 + pull * means[1, j], of_w2 + pull * means[2, j]
            of_effects[j] = precision * pull + stiffness * offset
        for k in range(4):
            miss = w0 * within[k, 0] + w1 * within[k, 1] + w2 * within[k, 2] - within[k, 3]
            misses += miss * miss
            of_w0, of_w1, of_w2 = of_w0 + miss * within[k, 0], of_w1 + miss * within[k, 1], of_w2 + miss * within[k, 2]
        spread, misses = spread * stiffness, misses * precision
        out[0], out[1] = m - stiffness * offsets, (tau + (count - spread) / tau + 1) * tau_slope - 1
        out[count + 2], out[count + 3] = w0 + precision * of_w0, w1 + precision * of_w1
        out[count + 4], out[count + 5] = w2 + precision * of_w2, (s + (total - misses) / s + 1) * s_slope - 1
        squares = m * m + w0 * w0 + w1 * w1 + w2 * w2 + tau * tau + s * s + spread + misses
        return squares / 2 + count * log(tau) + total * log(s) + tau_jacobian + s_jacobian

    @staticmethod
    def values(x: Array, counties: _Counties, out: Array) -> None:
        for j in range(x.size):
            out[j] = x[j]
        out[1], out[-1] = positive(x[1])[0], positive(x[-1])[0]

    def moments(self, data: Any) -> Moments | None:
        """Given the two scales all else is Gaussian, so a sum over a grid of them gives these."""
        if (counties := self.prepare(data)).houses.size > _MOST_EXACT_COUNTIES:
            return None
        rest = _GivenScales(counties)
        return ScaleGrid(rest.log_density).moments(rest.moments)

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array | None:
        if (counties := self.prepare(data)).houses.size > _MOST_EXACT_COUNTIES:
            return None
        rest = _GivenScales(counties)
        return rest.draw(rng, ScaleGrid(rest.log_density).draw(rng, count))


def _in_order(scales: Array, beta: Array, effects: Array) -> Array:
    return np.hstack([beta[:, :1], scales[:, :1], effects, beta[:, 1:], scales[:, 1:]])


class _GivenScales:
    """For each row of (tau, s), the Gaussian law of beta = (m, weight), and of the effects given beta."""

    def __init__(self, counties: _Counties) -> None:
        self._houses = counties.houses
        # With the effects summed out, each county's means and each row of `within` are one observation of beta.
        rows = np.vstack([counties.means.T, counties.within])
        self._design = np.column_stack([np.arange(len(rows)) < self._houses.size, rows[:, :3]])
        self._y = rows[:, 3]

    def _beta(self, scales: Array) -> tuple[Array, Array, Array, Array]:
        """The observations' precisions, beta's mean, a root of its covariance, and its precision's eigenvalues."""
        tau, s, design = scales[:, :1], scales[:, 1:], self._design
        weights = np.hstack([self._houses / (self._houses * tau**2 + s**2), np.tile(s**-2, 4)])
        outer = (design[:, :, None] * design[:, None, :]).reshape(-1, 16)
        spectrum, axes = np.linalg.eigh((weights @ outer).reshape(-1, 4, 4))
        spectrum = 1 + np.maximum(spectrum, 0.0)
        root = axes / np.sqrt(spectrum)[:, None, :]
        mean = np.einsum("nik,nk->ni", root, np.einsum("nik,ni->nk", root, (weights * self._y) @ design))
        return weights, mean, root, spectrum

    def _effects(self, scales: Array, weights: Array, beta: Array) -> tuple[Array, Array, Array]:
        """Their means and variances given beta, and how far each is pulled from m to its county's own data."""
        pulls, tau, s = scales[:, :1] ** 2 * weights[:, :-4], scales[:, :1], scales[:, 1:]
        means = beta[:, :1] + pulls * (self._y - beta @ self._design.T)[:, :-4]
        return means, (tau * s) ** 2 / (self._houses * tau**2 + s**2), pulls

    def log_density(self, scales: Array) -> Array:
        weights, beta, _, spectrum = self._beta(scales)
        misfit = (weights * (self._y - beta @ self._design.T) ** 2).sum(axis=1) + (beta**2).sum(axis=1)
        volume = np.log(spectrum).sum(axis=1) + np.log1p(self._houses * (scales[:, :1] / scales[:, 1:]) ** 2).sum(
            axis=1
        )
        prior = (np.log(scales) - scales**2 / 2).sum(axis=1)
        return prior - (misfit + volume) / 2 - self._houses.sum() * np.log(scales[:, 1])

    def moments(self, scales: Array) -> tuple[Array, Array]:
        weights, beta, root, _ = self._beta(scales)
        means, variances, pulls = self._effects(scales, weights, beta)
        variances += ((root[:, :1] - pulls[:, :, None] * (self._design[:-4] @ root)) ** 2).sum(axis=2)
        return _in_order(scales, beta, means), _in_order(0 * scales, (root**2).sum(axis=2), variances)

    def draw(self, rng: np.random.Generator, scales: Array) -> Array:
        weights, beta, root, _ = self._beta(scales)
        beta += np.einsum("nik,nk->ni", root, rng.standard_normal(beta.shape))
        means, variances, _ = self._effects(scales, weights, beta)
        return _in_order(unconstrained(scales), beta, rng.normal(means, np.sqrt(variances)))
