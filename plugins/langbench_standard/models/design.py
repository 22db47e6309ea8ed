"""Tests of a design matrix that decide whether a posterior is proper: collinearity and separation.

Both work from a QR factorisation. Forming X'X would square the condition number, and lose a column of timestamps.
"""

import numpy as np

from langbench.plugin import Array

_COLLINEAR = 1e-13
"""Below this ratio of singular values, rounding the data would move the answer by a visible share of its sd."""
_WELL_CONDITIONED = 1e-6
_ON_PLANE = 1e-11
"""A row that crosses a separating plane by this share of the farthest row's distance is taken to lie on it."""


def r_factor(matrix: Array) -> Array:
    """R of the matrix's QR factorisation, with as many rows as the matrix has rows or columns, whichever is fewer."""
    from scipy.linalg.lapack import dgeqrt

    size = min(matrix.shape)
    return np.triu(dgeqrt(min(size, 64), matrix)[0][:size])


def unit_columns(matrix: Array) -> tuple[Array, Array]:
    """The matrix with each column divided by its largest size, and those sizes."""
    largest = np.abs(matrix).max(axis=0)
    largest = np.where(largest > 0, largest, 1.0)
    return matrix / largest, largest


def well_conditioned(factor: Array) -> bool:
    """Whether a triangular factor is far from singular, by an estimate that costs p^2."""
    from scipy.linalg.lapack import dtrcon

    return len(factor) == factor.shape[1] and dtrcon(unit_columns(factor)[0])[0] > _WELL_CONDITIONED


def balanced(rows: Array) -> Array:
    """Columns scaled by their smaller entries and then rows by their largest, so that no outlier hides the rest.

    Scaling changes neither rank nor separation, and by powers of two it is exact.
    """
    sample = np.sort(np.abs(rows[:: max(1, len(rows) // 200)]), axis=0)
    zeros = (sample == 0).sum(axis=0)
    small = np.take_along_axis(sample, np.minimum(zeros + (len(sample) - zeros) // 10, len(sample) - 1)[None], 0)[0]
    sizes = np.abs(rows)
    largest = sizes.max(axis=0)
    scales = np.ldexp(1.0, -np.frexp(np.maximum(np.where(small > 0, small, largest), 1e-150 * largest))[1].clip(-999))
    sizes *= scales
    scaled = np.multiply(rows, scales, out=np.empty(rows.shape, order="F"))
    scaled *= np.ldexp(1.0, -np.frexp(sizes.max(axis=1))[1].clip(-999))[:, None]
    return scaled


def collinear(factor: Array) -> list[int]:
    """The columns in a linear relation, from the design's triangular factor; none if it has full rank."""
    if well_conditioned(factor):
        return []
    _, values, directions = np.linalg.svd(unit_columns(factor)[0])
    if len(values) == factor.shape[1] and values[-1] > _COLLINEAR * values[0]:
        return []
    return np.flatnonzero(np.abs(directions[-1]) > 1e-4).tolist()


def without_offsets(rows: Array) -> Array:
    """Rows that are separated just when these are, with the intercept's multiple taken from columns far from zero."""
    constant = (np.abs(rows) == np.abs(rows[0])).all(axis=0) & (rows[0] != 0)
    if not constant.any():
        return rows
    signs = np.sign(rows[:, constant.argmax(), None])
    middle = np.median(rows * signs, axis=0)
    far = np.median(np.abs(rows * signs - middle), axis=0) < 1e-3 * np.abs(middle)
    return rows - signs * np.where(far & ~constant, middle, 0.0)


def separated(rows: Array, factor: Array) -> bool:
    """Whether some direction d gives rows @ d <= 0. The rows are balanced, have full rank, and have this factor R.

    By Stiemke's lemma there is none just when positive weights w give w @ rows = 0. The search minimises the sum of
    f(z) over z = rows @ theta, where f'(z) = z + sqrt(z^2 + 1), and stops at either proof. These weights f' fall only
    as 1 / |z|, so they stay positive when they are corrected to sum the rows to zero, long before the minimum.
    """
    from scipy.linalg import cho_solve, solve_triangular

    n, p = rows.shape
    z = direction = previous = np.zeros(n)
    # Conjugate gradients cost n p a step, and settle all but marginal cases.
    for count in range(p // 4 if well_conditioned(factor) else 0):
        weights = _weights(z)
        correction = rows @ cho_solve((factor, False), weights @ rows, check_finite=False)
        if (correction < weights / 2).all():
            return False
        share = max(0.0, correction @ (correction - previous) / (previous @ previous)) if count else 0.0
        direction, previous = share * direction - correction, correction
        if _separates(direction) or _separates(z := z + _step_length(z, direction) * direction):
            return True
    # Newton's method costs n p^2 a step. Along a separating direction each step at least doubles the distance.
    for _ in range(200):
        weights, radii = _weights(z), np.hypot(z, 1.0)
        roots = np.sqrt(weights / radii)
        both = r_factor(np.column_stack([rows * roots[:, None], weights / roots]))
        direction = -(rows @ solve_triangular(both[:p, :p], both[:p, p], check_finite=False))
        if (direction > -radii / 2).all():
            return False
        if _separates(direction):
            return True
        z = z + _step_length(z, direction) * direction
        if _separates(z) or z.min() < -1e13:
            return True
    return True


def _weights(z: Array) -> Array:
    return np.exp(np.arcsinh(z))  # z + sqrt(z^2 + 1) would cancel for negative z


def _separates(z: Array) -> bool:
    return bool(z.max() < -_ON_PLANE * z.min())


def _step_length(z: Array, direction: Array) -> float:
    """Find the distance to the minimum along the direction, within 1%."""
    low, high = 0.0, 1.0
    while _weights(z + high * direction) @ direction < 0 and high < 1e6:
        low, high = high, 4 * high
    while high - low > 0.01 * high and high > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if _weights(z + middle * direction) @ direction < 0 else (low, middle)
    return (low + high) / 2
