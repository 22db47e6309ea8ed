"""Metrics learnt from draws and their gradients (Seyboldt, Carlson and Carpenter; nutpie).

On a Gaussian the draws' covariance is the inverse of the gradients'. The geometric mean of those two estimates
minimises a Fisher divergence, and is exact from as few as p + 1 points, however little the chain has moved.
"""

from typing import Literal

import numpy as np

from langbench.engine.metric import Diagonal, LowRank, Metric
from langbench.parts.base import Array

MetricKind = Literal["diagonal", "low_rank", "dense"]

_RIDGE = 1e-5
_CUTOFF = 2.0
"""A low-rank metric keeps the directions whose variance is more than this factor from the diagonal's."""


def fit_scales(draws: Array, gradients: Array, previous: Array) -> Array:
    """(Var x / Var g)^(1/4) for each coordinate.

    Where the gradient is constant, as on a plateau or in a linear tail, the scale follows the draws alone.
    """
    spread, slope = draws.std(axis=0), gradients.std(axis=0)
    scales = np.sqrt(spread / slope)
    flat = ~(slope > 1e-12 * np.abs(gradients).max(axis=0))
    scales = np.where(flat, np.maximum(spread, previous), np.minimum(scales, np.maximum(1e3 * previous, spread)))
    return np.where((scales > 0) & (scales < np.inf), scales, previous)


def fit_metric(kind: MetricKind, draws: Array, gradients: Array, scales: Array) -> Metric:
    """`scales` are the diagonal metric of the same draws."""
    centre = draws.mean(axis=0)
    x, g = (draws - centre) / scales, (gradients - gradients.mean(axis=0)) * scales
    if kind == "diagonal" or not (np.abs(x).max() < 1e50 and np.abs(g).max() < 1e50):
        return Diagonal(centre, scales)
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
