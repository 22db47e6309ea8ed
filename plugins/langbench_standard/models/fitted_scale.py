"""The posterior of a linear regression whose noise has an unknown sd, sigma, with a prior density of 1 / sigma."""

import math
from typing import NamedTuple

import numpy as np

from langbench.plugin import Array, Moments, Prior
from langbench_standard.models.design import r_factor
from langbench_standard.models.least_squares import LeastSquares

_EPSILON = float(np.finfo(float).eps)
_NEGLIGIBLE = 36.0
"""A log-density this far below its peak is negligible."""
_REWEIGHTINGS = 12


class _Slice(NamedTuple):
    """The coefficients' posterior at one value of log sigma, as a normal law."""

    log_sigma: float
    log_mass: float
    offset: Array
    """Its mean, less the centre of the least-squares fit."""
    root: Array
    """A square root of its covariance."""


def moments(fit: LeastSquares, n: int, prior: Prior) -> Moments | None:
    """Find the moments of the coefficients and sigma: Student's under a flat prior, by quadrature under a normal."""
    if prior.bounds() == (0.0, 0.0) and not prior.proper:
        return _student(fit, n)
    if not _is_normal(prior):
        return None
    slices, weights = _mixture(fit, n, prior)
    means = np.array([np.append(part.offset, math.exp(part.log_sigma)) for part in slices])
    within = np.array([np.append((part.root**2).sum(axis=1), 0.0) for part in slices])
    mean = weights @ means
    variance = weights @ (within + (means - mean) ** 2)
    heaviest = slices[int(weights.argmax())]
    return _with_rounding(fit, n, mean + np.append(fit.centre, 0.0), variance, heaviest.root, heaviest.log_sigma, 1e-8)


def approximation(fit: LeastSquares, n: int, prior: Prior) -> tuple[Array, Array]:
    """Approximate the mean of the coefficients and log sigma, and a root of their covariance."""
    slices, weights = _mixture(fit, n, prior)
    means = np.array([np.append(part.offset, part.log_sigma) for part in slices])
    mean = weights @ means
    factor = r_factor(np.sqrt(weights)[:, None] * (means - mean))
    for weight, part in zip(weights, slices, strict=True):
        factor = r_factor(np.vstack([factor, np.pad(math.sqrt(weight) * part.root.T, ((0, 0), (0, 1)))]))
    return mean + np.append(fit.centre, 0.0), factor.T


def _student(fit: LeastSquares, n: int) -> Moments:
    from scipy.special import poch

    freedom, inverse = n - fit.centre.size, np.linalg.inv(fit.factor)
    mean_square = fit.remainder / (freedom - 2)
    sigma = math.sqrt(fit.remainder / 2) / poch((freedom - 1) / 2, 0.5)
    # For many rows the difference would cancel, and the first terms of its series serve instead.
    sigma_variance = (
        mean_square - sigma**2 if freedom < 10**5 else mean_square * (1 / (2 * freedom) + 7 / (8 * freedom**2))
    )
    mean = np.append(fit.centre + inverse @ fit.rotated_residual, sigma)
    variance = np.append(mean_square * (inverse**2).sum(axis=1), sigma_variance)
    return _with_rounding(fit, n, mean, variance, sigma * inverse, math.log(sigma), 1e-9)


def _with_rounding(
    fit: LeastSquares, n: int, mean: Array, variance: Array, root: Array, log_sigma: float, least: float
) -> Moments:
    """Attach the error that rounding the data would cause, as a share of each sd that is at least `least`."""
    reach = np.abs(mean[:-1]) + math.sqrt(n) * np.linalg.norm(root, axis=1)
    share = least + 4 * _EPSILON * float((np.abs(fit.factor) @ reach).max()) / math.exp(log_sigma)
    return Moments(mean, variance, error=share * np.sqrt(variance), variance_error=2 * share * variance)


def _is_normal(prior: Prior) -> bool:
    least, greatest = prior.bounds()
    return least == greatest > 0 and prior.du(0.0, prior.shape()) == 0


def _mixture(fit: LeastSquares, n: int, prior: Prior) -> tuple[list[_Slice], Array]:
    """Evenly spaced slices and their weights, wherever there is mass. A prior far from the data gives two modes."""
    p = fit.centre.size
    loc, _ = prior.placement(p)
    at_prior = ((fit.factor @ (loc - fit.centre) - fit.rotated_residual) ** 2).sum() * prior.proper
    low, high = (math.log((fit.remainder + extra) / n) / 2 for extra in (0.0, at_prior))
    spacing, first = 0.5, low - 2.5
    found: dict[float, _Slice] = {}

    def log_height(node: float) -> float:
        """The integrand of the second moments, which has the longest tail, or the density if that is larger."""
        if node not in found:
            found[node] = _slice(fit, n, prior, first + node)
        top = max(found.values(), key=lambda part: part.log_mass)
        return found[node].log_mass - top.log_mass + 2 * max(found[node].log_sigma - top.log_sigma, 0.0)

    nodes = [0.0]
    while log_height(nodes[-1]) > -_NEGLIGIBLE or (first + nodes[-1] < high + 1 and len(nodes) < 1500):
        nodes.append(nodes[-1] + spacing)
    # The density's logarithm has a curvature of about 2 n at a peak, which bounds what can hide between two nodes.
    while True:
        nodes = [node for node in nodes if log_height(node) > -_NEGLIGIBLE - 2 * n * spacing**2]
        if spacing < min(0.6 / math.sqrt(2 * n), 0.2):
            break
        spacing /= 2
        nodes = sorted({node + side * spacing for node in nodes for side in (-1, 0, 1)})
    logs = np.array([found[node].log_mass for node in nodes])
    weights = np.exp(logs - logs.max())
    return [found[node] for node in nodes], weights / weights.sum()


def _slice(fit: LeastSquares, n: int, prior: Prior, log_sigma: float) -> _Slice:
    """Fix sigma, and fit a normal law. A prior that is not normal is replaced by one with its slope at the mode."""
    p, shape = fit.centre.size, prior.shape()
    loc, scale = prior.placement(p)
    rows = np.column_stack([fit.factor, fit.rotated_residual]) * math.exp(-log_sigma)
    z = np.ones(p)
    for _ in range(_REWEIGHTINGS if prior.proper and not _is_normal(prior) else 1):
        z = np.where(np.abs(z) < 1, np.copysign(1.0, z), z)  # a corner at zero would otherwise pull without bound
        pulls = np.sqrt([abs(prior.du(value, shape) / value) for value in z.tolist()]) / scale
        both = r_factor(np.vstack([rows, np.column_stack([np.diag(pulls), pulls * (loc - fit.centre)])]))
        root = np.linalg.inv(both[:p, :p])
        offset = root @ both[:p, p]
        z = (offset + (fit.centre - loc)) / scale
    squares = ((rows[:, :p] @ offset - rows[:, p]) ** 2).sum() + fit.remainder * math.exp(-2 * log_sigma)
    potential = n * log_sigma + squares / 2 + sum(prior.u(value, shape) for value in z.tolist())
    return _Slice(log_sigma, float(np.log(np.abs(root.diagonal())).sum() - potential), offset, root)
