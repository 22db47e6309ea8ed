"""How an observable varies over a posterior, judged from a warm-up. It evaluates no gradient."""

import numpy as np

from langbench.parts.base import Array
from langbench.target.observed import Observed
from langbench.warmup.geometry import HERMITE_NODE
from langbench.warmup.warm_up import WarmUp

_MAGNIFICATION = 2.0**60
MOST_COEFFICIENTS = 2**22
"""The most outputs times coordinates to regress. The work takes about twenty arrays of this size, or 700 MB."""
_BLOCK_NUMBERS = 2**20


def spreads(warm_up: WarmUp, observed: Observed) -> Array:
    """About how large the observable's posterior sds are."""
    if warm_up.draws is not None:
        points = warm_up.draws.points
    else:
        points = warm_up.metric.to_x(np.random.default_rng(0).standard_normal((64, warm_up.centre.size)))
    found = np.nan_to_num(observed(points).std(axis=0), posinf=0.0)
    return found if found.any() else np.ones_like(found)


def gradient_coefficients(warm_up: WarmUp, observed: Observed, centre: Array) -> Array:
    """The coefficients of the gradient in the observable less `centre`, and in its square: shape (2, length, p)."""
    metric, p = warm_up.metric, warm_up.centre.size
    # Where the metric whitens a Gaussian, the gradient on z is z itself, so each coefficient is a slope along an axis.
    middle = metric.to_z(warm_up.centre)
    slopes, rows = np.empty((p, 2 * centre.size)), max(1, _BLOCK_NUMBERS // p)
    for first in range(0, p, rows):
        shifts = HERMITE_NODE * np.eye(min(rows, p - first), p, first)
        up, down = (observed(metric.to_x(middle + side * shifts)) - centre for side in (1, -1))
        slopes[first : first + rows] = _finite(np.hstack([up - down, up**2 - down**2]) / (2 * HERMITE_NODE))
    if warm_up.draws is not None:
        offsets, gradients = observed(warm_up.draws.points) - centre, metric.gradient_to_z(warm_up.draws.gradients)
        responses, gradients = np.hstack([offsets, offsets**2]), gradients - gradients.mean(axis=0)
        responses -= responses.mean(axis=0)
        predicted = gradients @ slopes
        shrinkage = _shrinkage(predicted, responses)
        slopes = _finite(slopes * shrinkage + _regression(gradients, responses - predicted * shrinkage))
    # A slope s on the gradient in z is R s on the gradient in x. Magnified, it is not rounded away by the centre.
    coefficients = (metric.to_x(_MAGNIFICATION * slopes.T) - metric.to_x(np.zeros(p))) / _MAGNIFICATION
    return np.ascontiguousarray(coefficients).reshape(2, centre.size, p)


def _finite(slopes: Array) -> Array:
    return np.where(np.isfinite(slopes), slopes, 0.0)


def _shrinkage(predicted: Array, responses: Array) -> Array:
    """For each response, the best multiple of its prediction between 0 and 1."""
    return ((predicted * responses).sum(axis=0) / ((predicted**2).sum(axis=0) + 1e-300)).clip(0, 1)


def _regression(gradients: Array, responses: Array) -> Array:
    """Ridge regression, with each response's slopes shrunk by how well one half of the draws predicts the other."""

    def fit(rows: slice) -> Array:
        left, singular, right = np.linalg.svd(gradients[rows], full_matrices=False)
        gains = singular / (singular**2 + 1e-3 * (singular**2).mean() + 1e-300)
        return (right.T * gains) @ (left.T @ responses[rows])

    early, late = slice(len(gradients) // 2), slice(len(gradients) // 2, None)
    predicted = np.vstack([gradients[early] @ fit(late), gradients[late] @ fit(early)])
    return fit(slice(None)) * _shrinkage(predicted, responses)
