"""Scalar functions that vectorise inside a kernel's loop, as those of `math` do not. They also work as plain Python."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload, register_jitable

# Reassociation would undo the rounding tricks below.
_NO_REASSOCIATION = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}

_LOG2 = math.log(2)
_LOG2_HIGH = math.floor(_LOG2 * 2**40) / 2**40  # a whole multiple of it is exact, with or without FMA
_LOG2_LOW = (_LOG2 - _LOG2_HIGH) + 2.3190468138462996e-17
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves the biased exponent in the low bits
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_TWO_52 = int(np.float64(2.0**52).view(np.int64))

# The Chebyshev interpolant of (exp(r) - 1 - r) / r^2 on |r| <= log(2) / 2, by even and odd powers.
_EVEN = (
    0.5000000000000001,
    0.041666666666624164,
    0.0013888888917196719,
    2.4801521322368692e-05,
    2.7620075879983367e-07,
)
_ODD = (
    0.16666666666666669,
    0.008333333333330065,
    0.00019841269863040545,
    2.7557268480310024e-06,
    2.5100375832561234e-08,
)
_ATANH = tuple(2 / (2 * k + 1) for k in range(10))


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


to_bits = intrinsic(lambda _, x: (types.int64(types.float64), _reinterpret))
from_bits = intrinsic(lambda _, x: (types.float64(types.int64), _reinterpret))


@register_jitable(**_NO_REASSOCIATION)
def horner(coefficients: tuple[float, ...], x: float) -> float:
    """A polynomial, lowest power first."""
    total = coefficients[-1]
    for k in range(len(coefficients) - 2, -1, -1):
        total = total * x + coefficients[k]
    return total


def _in_python(plain: Callable[[Any], Any]) -> Callable[[Callable[[float], float]], Callable[[Any], Any]]:
    """Use the decorated function in compiled code, and `plain` outside it."""

    def decorate(body: Callable[[float], float]) -> Callable[[Any], Any]:
        public = wraps(body)(lambda x: plain(x))
        overload(public, jit_options=_NO_REASSOCIATION)(wraps(body)(lambda x: body))
        return public

    return decorate


@_in_python(lambda x: np.exp(np.clip(x, -708.0, 709.0)))
def exp(x: float) -> float:
    """Compute e^x in a way that vectorises in a kernel's loop.

    Parameters
    ----------
    x : float
        The exponent. It is clipped to [-708, 709].

    Returns
    -------
    float
        The power, to about 1 ulp.
    """
    x = -708.0 if x < -708.0 else x
    x = 709.0 if x > 709.0 else x
    rounded = x * (1 / _LOG2) + _ROUNDER
    k, scale = rounded - _ROUNDER, from_bits(to_bits(rounded) << 52)
    r = (x - k * _LOG2_HIGH) - k * _LOG2_LOW
    s = r * r
    return ((horner(_ODD, s) * r + horner(_EVEN, s)) * s + r) * scale + scale


@_in_python(np.log)
def log(x: float) -> float:
    """Compute the natural logarithm in a way that vectorises in a kernel's loop.

    Parameters
    ----------
    x : float
        A finite number of at least 2.3e-308.

    Returns
    -------
    float
        The logarithm, to about 2 ulp. In a kernel it is NaN for any other x.
    """
    exponent = (to_bits(x) + ((1023 << 52) - _ROOT_HALF)) >> 52
    mantissa = from_bits(to_bits(x) - ((exponent - 1023) << 52))
    k = from_bits(exponent | _TWO_52) - (2.0**52 + 1023)  # AVX2 cannot convert 64-bit integers
    s = (mantissa - 1) / (mantissa + 1)
    value = k * _LOG2 + s * horner(_ATANH, s * s)
    return value if (x >= 2.3e-308) & (x < math.inf) else math.nan


@_in_python(lambda x: 1 / np.sqrt(x))
def rsqrt(x: float) -> float:
    """Compute 1 / sqrt(x) in a way that vectorises in a kernel's loop.

    Parameters
    ----------
    x : float
        A finite number of at least 2.3e-308.

    Returns
    -------
    float
        The inverse root, found by two fourth-order Newton steps with no division.
    """
    y = from_bits(0x5FE6E00000000000 - (to_bits(x) >> 1))
    for _ in range(2):
        e = 1 - x * y * y
        y += y * e * (0.5 + e * (0.375 + e * 0.3125))
    return y


def sigmoid(x: Any) -> Any:
    """Compute 1 / (1 + e^-x) in a way that vectorises in a kernel's loop.

    Parameters
    ----------
    x : float
        Any number.

    Returns
    -------
    float
        The logistic function of x.
    """
    return 1 / (1 + exp(-x))


def softplus(x: Any) -> Any:
    """Compute log(1 + e^x) without overflow, in a way that vectorises in a kernel's loop.

    Parameters
    ----------
    x : float
        Any number.

    Returns
    -------
    float
        The value, to an absolute error of 2e-16.
    """
    return np.maximum(x, 0.0) + log(1 + exp(-abs(x)))
