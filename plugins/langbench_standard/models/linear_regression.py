"""Linear regression with Gaussian noise."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from langbench.plugin import Array, InputError, Kernels, Moments, Positive, Prior, exp
from langbench_standard.models import fitted_scale
from langbench_standard.models.design import r_factor
from langbench_standard.models.lanes import WIDTH, aligned, load, splat, store, total
from langbench_standard.models.least_squares import least_squares
from langbench_standard.models.regression import Regression, score


class _Data(NamedTuple):
    factor: Array
    """It is padded with zeros to a multiple of four rows and of a vector's width, as are the other arrays."""
    centre: Array
    rotated_residual: Array
    work: Array
    """Two rows: room for theta - centre, and for the gradient."""
    inverse_variance: float
    remainder: float
    rows: float


def _number_or_fit(scale: Any) -> Any:
    if isinstance(scale, str) and scale != "fit":
        raise ValueError("should be a positive number or 'fit'")
    return scale


class LinearRegression(Regression):
    """y = a . theta + scale * N(0, 1). The data enter through their QR factor, so a gradient costs p^2 at any n.

    With scale='fit' the noise's sd is one more value, sigma, whose prior density is 1 / sigma. Its coordinate is
    log sigma, and the prior that the user names is for the coefficients alone.
    """

    name = "linear_regression"
    scale: Annotated[Positive | Literal["fit"], BeforeValidator(_number_or_fit)] = 1.0

    @property
    def _fitted(self) -> bool:
        return self.scale == "fit"

    @property
    def _unit(self) -> float:
        """What the rows are divided by."""
        return 1.0 if self.scale == "fit" else self.scale

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return not self._fitted

    @property
    def own_prior(self) -> int:
        return int(self._fitted)

    def kernels(self) -> Kernels:
        if self._fitted:
            both = _fitted_potential_and_gradient
            return Kernels(_fitted_potential, both, both, _fitted_hessian, _fitted_add_term, _values)
        return Kernels(_potential, _potential_and_gradient, _potential_and_gradient, _hessian, _add_term)

    def dimension(self, data: Array) -> int:
        return data.shape[1] - 1 + self._fitted

    def value_names(self, data: Array, coordinates: Sequence[str]) -> Sequence[str]:
        names = list(coordinates[: data.shape[1] - 1])
        if self._fitted and "sigma" in names:
            raise InputError(f"a covariate is called sigma, as is the sd that {self} fits. Rename the column.")
        return names + ["sigma"] * self._fitted

    def check_data(self, data: Array, prior: Prior) -> None:
        super().check_data(data, prior)
        if not self._fitted:
            return
        if len(data) < (least := 3 + (data.shape[1] - 1) * (not prior.proper)):
            raise InputError(
                f"{self} needs at least {least} rows under the {prior.name} prior, or its variances are infinite, "
                f"and there are {len(data)}. Drop a column, or give the scale as a number."
            )
        fit = least_squares(data[:, :-1], data[:, -1])
        if not math.sqrt(fit.remainder) > 1e-13 * np.linalg.norm(np.abs(data[:, :-1]) @ np.abs(fit.centre)):
            raise InputError(
                f"the posterior of {self} is improper: the covariates fit the response exactly, as far as float64 can "
                "tell. Drop a column, or give the scale as a number."
            )

    def guess(self, data: Array) -> Array:
        fit = least_squares(data[:, :-1], data[:, -1])
        if not self._fitted:
            return fit.centre
        return np.append(
            fit.centre, math.log((fit.remainder + fit.rotated_residual @ fit.rotated_residual) / len(data) + 1e-300) / 2
        )

    def prepare(self, data: Array) -> _Data:
        factor, centre, rotated_residual, remainder = least_squares(data[:, :-1], data[:, -1])
        rows, columns, unit = -len(factor) % 4, -centre.size % WIDTH, self._unit
        padded = aligned(np.pad(factor / unit, ((0, rows), (0, columns))))
        work = aligned(np.zeros((2, padded.shape[1])))
        return _Data(
            padded, centre, np.pad(rotated_residual / unit, (0, rows)), work, unit**-2, remainder, float(len(data))
        )

    def hessian_root(self, data: Array, theta: Array) -> Array | None:
        return None if self._fitted else r_factor(data[:, :-1]) / self._unit

    def quadratic(self, data: Array) -> tuple[Array, Array, Array] | None:
        if self._fitted:
            return None
        factor, centre, rotated_residual, _ = least_squares(data[:, :-1], data[:, -1])
        factor, rotated_residual = factor / self._unit, rotated_residual / self._unit
        return factor.T @ factor, centre, rotated_residual @ factor

    def exact_moments(self, data: Array, prior: Prior) -> Moments | None:
        if not self._fitted:
            return None
        return fitted_scale.moments(least_squares(data[:, :-1], data[:, -1]), len(data), prior)

    def normal_approximation(self, data: Array, prior: Prior) -> tuple[Array, Array] | None:
        if not self._fitted:
            return None
        return fitted_scale.approximation(least_squares(data[:, :-1], data[:, -1]), len(data), prior)

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        if self._fitted and len(theta) < 2:
            raise InputError(f"{self} needs p of at least 2: its last coordinate is log sigma")
        slopes, sd = (theta[:-1], math.exp(theta[-1])) if self._fitted else (theta, self._unit)
        design = rng.standard_normal((n, len(slopes)))
        return np.column_stack([design, design @ slopes + sd * rng.standard_normal(n)])

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        if self._fitted:
            return -math.inf, math.inf
        values = np.linalg.svd(r_factor(data[:, :-1]), compute_uv=False) / self._unit
        return values[-1] ** 2 if values.size == data.shape[1] - 1 else 0.0, values[0] ** 2


def _sweep(theta: Array, data: _Data, out: Array, wants_slope: bool) -> float:
    """Half the sum of squares, less the remainder, and its gradient."""
    offsets, slopes, value = data.work[0], data.work[1], 0.0
    for j in range(data.centre.size):
        offsets[j] = theta[j] - data.centre[j]
    for j in range(0, slopes.size, WIDTH):
        store(slopes, j, splat(0.0))
    for i in range(0, len(data.factor), 4):
        first, second, third, fourth = data.factor[i], data.factor[i + 1], data.factor[i + 2], data.factor[i + 3]
        a = b = c = d = splat(0.0)
        for j in range(i - i % WIDTH, offsets.size, WIDTH):
            x = load(offsets, j)
            a, b = a + load(first, j) * x, b + load(second, j) * x
            c, d = c + load(third, j) * x, d + load(fourth, j) * x
        r, s = total(a) - data.rotated_residual[i], total(b) - data.rotated_residual[i + 1]
        t, u = total(c) - data.rotated_residual[i + 2], total(d) - data.rotated_residual[i + 3]
        value += r * r + s * s + t * t + u * u
        if wants_slope:
            for j in range(i - i % WIDTH, offsets.size, WIDTH):
                lanes = load(slopes, j) + load(first, j) * r + load(second, j) * s
                store(slopes, j, lanes + load(third, j) * t + load(fourth, j) * u)
    if wants_slope:
        for j in range(data.centre.size):
            out[j] = slopes[j]
    return value / 2


def _potential(theta: Array, data: _Data) -> float:
    return _sweep(theta, data, data.work[1], False)


def _potential_and_gradient(theta: Array, data: _Data, out: Array) -> float:
    return _sweep(theta, data, out, True)


def _hessian(theta: Array, data: _Data, out: Array) -> None:
    p = data.centre.size
    out[:] = 0.0
    for j in range(p):
        hessian_row = out[j * theta.size :]
        for i in range(min(j + 1, len(data.factor))):
            row, weight = data.factor[i], data.factor[i, j]
            for m in range(p):
                hessian_row[m] += weight * row[m]


def _add_term(theta: Array, data: _Data, row: Array, weight: float, out: Array) -> None:
    factor = weight * data.inverse_variance * (score(theta, row) - row[-1])
    for j in range(theta.size):
        out[j] += factor * row[j]


def _fitted_potential(theta: Array, data: _Data) -> float:
    return data.rows * theta[-1] + (_potential(theta, data) + data.remainder / 2) * exp(-2 * theta[-1])


def _fitted_potential_and_gradient(theta: Array, data: _Data, out: Array) -> float:
    precision = exp(-2 * theta[-1])
    half = (_potential_and_gradient(theta, data, out) + data.remainder / 2) * precision
    for j in range(theta.size - 1):
        out[j] *= precision
    out[-1] = data.rows - 2 * half
    return data.rows * theta[-1] + half


def _fitted_hessian(theta: Array, data: _Data, out: Array) -> None:
    p, precision = theta.size, exp(-2 * theta[-1])
    _hessian(theta, data, out)
    for k in range(out.size):
        out[k] *= precision
    last = out[(p - 1) * p :]
    _fitted_potential_and_gradient(theta, data, last)
    for j in range(p - 1):
        out[j * p + p - 1] = last[j] = -2 * last[j]
    last[p - 1] = 2 * (data.rows - last[p - 1])


def _fitted_add_term(theta: Array, data: _Data, row: Array, weight: float, out: Array) -> None:
    residual = score(theta[:-1], row) - row[-1]
    factor = weight * exp(-2 * theta[-1]) * residual
    for j in range(theta.size - 1):
        out[j] += factor * row[j]
    out[-1] += weight - factor * residual


def _values(theta: Array, data: _Data, out: Array) -> None:
    for j in range(theta.size - 1):
        out[j] = theta[j]
    out[-1] = math.exp(theta[-1])
