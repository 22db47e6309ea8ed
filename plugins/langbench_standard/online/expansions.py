"""Kernels that keep, in two running sums, each row's gradient expanded to first order about the row's own anchor."""

from typing import Any, NamedTuple

from langbench.plugin import Array, prior_gradient, row_gradient


class Expansions(NamedTuple):
    """Their sum at theta is slope + curvature (theta - centre). Hessians are central differences of gradients."""

    anchors: Array
    centre: Array
    spacing: Array
    slope: Array
    curvature: Array
    work: Array
    """Four vectors."""


def expand(terms: Any, row: Array, anchor: Array, sign: float, sums: Expansions) -> None:
    """Add a row's expansion to the sums, or with the sign -1 take it out."""
    point, high, low = sums.work[0], sums.work[1], sums.work[2]
    row_gradient(terms, anchor, row, high)
    for j in range(anchor.size):
        sums.slope[j] += sign * high[j]
        point[j] = anchor[j]
    for k in range(anchor.size):
        up, down = anchor[k] + sums.spacing[k], anchor[k] - sums.spacing[k]
        point[k] = up
        row_gradient(terms, point, row, high)
        point[k] = down
        row_gradient(terms, point, row, low)
        point[k] = anchor[k]
        weight, offset = sign / (up - down), anchor[k] - sums.centre[k]
        for j in range(anchor.size):
            entry = weight * (high[j] - low[j])
            sums.curvature[k, j] += entry
            sums.slope[j] -= entry * offset


def add_remainder(terms: Any, row: Array, anchor: Array, theta: Array, sums: Expansions, out: Array) -> None:
    """Add what a row's expansion misses of its gradient at theta."""
    up, down, high, low = sums.work[0], sums.work[1], sums.work[2], sums.work[3]
    reach = 1e-300
    for j in range(theta.size):
        reach = max(reach, abs(theta[j] - anchor[j]) / sums.spacing[j])
    for j in range(theta.size):
        shift = (theta[j] - anchor[j]) / reach
        up[j], down[j] = anchor[j] + shift, anchor[j] - shift
    row_gradient(terms, up, row, high)
    row_gradient(terms, down, row, low)
    for j in range(theta.size):
        out[j] -= (high[j] - low[j]) * reach / 2
    row_gradient(terms, theta, row, high)
    row_gradient(terms, anchor, row, low)
    for j in range(theta.size):
        out[j] += high[j] - low[j]


def expanded_gradient(terms: Any, theta: Array, sums: Expansions, out: Array) -> None:
    """The sum of the expansions, and the prior's own gradient."""
    prior_gradient(terms, theta, out)
    for k in range(theta.size):
        out[k] += sums.slope[k]
        offset = theta[k] - sums.centre[k]
        for j in range(theta.size):
            out[j] += sums.curvature[k, j] * offset


def full_curvature(terms: Any, theta: Array, sums: Expansions, diagonal: bool, out: Array) -> None:
    """Write the rows' curvature plus the prior's. If the prior's is `diagonal`, one difference gives it all."""
    up, down, high, low = sums.work[0], sums.work[1], sums.work[2], sums.work[3]
    for k in range(theta.size):
        if k == 0 or not diagonal:
            for j in range(theta.size):
                shift = sums.spacing[j] if diagonal or j == k else 0.0
                up[j], down[j] = theta[j] + shift, theta[j] - shift
            prior_gradient(terms, up, high)
            prior_gradient(terms, down, low)
        for j in range(theta.size):
            prior = (high[j] - low[j]) / (up[k] - down[k]) if j == k or not diagonal else 0.0
            out[k, j] = sums.curvature[k, j] + prior
