"""A linear regression's sum of squares, from the QR factorisation of its design."""

from typing import NamedTuple

import numpy as np

from langbench.plugin import Array
from langbench_standard.models.design import unit_columns, well_conditioned


class LeastSquares(NamedTuple):
    """|y - X theta|^2 = |factor (theta - centre) - rotated_residual|^2 + remainder, from X's QR factorisation."""

    factor: Array
    """R, which is upper triangular."""
    centre: Array
    """The fit, along all but the weakest directions. Expanding about it keeps a large response from cancelling."""
    rotated_residual: Array
    remainder: float


def least_squares(design: Array, response: Array) -> LeastSquares:
    """Factorise a regression of any shape and rank."""
    from scipy.linalg import lapack, solve_triangular

    size = min(design.shape)
    packed, blocks, _ = lapack.dgeqrt(min(size, 64), design)
    factor = np.ascontiguousarray(np.triu(packed[:size]))

    def rotated(vector: Array) -> Array:
        return lapack.dgemqrt(packed[:, :size], blocks, vector[:, None], trans="T")[0][:, 0]

    noise = np.empty((size, 0))
    if well_conditioned(factor):
        centre = solve_triangular(factor, rotated(response)[:size], check_finite=False)
    else:
        scaled, sizes = unit_columns(factor)
        left, values, right = np.linalg.svd(scaled, full_matrices=False)
        firm, noise = values > 1e-7 * values[0], left[:, values <= 1e-15 * values[0]]
        centre = (rotated(response)[:size] @ left[:, firm] / values[firm]) @ right[firm] / sizes
    residual = rotated(response - design @ centre)
    # Where columns are collinear, R holds only rounding, which must not be fitted to the response.
    unfitted = residual[:size] @ noise
    remainder = residual[size:] @ residual[size:] + unfitted @ unfitted
    return LeastSquares(factor, centre, residual[:size] - noise @ unfitted, float(remainder))
