"""Probit regression."""

import math
from typing import Any, ClassVar

import numpy as np

from langbench.plugin import Array, Kernels, exp, log
from langbench_standard.models.binary_regression import BinaryRegression, binary_kernels

_ROOT_TWO_PI = math.sqrt(2 * math.pi)

# The normal law's hazard is h(a) = phi(a) / Phi(-a). This is the Chebyshev interpolant of (h(a) - a)(a + 3) for a >= 0,
# in t = (a - 3) / (a + 3), by even and odd powers. It is good to 2e-14, and vectorises as math.erfc does not.
_EVEN = (
    1.6985919295826204,
    0.017163146773921584,
    -0.02543475062181915,
    0.0076997619058600504,
    -0.0009428813086144981,
    -0.0006340327928628218,
    0.0006122597444782344,
    -0.000323281785974959,
    0.00012308320644387332,
    -3.405436280319725e-05,
    6.228109347266973e-06,
    -5.672463014014403e-07,
)
_ODD = (
    -0.8415387946870422,
    0.18569957992051114,
    -0.054638606067822656,
    0.018431227290263415,
    -0.006371565683009014,
    0.0020436492595024545,
    -0.0005425903843086257,
    9.286921547430415e-05,
    3.89155540689836e-06,
    -9.06305077192353e-06,
    2.9412982706201467e-06,
    -3.7987078197207714e-07,
)


def _hazard_excess(a: Any) -> Any:
    """h(a) - a for a >= 0. Subtracting it from the hazard would cancel for large a."""
    inverse = 1 / (a + 3)
    t = 1 - 6 * inverse
    square, even, odd = t * t, _EVEN[-1], _ODD[-1]
    for k in range(len(_EVEN) - 2, -1, -1):
        even, odd = even * square + _EVEN[k], odd * square + _ODD[k]
    return (even + odd * t) * inverse


def _density(z: Any) -> Any:
    """The normal density, floored at e^-600 because arithmetic on subnormal numbers is slow."""
    return exp(np.maximum(-0.5 * z * z, -600.0)) * (1 / _ROOT_TWO_PI)


def _potential(z: float) -> float:
    """-log Phi(-z)"""
    hazard, density = abs(z) + _hazard_excess(abs(z)), _density(z)
    return (0.5 * z * z if z > 0 else 0.0) + log(hazard * _ROOT_TWO_PI if z > 0 else hazard / (hazard - density))


def _hazard(z: float) -> float:
    hazard, density = abs(z) + _hazard_excess(abs(z)), _density(z)
    return hazard if z > 0 else density * (hazard / (hazard - density))


def _curvature(z: float) -> float:
    return _hazard(z) * (_hazard_excess(abs(z)) if z > 0 else _hazard(z) - z)


_KERNELS = binary_kernels(_potential, _hazard, _curvature)


class ProbitRegression(BinaryRegression):
    """P(y = 1) = Phi(a . theta), where Phi is the standard normal distribution function."""

    name = "probit_regression"
    steepest: ClassVar[float] = 1.0

    def kernels(self) -> Kernels:
        return _KERNELS

    def probability(self, scores: Array) -> Array:
        from scipy.special import ndtr

        return ndtr(scores)

    def curvatures(self, scores: Array) -> Array:
        excess, density = _hazard_excess(np.abs(scores)), _density(scores)
        hazard = np.abs(scores) + excess
        mirrored = density * (hazard / (hazard - density))
        return np.where(scores > 0, hazard * excess, mirrored * (mirrored - scores))
