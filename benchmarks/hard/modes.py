"""Densities with separate modes or a funnel, in up to 200 dimensions. They keep their true moments from langbench."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln, softmax

from langbench.plugin import Array, Density, indexed


@dataclass(frozen=True)
class HardDensity:
    """A density with its data, and the true means and sds of its values."""

    family: str
    density: Any
    data: dict[str, Any]
    mean: Array
    sd: Array
    modes: int = 1
    limits: ClassVar[dict[str, float]] = {"tolerance": 0.05, "max_seconds": 300}

    @property
    def arguments(self) -> dict[str, Any]:
        return {"data": self.data, "density": self.density}


def _mixed(family: str, density: Density, data: Any, weights: Array, means: Array, variances: Array, modes: int) -> Any:
    mean = weights @ means
    return HardDensity(family, density, data, mean, np.sqrt(weights @ (variances + (means - mean) ** 2)), modes)


def _component(x: Array, prepared: Any, k: int, slope: Array) -> float:
    """Minus the log of component k's weighted density at x. Its gradient is written to `slope`."""
    centres, scales, axes, stretches, skews, constants = prepared[:6]
    along = 0.0
    for j in range(x.size):
        slope[j] = (x[j] - centres[k, j]) / scales[k, j]
        along += axes[k, j] * slope[j]
    shrink, potential, back = 1 / stretches[k] - 1, constants[k], 0.0
    for j in range(x.size):
        z = slope[j] + shrink * along * axes[k, j]
        slope[j] = z / skews[k] ** 2 if z > 0 else z
        potential += z * slope[j] / 2
        back += axes[k, j] * slope[j]
    for j in range(x.size):
        slope[j] = (slope[j] + shrink * back * axes[k, j]) / scales[k, j]
    return potential


class SkewMixture(Density):
    """Each component is centre + scales * S z. S stretches along an axis, and z is `skew` times wider above 0."""

    name = "hard_mixture"

    def dimension(self, data: Any) -> int:
        return np.shape(data["centres"])[1]

    def prepare(self, data: Any) -> Any:
        arrays = [np.array(data[key], dtype=float) for key in ("centres", "scales", "axes", "stretches", "skews")]
        p = self.dimension(data)
        volumes = np.log(arrays[1]).sum(axis=1) + np.log(arrays[3]) + p * np.log1p(arrays[4])
        return (*arrays, volumes - np.log(data["weights"]), np.empty_like(arrays[0]), np.empty(len(volumes)))

    @staticmethod
    def potential_and_gradient(x: Array, prepared: Any, out: Array) -> float:
        slopes, potentials = prepared[6], prepared[7]
        for k in range(potentials.size):
            potentials[k] = _component(x, prepared, k, slopes[k])
        least, total = potentials.min(), 0.0
        out[:] = 0.0
        for k in range(potentials.size):
            share = math.exp(least - potentials[k])
            total += share
            for j in range(x.size):
                out[j] += share * slopes[k, j]
        for j in range(x.size):
            out[j] /= total
        return least - math.log(total)

    def mode_of(self, x: Array, data: Any) -> Any:
        prepared = self.prepare(data)
        return int(np.argmin([_component(x, prepared, k, np.empty(x.size)) for k in range(len(data["weights"]))]))

    def work(self, data: Any) -> int:
        return 4 * np.size(data["centres"])


def mixtures(rng: np.random.Generator) -> HardDensity:
    """Two to six skewed, correlated modes of unequal weight and width.

    Nearly every start leads to the widest mode unless the others are about as wide, and the more so the larger p is.
    So the modes' typical widths differ by less in many dimensions, though their shapes and volumes still differ widely.
    """
    count, p = rng.choice([2, 2, 3, 3, 4, 5, 6]), rng.choice([2, 3, 5, 10, 30, 60, 200])
    widths = np.exp(rng.normal(size=(count, 1)) / p**0.7)
    scales = widths * np.exp(0.3 * rng.normal(size=(count, p)))
    directions, axes = (rows / np.linalg.norm(rows, axis=1)[:, None] for rows in rng.normal(size=(2, count, p)))
    centres = rng.choice([10, 20, 50]) * max(1, p**0.5 / 3) * widths * directions
    stretches, skews = 10 ** rng.uniform(-0.7, 1.3, count), np.full(count, rng.choice([1.0, 1.3, 2.0]))
    weights = rng.dirichlet(np.full(count, 2.0))
    data = dict(centres=centres, scales=scales, axes=axes, stretches=stretches, skews=skews, weights=weights)  # noqa: C408
    shift, excess = math.sqrt(2 / math.pi) * (skews[:, None] - 1), stretches[:, None] - 1
    variance = (1 - 2 / math.pi) * (skews[:, None] - 1) ** 2 + skews[:, None]
    means = centres + scales * shift * (1 + excess * axes * axes.sum(axis=1)[:, None])
    variances = scales**2 * variance * (1 + excess * (excess + 2) * axes**2)
    return _mixed("mixtures", SkewMixture(), data, weights, means, variances, count)


class Labelled(Density):
    """Rows from a mixture of unit normals. The means are N(0, `scale`²), and the weights Dirichlet(`alpha`)."""

    name = "hard_labels"

    def dimension(self, data: Any) -> int:
        return 2 * len(data["alpha"]) - 1

    def names(self, data: Any) -> list[str]:
        return [*indexed("mu", len(data["alpha"])), *indexed("w", len(data["alpha"]))]

    def prepare(self, data: Any) -> Any:
        rows, counts, alpha = (np.array(data[key], dtype=float) for key in ("rows", "counts", "alpha"))
        return rows, counts, alpha, float(data["scale"]), np.empty(alpha.size), np.empty(alpha.size)

    @staticmethod
    def potential_and_gradient(x: Array, prepared: Any, out: Array) -> float:
        rows, counts, alpha, scale, logits, terms = prepared
        size = alpha.size
        logits[:-1], logits[-1] = x[size:], 0.0
        normaliser, total = _log_sum_exp(logits), alpha.sum() + counts.sum()
        potential = total * normaliser
        for k in range(size):
            potential += (x[k] / scale) ** 2 / 2 - alpha[k] * logits[k]
            out[k] = x[k] / scale**2
            if k < size - 1:
                out[size + k] = total * math.exp(logits[k] - normaliser) - alpha[k]
        for i in range(rows.size):
            for k in range(size):
                terms[k] = logits[k] - (x[k] - rows[i]) ** 2 / 2
            row = _log_sum_exp(terms)
            potential -= counts[i] * row
            for k in range(size):
                share = counts[i] * math.exp(terms[k] - row)
                out[k] += share * (x[k] - rows[i])
                if k < size - 1:
                    out[size + k] -= share
        return potential

    @staticmethod
    def values(x: Array, prepared: Any, out: Array) -> None:
        size = prepared[2].size
        out[:-1], out[-1] = x, 0.0
        normaliser = _log_sum_exp(out[size:])
        for k in range(size, 2 * size):
            out[k] = math.exp(out[k] - normaliser)

    def mode_of(self, x: Array, data: Any) -> Any:
        """Which cluster of rows each mean is nearest to, if they all differ."""
        nearest = tuple(np.abs(x[: len(data["rows"]), None] - data["rows"]).argmin(axis=1))
        return nearest if len(set(nearest)) == len(nearest) else None

    def work(self, data: Any) -> int:
        return 40 * len(data["alpha"]) ** 2


def _log_sum_exp(terms: Array) -> float:
    top, total = terms.max(), 0.0
    for term in terms:
        total += math.exp(term - top)
    return top + math.log(total)


def label_switching(rng: np.random.Generator) -> HardDensity:
    """The rows take as many values as there are components, so that every way to share them out can be summed."""
    size = rng.choice([2, 2, 3])
    rows = np.cumsum(rng.uniform(3, 9, size))
    rows += rng.normal(0, 2) - rows.mean()
    counts, alpha = rng.integers(3, 40 if size == 2 else 10, size), rng.choice([1.0, 2.0, 4.0], size)
    scale = rng.choice([5.0, 10.0])
    splits = [[way for way in itertools.product(range(n + 1), repeat=size) if sum(way) == n] for n in counts]
    shared = np.array(list(itertools.product(*splits)))
    taken, sums = shared.sum(axis=1), rows @ shared
    precisions, posterior = taken + scale**-2, taken + alpha
    each = gammaln(posterior) + sums**2 / precisions / 2 - np.log(precisions) / 2 - gammaln(shared + 1).sum(axis=1)
    total = alpha.sum() + counts.sum()
    w = posterior / total
    means, variances = np.hstack([sums / precisions, w]), np.hstack([1 / precisions, w * (1 - w) / (total + 1)])
    data = {"rows": rows, "counts": counts, "alpha": alpha, "scale": scale}
    return _mixed(
        "label switching", Labelled(), data, softmax(each.sum(axis=1)), means, variances, math.factorial(size)
    )


class Centred(Density):
    """y[j] ~ N(theta[j], noise²) and theta[j] ~ N(mu, tau²), with mu ~ N(0, 5²) and log tau ~ N(0, scale²)."""

    name = "hard_centred"

    def dimension(self, data: Any) -> int:
        return len(data["y"]) + 2

    def prepare(self, data: Any) -> Any:
        return np.array(data["y"], dtype=float), float(data["noise"]), float(data["scale"])

    @staticmethod
    def potential_and_gradient(x: Array, prepared: Any, out: Array) -> float:
        y, noise, scale = prepared
        precision = math.exp(-2 * x[0])
        potential = y.size * x[0] + (x[0] / scale) ** 2 / 2 + x[1] ** 2 / 50
        out[0], out[1] = y.size + x[0] / scale**2, x[1] / 25
        for j in range(y.size):
            offset, residual = x[j + 2] - x[1], (x[j + 2] - y[j]) / noise
            potential += precision * offset**2 / 2 + residual**2 / 2
            out[0] -= precision * offset**2
            out[1] -= precision * offset
            out[j + 2] = precision * offset + residual / noise
        return potential


def funnels(rng: np.random.Generator) -> HardDensity:
    """Given tau all is normal, which leaves a sum over a fine grid. With loud noise it is Neal's funnel."""
    groups, noise, scale = rng.choice([3, 8, 15, 28]), rng.choice([1.0, 4.0, 15.0]), rng.choice([1.0, 1.5])
    y = rng.normal(0, math.hypot(noise, rng.choice([0.3, 1, 3])), groups)
    log_tau = np.linspace(-9 * scale, 9 * scale, 2001)[:, None]
    spread = np.exp(2 * log_tau) + noise**2
    mu_variance = 1 / (groups / spread + 1 / 25)
    mu, own = mu_variance * y.sum() / spread, np.exp(2 * log_tau) / spread
    twice = (
        np.log(mu_variance) + mu**2 / mu_variance - groups * np.log(spread) - y @ y / spread - (log_tau / scale) ** 2
    )
    means = np.hstack([log_tau, mu, own * y + (1 - own) * mu])
    variances = np.hstack([0 * mu, mu_variance, np.tile(own * noise**2 + (1 - own) ** 2 * mu_variance, groups)])
    data = {"y": y, "noise": noise, "scale": scale}
    return _mixed("funnels", Centred(), data, softmax(twice[:, 0] / 2), means, variances, 1)


FAMILIES = (mixtures, label_switching, mixtures, funnels)


def generate(index: int) -> HardDensity:
    """The families take turns, and the index is the seed."""
    return FAMILIES[index % len(FAMILIES)](np.random.default_rng(index))
