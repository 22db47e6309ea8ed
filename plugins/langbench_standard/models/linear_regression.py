"""Linear regression with Gaussian noise."""

from typing import NamedTuple

import numpy as np

from langbench.plugin import Array, Kernels, Positive
from langbench_standard.models.design import triangle, unit_columns, well_conditioned
from langbench_standard.models.lanes import WIDTH, aligned, load, spread, store, total
from langbench_standard.models.regression import Regression, score


class LeastSquares(NamedTuple):
    """|y - X theta|^2 = |factor (theta - centre) - target|^2 + remainder, from the QR factorisation of X."""

    factor: Array
    """R, which is upper triangular."""
    centre: Array
    """The fit, along all but the weakest directions. Expanding about it keeps a large response from cancelling."""
    target: Array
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


class _Data(NamedTuple):
    factor: Array
    """Padded with zeros to a multiple of four rows and of a vector's width, as `target` and `work` are."""
    centre: Array
    target: Array
    work: Array
    """Two rows: room for theta - centre, and for the gradient."""
    inverse_variance: float


class LinearRegression(Regression):
    """y = a . theta + scale * N(0, 1). The data enter through their QR factor, so a gradient costs p^2 at any n."""

    name = "linear_regression"
    scale: Positive = 1.0

    def kernels(self) -> Kernels:
        return Kernels(_value, _slope, _both, _curvature, _add_term)

    def guess(self, data: Array) -> Array:
        return least_squares(data[:, :-1], data[:, -1]).centre

    def prepare(self, data: Array) -> _Data:
        factor, centre, target, _ = least_squares(data[:, :-1], data[:, -1])
        rows, columns = -len(factor) % 4, -centre.size % WIDTH
        padded = aligned(np.pad(factor / self.scale, ((0, rows), (0, columns))))
        work = aligned(np.zeros((2, padded.shape[1])))
        return _Data(padded, centre, np.pad(target / self.scale, (0, rows)), work, self.scale**-2)

    def hessian_root(self, data: Array, theta: Array) -> Array:
        return triangle(data[:, :-1]) / self.scale

    def quadratic(self, data: Array) -> tuple[Array, Array, Array]:
        factor, centre, target, _ = least_squares(data[:, :-1] / self.scale, data[:, -1] / self.scale)
        return factor.T @ factor, centre, target @ factor

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        design = rng.standard_normal((n, len(theta)))
        return np.column_stack([design, design @ theta + self.scale * rng.standard_normal(n)])

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        values = np.linalg.svd(triangle(data[:, :-1]), compute_uv=False) / self.scale
        return values[-1] ** 2 if values.size == data.shape[1] - 1 else 0.0, values[0] ** 2


def _sweep(theta: Array, data: _Data, out: Array, wants_slope: bool) -> float:
    """Half the sum of squares, less the remainder, and its gradient."""
    offsets, slopes, value = data.work[0], data.work[1], 0.0
    for j in range(data.centre.size):
        offsets[j] = theta[j] - data.centre[j]
    for j in range(0, slopes.size, WIDTH):
        store(slopes, j, spread(0.0))
    for i in range(0, len(data.factor), 4):
        first, second, third, fourth = data.factor[i], data.factor[i + 1], data.factor[i + 2], data.factor[i + 3]
        a = b = c = d = spread(0.0)
        for j in range(i - i % WIDTH, offsets.size, WIDTH):
            x = load(offsets, j)
            a, b = a + load(first, j) * x, b + load(second, j) * x
            c, d = c + load(third, j) * x, d + load(fourth, j) * x
        r, s = total(a) - data.target[i], total(b) - data.target[i + 1]
        t, u = total(c) - data.target[i + 2], total(d) - data.target[i + 3]
        value += r * r + s * s + t * t + u * u
        if wants_slope:
            for j in range(i - i % WIDTH, offsets.size, WIDTH):
                lanes = load(slopes, j) + load(first, j) * r + load(second, j) * s
                store(slopes, j, lanes + load(third, j) * t + load(fourth, j) * u)
    if wants_slope:
        for j in range(data.centre.size):
            out[j] = slopes[j]
    return value / 2


def _value(theta: Array, data: _Data) -> float:
    return _sweep(theta, data, data.work[1], False)


def _slope(theta: Array, data: _Data, out: Array) -> None:
    _sweep(theta, data, out, True)


def _both(theta: Array, data: _Data, out: Array) -> float:
    return _sweep(theta, data, out, True)


def _curvature(theta: Array, data: _Data, out: Array) -> None:
    p = data.centre.size
    out[:] = 0.0
    for j in range(p):
        target = out[j * theta.size :]
        for i in range(min(j + 1, len(data.factor))):
            row, weight = data.factor[i], data.factor[i, j]
            for m in range(p):
                target[m] += weight * row[m]


def _add_term(theta: Array, data: _Data, row: Array, weight: float, out: Array) -> None:
    factor = weight * data.inverse_variance * (score(theta, row) - row[-1])
    for j in range(theta.size):
        out[j] += factor * row[j]
