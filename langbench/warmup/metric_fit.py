"""Metrics learnt from draws and their gradients (Seyboldt, Carlson and Carpenter; nutpie).

On a Gaussian the draws' covariance is the inverse of the gradients'. The geometric mean of those two estimates
minimises a Fisher divergence, and is exact from as few as p + 1 points, however little the chain has moved.
"""

import math
from typing import Literal

import numpy as np

from langbench.kernels.compiler import compiled
from langbench.parts.base import Array
from langbench.target.metric import Diagonal, LowRank, Metric

MetricKind = Literal["diagonal", "low_rank", "dense"]

_RIDGE = 1e-5
_CONSTANT = 1e-12
"""A gradient that varies by less than this share of its size shows only rounding."""
_CUTOFF = 2.0
"""A low-rank metric keeps the directions whose variance is more than this factor from the diagonal's."""


def fit_scales(draws: Array, gradients: Array, previous: Array) -> Array:
    """The scales that `fit_diagonal` finds."""
    _fit_diagonal(draws, gradients, previous, found := np.empty((5, previous.size)))
    return found[4]


def fit_diagonal(draws: Array, gradients: Array, previous: Array, found: Array) -> None:
    """A kernel that fills five rows: the draws' mean and sd, the gradients' mean and sd, and the scales.

    A scale is (Var x / Var g)^(1/4). Where the gradient is constant, as on a plateau or in a linear tail, it follows
    the draws alone.
    """
    for k in range(2):
        _mean_and_sd(gradients if k else draws, found[2 * k], found[2 * k + 1])
    for j in range(previous.size):
        spread, slope = found[1, j], found[3, j]
        if slope > _CONSTANT * abs(found[2, j]):
            scale = min(math.sqrt(spread / slope), max(1e3 * previous[j], spread))
        else:
            scale = max(spread, previous[j])
        found[4, j] = scale if 0 < scale < math.inf else previous[j]


_fit_diagonal = compiled("void(float64[:, ::1], float64[:, ::1], float64[::1], float64[:, ::1])")(fit_diagonal)


def _mean_and_sd(rows: Array, mean: Array, sd: Array) -> None:
    """The sums are of offsets from the last row, so that a column far from zero keeps its digits."""
    count, last = len(rows), rows[-1]
    for j in range(mean.size):
        mean[j] = sd[j] = 0.0
    for k in range(count):
        for j in range(mean.size):
            offset = rows[k, j] - last[j]
            mean[j] += offset
            sd[j] += offset * offset
    for j in range(mean.size):
        offset = mean[j] / count
        mean[j], sd[j] = last[j] + offset, math.sqrt(max(sd[j] / count - offset * offset, 0.0))


def fit_metric(kind: MetricKind, draws: Array, gradients: Array, scales: Array) -> Metric:
    """Fit a metric of this kind. `scales` are the diagonal metric of the same draws."""
    centre = draws.sum(axis=0) / len(draws)
    if kind == "diagonal":
        return Diagonal(centre, scales)
    x, g = (draws - centre) / scales, (gradients - gradients.mean(axis=0)) * scales
    if not (np.abs(x).max() < 1e50 and np.abs(g).max() < 1e50):
        return Diagonal(centre, scales)
    # A coordinate whose gradient is constant would seem endlessly wide, so here too it follows the draws alone.
    g = np.where(np.abs(g).max(axis=0) > _CONSTANT * np.abs(gradients[-1]) * scales, g, x)
    basis = np.linalg.qr(np.vstack([x, g]).T)[0] if 2 * len(x) < scales.size else np.eye(scales.size)
    variances, directions = _geometric_mean(x @ basis, g @ basis)
    kept = (variances > 0) & (np.abs(np.log(variances)) > np.log(_CUTOFF if kind == "low_rank" else 1.0))
    if not kept.any():
        return Diagonal(centre, scales)
    metric = LowRank(centre, scales, (basis @ directions[:, kept]).T, np.sqrt(variances[kept]))
    return metric.dense() if 2 * kept.sum() >= scales.size else metric


def _geometric_mean(x: Array, g: Array) -> tuple[Array, Array]:
    """The eigenpairs of the S that solves S (g'g) S = x'x, where each product has a small ridge."""
    ridge = max(_RIDGE, 1e-13 * max(np.vdot(x, x), np.vdot(g, g))) * np.eye(x.shape[1])
    lower, upper = np.linalg.cholesky(x.T @ x + ridge), np.linalg.cholesky(g.T @ g + ridge).T
    # With x'x = L L' and the singular values D and right vectors V of U L, S = L V D^-1 V' L'.
    _, singular, right = np.linalg.svd(upper @ lower)
    root = lower @ right.T / np.sqrt(singular)
    return np.linalg.eigh(root @ root.T)
