"""Kernels for a Cholesky factor L, where H = L L'. At these sizes a call to LAPACK costs more than the work."""

import math

from langbench.plugin import Array


def factorise(matrix: Array, added: Array, low: Array) -> bool:
    """Of the lower triangle of `matrix`, with `added` on its diagonal. False unless that is positive definite."""
    for j in range(added.size):
        for k in range(j + 1):
            rest = matrix[j, k]
            for m in range(k):
                rest -= low[j, m] * low[k, m]
            if k < j:
                low[j, k] = rest / low[k, k]
            elif 0 < rest + added[j] < math.inf:
                low[j, j] = math.sqrt(rest + added[j])
            else:
                return False
    return True


def forward(low: Array, x: Array) -> float:
    """Overwrite x with L^-1 x, and return its squared length."""
    square = 0.0
    for j in range(x.size):
        rest = x[j]
        for k in range(j):
            rest -= low[j, k] * x[k]
        x[j] = rest / low[j, j]
        square += x[j] ** 2
    return square


def backward(low: Array, x: Array) -> None:
    """Overwrite x with L'^-1 x."""
    for j in range(x.size - 1, -1, -1):
        value = x[j] = x[j] / low[j, j]
        for k in range(j):
            x[k] -= low[j, k] * value


def squared_distance(low: Array, x: Array, y: Array, work: Array) -> float:
    """(x - y)' H (x - y)"""
    for j in range(x.size):
        work[j], gap = 0.0, x[j] - y[j]
        for k in range(j + 1):
            work[k] += low[j, k] * gap
    square = 0.0
    for j in range(x.size):
        square += work[j] ** 2
    return square


def inverse_diagonal(low: Array, out: Array, work: Array) -> None:
    """The diagonal of H^-1."""
    for j in range(out.size):
        work[:] = 0.0
        work[j] = 1.0
        out[j] = forward(low, work)
