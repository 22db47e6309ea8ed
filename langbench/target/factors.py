"""Triangular factors of a Hessian, for a posterior that is too ill-conditioned for the Hessian itself to describe.

A design with a column of timestamps has a condition number near 1e9. Its Hessian has the square of that, and so holds
nothing of the posterior's longest axis. A factor R, with R'R the Hessian, keeps it.
"""

from contextlib import suppress

import numpy as np

from langbench.errors import NoReference
from langbench.parts.base import Array

EPSILON = float(np.finfo(float).eps)
_LEAST_PIVOT = 1e-4
"""The least Cholesky pivot, at a unit diagonal. Above it, the Hessian's rounding costs at most half of the digits."""
_MOST_ROUNDING = 0.05
"""How far, in sd, rounding may move a point before no answer is given."""


def sound_cholesky(hessian: Array) -> Array | None:
    """The upper Cholesky factor; None unless the Hessian is positive definite by far more than its rounding."""
    with suppress(np.linalg.LinAlgError):
        lower = np.linalg.cholesky(hessian)
        if (lower.diagonal() ** 2 > _LEAST_PIVOT**2 * hessian.diagonal()).all():
            return lower.T
    return None


def with_diagonal(root: Array, curvatures: Array) -> Array:
    """The upper factor of root' root + diag(curvatures), with a trace of ridge for directions that are quite flat."""
    ridge = (1e-15 * np.linalg.norm(root, axis=0)) ** 2 + 1e-100
    return upper_factor(np.vstack([root, np.diag(np.sqrt(np.maximum(curvatures, ridge)))]))


def upper_factor(matrix: Array) -> Array:
    """R of the QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def principal_axes(root: Array) -> tuple[Array, Array]:
    """The axes and sds of the covariance root root', longest first.

    The root is only rotated from the right, so `axes * sds` is as accurate as it was, row by row. The left singular
    vectors would be accurate only beside the longest axis.
    """
    rotated = root @ np.linalg.svd(root)[2].T
    sds = np.linalg.norm(rotated, axis=0)
    return rotated / sds, sds


def inverse_root(root: Array) -> Array:
    """The inverse of a root whose rows and columns may differ widely in size."""
    sizes = np.linalg.norm(root, axis=1)
    return np.linalg.inv(root / sizes[:, None]) / sizes


def require_resolved(factor: Array, magnitudes: Array) -> float:
    """How many sds rounding moves a point whose coordinates have these sizes. Raises NoReference if that is too far."""
    rounding = EPSILON * float((np.abs(factor) @ magnitudes).max())
    if not rounding < _MOST_ROUNDING:
        raise NoReference(
            f"float64 cannot hold this posterior: rounding alone moves a point by {rounding:.1g} sd. Subtract a "
            "constant from any column that is far from zero, drop one of any that are collinear, or narrow the prior"
        )
    return rounding
