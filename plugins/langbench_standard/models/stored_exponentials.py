"""The logistic family's kernels without an exponential for each observation.

With E = exp(x) and c = exp(t), sigmoid(x - t) = 1 - c / (E + c). Four observations make the quartic P(c), the product
of their E + c, and then the sum of their 1 / (E + c) is P'(c) / P(c): one division. P's coefficients are stored, and
are all positive, so nothing cancels.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from langbench.plugin import Array, Kernels, LocationData, exp, log
from langbench_standard.models.lanes import WIDTH, aligned, load, product, splat, split, total

_LOG_2 = math.log(2)
_RANGE = 40.0
"""The range of theta, in scales from the centre. Beyond it the plain formula takes over."""
_CLIP = 2 * _RANGE
"""Pulling an observation in to here changes its term by exp(-40), and keeps P far from overflow."""


class Stored(NamedTuple):
    quartics: Array
    """p by 4 by a whole number of vectors: P's coefficients of c^3, c^2, c and 1."""
    sums: Array
    """The sum of each coordinate's standardised observations."""
    offset: float
    """What makes the potential equal to the plain formula's."""


def store_quartics(x: Array, reach: float, shape: tuple[float, ...]) -> Stored:
    """Compute the quartics from standardised data, p by n."""
    (p, n), (a, b, m) = x.shape, shape
    padded = np.full((p, n + -n % (4 * WIDTH)), _CLIP)
    padded[:, :n] = np.clip(x, -_CLIP, _CLIP)
    e, f, g, h = np.exp(padded).reshape(p, 4, -1).transpose(1, 0, 2)
    quartics = [e + f + g + h, e * f + g * h + (e + f) * (g + h), e * f * (g + h) + g * h * (e + f), e * f * g * h]
    near = np.clip(x, -reach, reach)
    with np.errstate(over="ignore"):
        plain = ((m * near / 2 - a) * near + (a + b) * np.maximum(near - _CLIP, 0)).sum()
    offset = float(plain - (a + b) * _CLIP * (padded.size - x.size))
    return Stored(aligned(np.stack(quartics, axis=1)), near.sum(axis=1), offset)


def _standardised(theta: Array, data: LocationData, j: int) -> float:
    return (theta[j] - data.centre[j]) * data.inverse_scale


def _in_range(theta: Array, data: LocationData) -> bool:
    outside = 0
    for j in range(theta.size):
        outside += not abs(_standardised(theta, data, j)) <= _RANGE
    return outside == 0


def _quartic(quartics: Array, j: int, i: int, c: float) -> tuple[Any, Any, Any]:
    """P(c), P'(c) and P''(c) for one vector of quartics."""
    e1, e2, e3 = load(quartics[j, 0], i), load(quartics[j, 1], i), load(quartics[j, 2], i)
    value = (((e1 + c) * c + e2) * c + e3) * c + load(quartics[j, 3], i)
    return value, e1 * (3 * c * c) + (e2 * (2 * c) + (e3 + 4 * c * c * c)), e1 * (6 * c) + (e2 * 2.0 + 12 * c * c)


def _gradient(theta: Array, data: LocationData, out: Array) -> None:
    (a, b, m), n, quartics = data.shape, data.columns.shape[1], data.extra.quartics
    for j in range(theta.size):
        out[j] = exp(_standardised(theta, data, j))
    for j in range(theta.size):
        c, ratios = out[j], splat(0.0)
        for i in range(0, quartics.shape[2], WIDTH):
            value, first, _ = _quartic(quartics, j, i, c)
            ratios = ratios + first / value
        pull = m * (n * _standardised(theta, data, j) - data.extra.sums[j])
        out[j] = ((a + b) * c * total(ratios) - n * b + pull) * data.inverse_scale


def _hessian(theta: Array, data: LocationData, out: Array) -> None:
    (a, b, m), n, quartics = data.shape, data.columns.shape[1], data.extra.quartics
    for j in range(theta.size):
        c, sums = exp(_standardised(theta, data, j)), splat(0.0)
        for i in range(0, quartics.shape[2], WIDTH):
            value, first, second = _quartic(quartics, j, i, c)
            inverse = splat(c) / value
            ratio = first * inverse
            sums = sums + (ratio - ratio * ratio + second * inverse * c)
        out[j] = ((a + b) * max(total(sums), 0.0) + n * m) * data.inverse_scale**2


def _value_and_slope(theta: Array, data: LocationData, out: Array, wants_slope: bool) -> float:
    """The quartics' logarithms are summed as the logarithm of their product, whose powers of two are kept apart."""
    (a, b, m), n, quartics = data.shape, data.columns.shape[1], data.extra.quartics
    value, mantissas, exponents = data.extra.offset, splat(1.0), splat(0.0)
    for j in range(theta.size if wants_slope else 0):
        out[j] = exp(_standardised(theta, data, j))
    for j in range(theta.size):
        t = _standardised(theta, data, j)
        c, ratios = out[j] if wants_slope else exp(t), splat(0.0)
        for i in range(0, quartics.shape[2], WIDTH):
            quartic, first, _ = _quartic(quartics, j, i, c)
            mantissas, powers = split(mantissas * quartic)
            exponents = exponents + powers
            if wants_slope:
                ratios = ratios + first / quartic
        value += t * (m * (n * t / 2 - data.extra.sums[j]) - n * b)
        if wants_slope:
            out[j] = ((a + b) * c * total(ratios) - n * b + m * (n * t - data.extra.sums[j])) * data.inverse_scale
    return value + (a + b) * (log(product(mantissas)) + _LOG_2 * total(exponents))


def accelerate(plain: Kernels) -> Kernels:
    """The same kernels, fast while theta is in range."""
    plain_value, plain_slope = plain.potential, plain.gradient
    plain_curvature: Any = plain.hessian

    def value(theta: Array, data: LocationData) -> float:
        return _value_and_slope(theta, data, theta, False) if _in_range(theta, data) else plain_value(theta, data)

    def both(theta: Array, data: LocationData, out: Array) -> float:
        if _in_range(theta, data):
            return _value_and_slope(theta, data, out, True)
        plain_slope(theta, data, out)
        return plain_value(theta, data)

    def slope(theta: Array, data: LocationData, out: Array) -> None:
        if _in_range(theta, data):
            _gradient(theta, data, out)
        else:
            plain_slope(theta, data, out)

    def curvature(theta: Array, data: LocationData, out: Array) -> None:
        if _in_range(theta, data):
            _hessian(theta, data, out)
        else:
            plain_curvature(theta, data, out)

    return replace(plain, potential=value, gradient=slope, potential_and_gradient=both, hessian=curvature)
