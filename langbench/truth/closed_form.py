"""The Gaussian posterior of a quadratic potential."""

import numpy as np

from langbench.engine.posterior import Posterior
from langbench.parts.base import Array
from langbench.truth.result import Truth


def gaussian_form(posterior: Posterior) -> tuple[Array, Array] | None:
    """The mean and precision (a matrix or its diagonal), if the posterior is exactly Gaussian."""
    prior = posterior.prior
    least, greatest = prior.bounds()
    if least != greatest or (quadratic := posterior.model.quadratic(posterior.data)) is None:
        return None
    (precision, centre, pull), (loc, scale) = quadratic, prior.placement(posterior.p)
    pull = pull - np.array([prior.du(z, prior.shape()) for z in (centre - loc) / scale]) / scale
    if precision.ndim == 1:
        precision = precision + least / scale**2
        return centre + pull / precision, precision
    precision = precision + least / scale**2 * np.eye(posterior.p)
    return centre + np.linalg.solve(precision, pull), precision


def closed_form(posterior: Posterior) -> Truth | None:
    """Its error is rounding, magnified by the condition number."""
    if (form := gaussian_form(posterior)) is None:
        return None
    mean, precision = form
    if precision.ndim == 1:
        variance, condition = 1 / precision, 1.0
        squares, along = variance @ variance, mean**2 @ variance
    else:
        unit = np.outer(*[precision.diagonal() ** -0.5] * 2)
        covariance, condition = np.linalg.inv(precision * unit) * unit, np.linalg.cond(precision * unit)
        variance, squares, along = covariance.diagonal(), (covariance**2).sum(), mean @ covariance @ mean
    m4 = float((variance.sum() + mean @ mean) ** 2 + 2 * squares + 4 * along)
    rounding = 4 * np.finfo(float).eps * condition
    errors = rounding * (np.abs(mean) + np.sqrt(variance)), rounding * variance
    return Truth(mean, variance, *errors, "closed form", m4, var_square=variance * (4 * mean**2 + 2 * variance))
