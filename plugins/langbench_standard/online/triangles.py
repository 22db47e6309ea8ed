"""Kernels for an upper triangular factor U, where H = U U'. At these sizes a call to LAPACK costs more than the work.

With U upper, U'^-1 is the Cholesky factor of the covariance. Shifting a covariate changes only the intercept, which
comes last, so the chain then takes the same path.
"""

import math

from langbench.plugin import Array


def factorise(matrix: Array, upper: Array, least_pivot: float) -> bool:
    """Factorise the upper triangle of `matrix`. False if a pivot is below this share of its diagonal entry."""
    p = len(matrix)
    for j in range(p - 1, -1, -1):
        for k in range(p - 1, j - 1, -1):
            rest = matrix[j, k]
            for m in range(k + 1, p):
                rest -= upper[j, m] * upper[k, m]
            if k > j:
                upper[j, k] = rest / upper[k, k]
            elif max(0.0, least_pivot * matrix[j, j]) < rest < math.inf:
                upper[j, j] = math.sqrt(rest)
            else:
                return False
    return True


def solve(upper: Array, x: Array) -> float:
    """Overwrite x with U^-1 x, and return its squared length."""
    square = 0.0
    for j in range(x.size - 1, -1, -1):
        rest = x[j]
        for k in range(j + 1, x.size):
            rest -= upper[j, k] * x[k]
        x[j] = rest / upper[j, j]
        square += x[j] ** 2
    return square


def solve_transposed(upper: Array, x: Array) -> None:
    """Overwrite x with U'^-1 x."""
    for j in range(x.size):
        value = x[j] = x[j] / upper[j, j]
        for k in range(j + 1, x.size):
            x[k] -= upper[j, k] * value


def squared_distance(upper: Array, x: Array, y: Array, work: Array) -> float:
    """(x - y)' H (x - y)"""
    for j in range(x.size):
        work[j] = 0.0
    for j in range(x.size):
        gap = x[j] - y[j]
        for k in range(j, x.size):
            work[k] += upper[j, k] * gap
    square = 0.0
    for j in range(x.size):
        square += work[j] ** 2
    return square


def dot_row(matrix: Array, j: int, x: Array) -> float:
    """Entry j of the product of a lower triangle with x. An empty matrix is the identity."""
    total = 0.0 if len(matrix) else x[j]
    for k in range(j + 1 if len(matrix) else 0):
        total += matrix[j, k] * x[k]
    return total
