"""Vectorised kernels for a potential that is a sum of terms f(s . theta), one for each row s of a matrix.

The potential and the gradient are sums over the rows themselves, so they lose no more than the rounding of theta does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from langbench.plugin import Array, Kernels
from langbench_standard.models.lanes import WIDTH, aligned, load, splat, store, total

_GROUP = 4 * WIDTH
"""Observations in flight at once: four independent sums hide the latency of a multiply-add."""
_BLOCK_NUMBERS = 3200
"""The numbers of the design in one block. With so few, the second pass over it reads the level-1 cache."""

Term = Callable[[float, float, float], float]
"""(z, a, b): a function of a row's score and of two constants of that row."""


class Blocks(NamedTuple):
    """Padding rows are zero, and so are their constants. They add only a constant to the potential."""

    rows: Array
    """Blocks by p by observations."""
    constants: Array
    """Blocks by 2 by observations."""
    scores: Array
    sums: Array


def in_blocks(rows: Array, a: Array, b: Array | float = 0.0) -> Blocks:
    """What the kernels of `glm_kernels` read, from the rows and the constants of each."""
    n, p = rows.shape
    size = _GROUP * int(np.clip(min(_BLOCK_NUMBERS // (p * _GROUP), -(-n // _GROUP)), 1, 4))

    def blocked(matrix: Array) -> Array:
        padded = np.vstack([matrix, np.zeros((-n % size, matrix.shape[1]))])
        return aligned(padded.reshape(-1, size, matrix.shape[1]).transpose(0, 2, 1))

    constants = np.column_stack(np.broadcast_arrays(a, b))
    return Blocks(blocked(rows), blocked(constants), aligned(np.zeros((2, size))), aligned(np.zeros((p, WIDTH))))


def glm_kernels(
    term: Term, slope: Term, curvature: Term, add_term: Callable[..., None], fused: Callable[..., float] | None = None
) -> Kernels:
    """The kernels of the sum of a term over the rows, given the term and its first two derivatives in the score.

    `fused(scores, a, b)` returns the sum of one block's terms and overwrites its scores with their slopes, where that
    is cheaper than each apart.
    """

    def in_turn(scores: Array, a: Array, b: Array) -> float:
        value = 0.0
        for i in range(scores.size):
            z, first, second = scores[i], a[i], b[i]
            value += term(z, first, second)
            scores[i] = slope(z, first, second)
        return value

    value_and_slopes = fused or in_turn

    def potential(theta: Array, data: Blocks) -> float:
        scores, value = data.scores[0], 0.0
        for k in range(len(data.rows)):
            _score(theta, data.rows[k], scores)
            a, b = data.constants[k, 0], data.constants[k, 1]
            for i in range(scores.size):
                value += term(scores[i], a[i], b[i])
        return value

    def sweep(theta: Array, data: Blocks, out: Array, wants_value: bool) -> float:
        scores, value = data.scores[0], 0.0
        data.sums[:] = 0.0
        for k in range(len(data.rows)):
            _score(theta, data.rows[k], scores)
            a, b = data.constants[k, 0], data.constants[k, 1]
            if wants_value:
                value += value_and_slopes(scores, a, b)
            else:
                for i in range(scores.size):
                    scores[i] = slope(scores[i], a[i], b[i])
            _gather(data.rows[k], scores, data.sums)
        for j in range(theta.size):
            out[j] = total(load(data.sums[j], 0))
        return value

    def gradient(theta: Array, data: Blocks, out: Array) -> None:
        sweep(theta, data, out, False)

    def both(theta: Array, data: Blocks, out: Array) -> float:
        return sweep(theta, data, out, True)

    def hessian(theta: Array, data: Blocks, out: Array) -> None:
        p, weights, weighted = theta.size, data.scores[0], data.scores[1]
        out[:] = 0.0
        for k in range(len(data.rows)):
            block, a, b = data.rows[k], data.constants[k, 0], data.constants[k, 1]
            _score(theta, block, weights)
            for i in range(weights.size):
                weights[i] = curvature(weights[i], a[i], b[i])
            for j in range(p):
                for i in range(weights.size):
                    weighted[i] = weights[i] * block[j, i]
                data.sums[: j + 1] = 0.0
                _gather(block, weighted, data.sums[: j + 1])
                for m in range(j + 1):
                    out[j * p + m] += total(load(data.sums[m], 0))
        for j in range(p):
            for m in range(j):
                out[m * p + j] = out[j * p + m]

    return Kernels(potential, gradient, both, hessian, add_term)


def _score(theta: Array, block: Array, scores: Array) -> None:
    for i in range(0, scores.size, _GROUP):
        a = b = c = d = splat(0.0)
        for j in range(theta.size):
            column, t = block[j], theta[j]
            a = a + load(column, i) * t
            b = b + load(column, i + WIDTH) * t
            c = c + load(column, i + 2 * WIDTH) * t
            d = d + load(column, i + 3 * WIDTH) * t
        store(scores, i, a)
        store(scores, i + WIDTH, b)
        store(scores, i + 2 * WIDTH, c)
        store(scores, i + 3 * WIDTH, d)


def _gather(block: Array, weights: Array, sums: Array) -> None:
    """Add each covariate's weighted sum, lane by lane."""
    for i in range(0, weights.size, _GROUP):
        a, b = load(weights, i), load(weights, i + WIDTH)
        c, d = load(weights, i + 2 * WIDTH), load(weights, i + 3 * WIDTH)
        for j in range(len(sums)):
            column = block[j]
            lanes = load(sums[j], 0) + load(column, i) * a + load(column, i + WIDTH) * b
            store(sums[j], 0, lanes + load(column, i + 2 * WIDTH) * c + load(column, i + 3 * WIDTH) * d)
