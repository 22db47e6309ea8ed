"""A posterior in coordinates z, with theta = mode + R z, in which its curvature is about 1 along every axis."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from langbench.engine.geometry import Geometry
from langbench.engine.posterior import Posterior
from langbench.engine.program import Program
from langbench.parts.base import Array
from langbench.parts.model import Kernel


class _Map(NamedTuple):
    inner: Program
    mode: Array
    root: Array
    """R, or one row holding its diagonal."""
    transpose: Array
    theta: Array
    slope: Array


class Whitening:
    """The map between the two coordinates, for one vector or for rows of them."""

    def __init__(self, mode: Array, geometry: Geometry) -> None:
        self._mode, self._sds, self._axes = mode, geometry.sds, geometry.axes

    @cached_property
    def _root(self) -> Array:
        return self._sds[None] if self._axes is None else self._axes * self._sds

    def to_z(self, theta: Array) -> Array:
        return (theta - self._mode if self._axes is None else (theta - self._mode) @ self._axes) / self._sds

    def to_theta(self, z: Array) -> Array:
        return self._mode + (z * self._sds if self._axes is None else z @ self._root.T)

    def to_theta_gradient(self, slope: Array) -> Array:
        return slope / self._sds if self._axes is None else slope @ (self._axes / self._sds).T

    def to_z_hessian(self, hessian: Array) -> Array:
        return hessian * self._sds**2 if self._axes is None else self._root.T @ hessian @ self._root

    def program(self, posterior: Posterior) -> Program:
        """The posterior's operations on z."""
        transpose = self._root if self._axes is None else self._root.T
        data = _Map(posterior.program, self._mode, self._root, transpose, *np.empty((2, posterior.p)))
        return Program({name: _KERNELS[name] for name in _KERNELS if name in posterior.program.kernels}, data)


def _multiply(matrix: Array, vector: Array, out: Array) -> None:
    if len(matrix) == 1:
        for j in range(out.size):
            out[j] = matrix[0, j] * vector[j]
        return
    for j in range(out.size):
        total = 0.0
        for k in range(out.size):
            total += matrix[j, k] * vector[k]
        out[j] = total


def _point(z: Array, data: _Map) -> Array:
    _multiply(data.root, z, data.theta)
    for j in range(z.size):
        data.theta[j] += data.mode[j]
    return data.theta


def _value(z: Array, data: _Map) -> float:
    return data.inner.potential(_point(z, data))


def _slope(z: Array, data: _Map, out: Array) -> None:
    data.inner.gradient(_point(z, data), data.slope)
    _multiply(data.transpose, data.slope, out)


def _both(z: Array, data: _Map, out: Array) -> float:
    value = data.inner.potential_and_gradient(_point(z, data), data.slope)
    _multiply(data.transpose, data.slope, out)
    return value


def _sampled(z: Array, data: _Map, picks: Array, out: Array) -> None:
    data.inner.minibatch(_point(z, data), picks, data.slope)
    _multiply(data.transpose, data.slope, out)


_KERNELS: dict[str, Kernel] = {
    "potential": _value,
    "gradient": _slope,
    "potential_and_gradient": _both,
    "minibatch": _sampled,
}
