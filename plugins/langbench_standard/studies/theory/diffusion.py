"""The Langevin diffusion in one dimension, solved on a grid: no sampling noise and no time step."""

import math
from dataclasses import dataclass

import numpy as np

from langbench.plugin import Array, Marginal, Positive, Posterior, Run, Unfit, Vector
from langbench_standard.estimators.cesaro import Cesaro
from langbench_standard.studies.theory.claims import Theory

_RISE = 40.0
_START_RISE = 12 * math.log(10)
"""The start is kept where the posterior is above 1e-12 of its peak: beyond, rounding would swamp the solution."""


class FromGaussian(Theory):
    """A kind that starts the diffusion from independent Gaussians."""

    start_mean: Vector | None = None
    """By default 4 sd from the mode, on the side of the longer tail."""
    start_sd: Positive | None = None
    """By default a third of the posterior's."""
    times: tuple[Positive, ...] = ()
    """By default, multiples of the relaxation time."""

    def start(self) -> dict[str, object]:
        """Return the start and the times as a case's settings."""
        return {"start_mean": self.start_mean, "start_sd": self.start_sd, "times": sorted(set(self.times))}


def gaussian_start(run: Run, mean: Vector | None, sd: float | None) -> tuple[Array, Array]:
    """Each coordinate's mean and sd, with the defaults filled in."""
    if isinstance(mean, tuple | list) and len(mean) != run.p:
        raise Unfit(f"`start_mean` has {len(mean)} values, but p is {run.p}.")
    geometry = run.geometry
    sds = np.sqrt(geometry.variances)
    side = np.where(geometry.skewness > 0, -1, 1) if geometry.axes is None else 1
    return np.full(run.p, run.mode + 4 * side * sds if mean is None else mean), np.full(run.p, sd or sds / 3)


def unmetered_run(posterior: Posterior, rng: np.random.Generator) -> Run:
    """Make a run on the exact model, with no budget: these kinds study the diffusion, not what a method pays."""
    return Run(posterior.metered().with_model(posterior.model.exact), rng, Cesaro())


def support(marginal: Marginal) -> tuple[float, float]:
    """The values of z between which the density is above exp(-40) of its peak."""
    low, high = np.arcsinh(marginal.edges[[0, -1]])
    z = np.sinh(np.linspace(low, high, 1000))
    inside = np.flatnonzero(marginal.rise(z) < _RISE)
    return z[max(inside[0] - 1, 0)], z[min(inside[-1] + 1, z.size - 1)]


def jump_rates(potential: Array, spacing: float) -> tuple[Array, Array]:
    """Return the rates to the right and left across each gap. Scharfetter and Gummel's are right at any slope."""
    from scipy.special import exprel

    rises = np.diff(potential)
    return 1 / (exprel(rises) * spacing**2), 1 / (exprel(-rises) * spacing**2)


def wasserstein(difference: Array, spacing: float) -> float:
    """W1 between two laws on a grid, from the difference of their probabilities."""
    return float(spacing * np.abs(np.cumsum(difference)).sum())


@dataclass(frozen=True)
class Spectrum:
    """The generator on a uniform grid. A law is root * (modes @ weights), and each weight decays at its rate."""

    nodes: Array
    root: Array
    """The square roots of the posterior's probabilities."""
    rates: Array
    modes: Array

    @classmethod
    def of(cls, marginal: Marginal, size: int) -> "Spectrum":
        from scipy.linalg import eigh_tridiagonal

        z, spacing = np.linspace(*support(marginal), size, retstep=True)
        potential = np.minimum(marginal.rise(z), 10 * _RISE)
        right, left = jump_rates(potential, float(spacing) * marginal.width)
        rates, modes = eigh_tridiagonal(np.append(right, 0) + np.append(0, left), -np.sqrt(right * left))
        root = np.exp(-potential / 2) / math.sqrt(np.exp(-potential).sum())
        rates[0], modes[:, 0] = 0.0, root
        return cls(marginal.mode + marginal.width * z, root, rates, modes)

    def weights(self, mean: float, sd: float) -> Array:
        """Expand a Gaussian start in the modes. The squares of all weights but the first add up to J_0."""
        spacing = self.nodes[1] - self.nodes[0]
        if sd < spacing:
            raise Unfit(f"the start is narrower than the grid. Use a `start_sd` of at least {1.1 * spacing:.2g}.")
        law = np.exp(-(((self.nodes - mean) / sd) ** 2) / 2) * spacing / (sd * math.sqrt(2 * math.pi))
        law *= self.root > self.root.max() * math.exp(-_START_RISE / 2)
        if law.sum() < 0.999:
            raise Unfit(
                f"the start N({mean:.3g}, {sd:.3g}²) reaches where the posterior is below 1e-12 of its peak, so that "
                "J_0 is out of reach. Move `start_mean` nearer, lower `start_sd`, or leave both out."
            )
        return (law / law.sum() / self.root) @ self.modes

    def distances(self, weights: Array, time: float) -> Array:
        """W1, total variation, chi-squared and entropy between the law at that time and the posterior."""
        from scipy.special import kl_div

        left = weights[1:] * np.exp(-self.rates[1 : weights.size] * time)
        excess, posterior = self.root * (self.modes[:, 1 : weights.size] @ left), self.root**2
        entropy = kl_div(np.maximum(posterior + excess, 0), posterior).sum()
        w1 = wasserstein(excess, self.nodes[1] - self.nodes[0])
        return np.array([w1, np.abs(excess).sum() / 2, left @ left, entropy])

    def cesaro_errors(self, weights: Array, times: Array) -> Array:
        """The mean square error of the time average up to each time. `weights` of [1] start it stationary."""
        from scipy.special import exprel, gammainc

        centred = self.nodes - self.root**2 @ self.nodes
        along = (centred * self.root) @ self.modes[:, 1:]
        # E f(X_s) f(X_t) sums, over pairs of modes, terms times exp(-before s - after (t - s)).
        terms = weights[:, None] * ((self.modes[:, : weights.size].T * centred) @ self.modes[:, 1:]) * along
        j, k = np.nonzero(np.abs(terms) > 1e-11 * (along @ along))
        terms, gaps, errors = terms[j, k], self.rates[j] - self.rates[k + 1], []
        for time in times:
            x = self.rates * time
            close = np.abs(gaps) < 1e-6 * self.rates[k + 1]
            limit, mean = gammainc(2, x[1:]) / x[1:] ** 2, exprel(-x)
            areas = np.divide(mean[k + 1] - mean[j], gaps * time, out=limit[k], where=~close)
            errors.append(2 * terms @ areas)
        return np.array(errors)
