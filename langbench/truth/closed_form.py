"""The Gaussian posterior of a quadratic potential."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from langbench.parts.base import Array
from langbench.parts.truth import Quantiles, Truth
from langbench.target.factors import EPSILON, require_resolved, upper_factor
from langbench.target.posterior import Posterior


@dataclass(frozen=True)
class Gaussian:
    mean: Array
    root: Array
    """R, such that R R' is the covariance; only its diagonal if the coordinates are independent."""
    rounding: float
    """The error of a mean over its sd, and the relative error of a variance."""


def gaussian_form(posterior: Posterior) -> Gaussian | None:
    """The posterior, if it is exactly Gaussian. Raises NoReference if float64 cannot hold it."""
    model, prior, p = posterior.model, posterior.prior, posterior.p
    least, greatest = prior.bounds()
    if least != greatest or (quadratic := model.quadratic(posterior.data)) is None:
        return None
    (precision, centre, pull), (loc, scale) = quadratic, model.prior_placement(prior, p)
    slope = np.array([prior.du(z, prior.shape()) for z in (centre - loc) / scale]) / scale
    if precision.ndim == 1:
        precision = precision + least / scale**2
        return Gaussian(centre + (pull - slope) / precision, precision**-0.5, 4 * EPSILON)
    if (factor := model.hessian_root(posterior.data, centre)) is None:
        precision = precision + np.diag(least / scale**2)
        unit = precision.diagonal() ** -0.5
        values, vectors = np.linalg.eigh(precision * np.outer(unit, unit))
        root = unit[:, None] * vectors / np.sqrt(np.maximum(values, EPSILON**2))
        # The precision was rounded as a whole, so the square of its factor's condition number counts.
        rounding = require_resolved(np.array([values[-1]]), 1 / np.maximum(values[:1], EPSILON**2))
        return Gaussian(centre + root @ ((pull - slope) @ root), root, 4 * rounding)
    return _by_least_squares(factor, centre, pull, math.sqrt(least) / scale, slope, posterior.n)


def _by_least_squares(factor: Array, centre: Array, pull: Array, weights: Array, slope: Array, n: int) -> Gaussian:
    """The prior is p more rows of a least-squares problem. `slope` is the prior's gradient at the centre."""
    p, offset = centre.size, np.zeros(centre.size)
    rows = np.vstack([factor, np.diag(weights)])
    response = np.append(np.zeros(len(factor)), -np.divide(slope, weights, out=np.zeros(p), where=weights > 0))
    # The second pass removes the rounding of a first step that was many sds long.
    for _ in range(2):
        both = upper_factor(np.column_stack([rows, response - rows @ offset]))
        root = np.linalg.inv(both[:p, :p])
        offset = offset + root @ (both[:p, p] + pull @ root)
    rounding_sds = require_resolved(both[:p, :p], np.linalg.norm(root, axis=1))
    residuals = math.sqrt(n) + np.linalg.norm(both[p:, p]) + np.linalg.norm(pull @ root)
    cancelled = EPSILON * (np.abs(factor) @ (np.abs(centre) + np.abs(offset))).max()
    return Gaussian(centre + offset, root, float(4 * (rounding_sds * residuals + cancelled)))


def closed_form(form: Gaussian, quantiles: bool) -> Truth:
    """Return a Gaussian posterior's moments. Their error is rounding, magnified by the condition number."""
    mean, root = form.mean, form.root
    if root.ndim == 1:
        variance = root**2
        squares, along = variance @ variance, mean**2 @ variance
    else:
        variance, squares, along = (root**2).sum(axis=1), ((root.T @ root) ** 2).sum(), ((mean @ root) ** 2).sum()
    m4 = float((variance.sum() + mean @ mean) ** 2 + 2 * squares + 4 * along)
    errors = form.rounding * np.sqrt(variance) + 4 * EPSILON * np.abs(mean), form.rounding * variance
    truth = Truth(mean, variance, *errors, "closed form", m4, var_square=variance * (4 * mean**2 + 2 * variance))
    if not quantiles:
        return truth
    sds, standard = np.sqrt(variance), [NormalDist().inv_cdf(level) for level in Quantiles.levels]
    return replace(truth, quantiles=Quantiles.of(mean + np.outer(standard, sds), truth.error / sds))
