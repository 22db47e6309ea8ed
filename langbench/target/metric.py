"""Metrics: coordinates z, with x = centre + R z, in which a posterior has about unit scale along every axis."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from langbench.kernels.compiler import compiled
from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.parts.potential import Kernel


class Metric:
    """The identity. Its subclasses give R. Every map takes one vector, or rows of them."""

    def to_z(self, x: Array) -> Array:
        return x

    def to_x(self, z: Array) -> Array:
        return z

    def path_to_x(self, path: Array) -> Array:
        """As `to_x`, for a chain's own block of rows, which it may overwrite."""
        return self.to_x(path)

    def gradient_to_z(self, gradient: Array) -> Array:
        return gradient

    def gradient_to_x(self, gradient: Array) -> Array:
        return gradient

    def log_volume(self) -> float:
        """The logarithm of R's determinant."""
        return 0.0

    def program(self, inner: Program) -> Program:
        """A posterior's operations on z."""
        return inner

    def maps(self, p: int) -> tuple[Program, Program]:
        """`to_x` and `to_z` for kernels, each as `execute(vector, out, _)`."""
        return Diagonal(np.zeros(p), np.ones(p)).maps(p)

    def top_curvature(self, hessian: Array) -> float:
        """The largest eigenvalue, on z, of a Hessian on x, which is a matrix or its diagonal."""
        if hessian.ndim == 1 and type(self) in (Metric, Diagonal):
            return float(self.gradient_to_z(self.gradient_to_z(hessian)).max())
        matrix = np.diag(hessian) if hessian.ndim == 1 else hessian
        return float(np.linalg.eigvalsh(self.gradient_to_z(self.gradient_to_z(matrix).T))[-1])


IDENTITY = Metric()


class Diagonal(Metric):
    """R = diag(scales). Its program reads the same two arrays, so a warm-up changes both by overwriting them."""

    def __init__(self, centre: Array, scales: Array) -> None:
        self.centre, self.scales = np.array(centre, dtype=float), np.array(scales, dtype=float)

    def to_z(self, x: Array) -> Array:
        return (x - self.centre) / self.scales

    def to_x(self, z: Array) -> Array:
        return self.centre + z * self.scales

    def path_to_x(self, path: Array) -> Array:
        _scale_and_shift(path, self.scales, self.centre)
        return path

    def gradient_to_z(self, gradient: Array) -> Array:
        return gradient * self.scales

    def gradient_to_x(self, gradient: Array) -> Array:
        return gradient / self.scales

    def log_volume(self) -> float:
        return float(np.log(self.scales).sum())

    def program(self, inner: Program) -> Program:
        return _mapped(inner, self.centre, self.scales, _scale, _scale)

    def maps(self, p: int) -> tuple[Program, Program]:
        return _maps(self.centre, (_scale, self.scales), (_scale, 1 / self.scales))


class Dense(Metric):
    """Any R, given with its inverse."""

    def __init__(self, centre: Array, root: Array, inverse: Array) -> None:
        self.centre, self.root, self.inverse = centre, root, inverse

    def to_z(self, x: Array) -> Array:
        return (x - self.centre) @ self.inverse.T

    def to_x(self, z: Array) -> Array:
        return self.centre + z @ self.root.T

    def gradient_to_z(self, gradient: Array) -> Array:
        return gradient @ self.root

    def gradient_to_x(self, gradient: Array) -> Array:
        return gradient @ self.inverse

    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    def program(self, inner: Program) -> Program:
        return _mapped(inner, self.centre, (self.root, self.root.T), _times_root, _times_transpose)

    def maps(self, p: int) -> tuple[Program, Program]:
        return _maps(self.centre, (_multiply, self.root), (_multiply, self.inverse))


class LowRank(Metric):
    """R = diag(scales) S, where S stretches along a few orthonormal `axes`, one to a row, and keeps all else."""

    def __init__(self, centre: Array, scales: Array, axes: Array, stretches: Array) -> None:
        self.centre, self.scales, self.axes, self.stretches = centre, scales, axes, stretches

    def _stretched(self, rows: Array, power: int) -> Array:
        return rows + (rows @ self.axes.T * (self.stretches**power - 1)) @ self.axes

    def to_z(self, x: Array) -> Array:
        return self._stretched((x - self.centre) / self.scales, -1)

    def to_x(self, z: Array) -> Array:
        return self.centre + self._stretched(z, 1) * self.scales

    def gradient_to_z(self, gradient: Array) -> Array:
        return self._stretched(gradient * self.scales, 1)

    def gradient_to_x(self, gradient: Array) -> Array:
        return self._stretched(gradient, -1) / self.scales

    def log_volume(self) -> float:
        return float(np.log(self.scales).sum() + np.log(self.stretches).sum())

    def program(self, inner: Program) -> Program:
        factors = (self.scales, self.axes, self.stretches - 1)
        return _mapped(inner, self.centre, factors, _stretch_then_scale, _scale_then_stretch)

    def maps(self, p: int) -> tuple[Program, Program]:
        forward = _stretch_then_scale, (self.scales, self.axes, self.stretches - 1)
        return _maps(self.centre, forward, (_scale_then_stretch, (1 / self.scales, self.axes, 1 / self.stretches - 1)))

    def dense(self) -> Dense:
        """The same metric as a matrix, which is cheaper to apply once the rank passes half the dimension."""
        identity = np.eye(self.scales.size)
        root, inverse = self.scales[:, None] * self._stretched(identity, 1), self._stretched(identity, -1) / self.scales
        return Dense(self.centre, root, inverse)


def _scale(scales: Array, vector: Array, out: Array) -> None:
    for j in range(out.size):
        out[j] = scales[j] * vector[j]


@compiled("void(float64[:, ::1], float64[::1], float64[::1])")
def _scale_and_shift(rows: Array, scales: Array, centre: Array) -> None:
    for k in range(len(rows)):
        for j in range(centre.size):
            rows[k, j] = centre[j] + rows[k, j] * scales[j]


def _multiply(matrix: Array, vector: Array, out: Array) -> None:
    for j in range(out.size):
        total = 0.0
        for k in range(out.size):
            total += matrix[j, k] * vector[k]
        out[j] = total


def _times_root(factors: tuple[Array, Array], vector: Array, out: Array) -> None:
    _multiply(factors[0], vector, out)


def _times_transpose(factors: tuple[Array, Array], vector: Array, out: Array) -> None:
    _multiply(factors[1], vector, out)


def _stretch(axes: Array, excess: Array, vector: Array) -> None:
    """Stretch a vector in place. The axes are orthogonal, so each stretch leaves the other components unchanged."""
    for k in range(excess.size):
        along = 0.0
        for j in range(vector.size):
            along += axes[k, j] * vector[j]
        along *= excess[k]
        for j in range(vector.size):
            vector[j] += along * axes[k, j]


def _stretch_then_scale(factors: tuple[Array, Array, Array], vector: Array, out: Array) -> None:
    for j in range(out.size):
        out[j] = vector[j]
    _stretch(factors[1], factors[2], out)
    for j in range(out.size):
        out[j] *= factors[0][j]


def _scale_then_stretch(factors: tuple[Array, Array, Array], vector: Array, out: Array) -> None:
    _scale(factors[0], vector, out)
    _stretch(factors[1], factors[2], out)


def _maps(centre: Array, root: tuple[Kernel, Any], inverse: tuple[Kernel, Any]) -> tuple[Program, Program]:
    """Each of `root` and `inverse` is a kernel that multiplies, and its factors."""
    zeros, work = np.zeros((2, centre.size))
    to_x = Program({"execute": _affine(root[0])}, (root[1], zeros, centre, work))
    return to_x, Program({"execute": _affine(inverse[0])}, (inverse[1], centre, zeros, work))


@cache
def _affine(multiply: Kernel) -> Kernel:
    def apply(vector: Array, data: tuple[Any, Array, Array, Array], out: Array, _: Array) -> float:
        factors, before, after, offset = data
        for j in range(out.size):
            offset[j] = vector[j] - before[j]
        multiply(factors, offset, out)
        for j in range(out.size):
            out[j] += after[j]
        return 0.0

    return apply


class _Map(NamedTuple):
    inner: Program
    centre: Array
    factors: Any
    x: Array
    slope: Array


def _mapped(inner: Program, centre: Array, factors: Any, forward: Kernel, backward: Kernel) -> Program:
    kernels = {name: kernel for name, kernel in _kernels(forward, backward).items() if name in inner.kernels}
    return Program(kernels, _Map(inner, centre, factors, *np.empty((2, centre.size))))


@cache
def _kernels(forward: Kernel, backward: Kernel) -> dict[str, Kernel]:
    """`forward` multiplies by R, and `backward` by its transpose."""

    def point(z: Array, data: _Map) -> Array:
        forward(data.factors, z, data.x)
        for j in range(z.size):
            data.x[j] += data.centre[j]
        return data.x

    def value(z: Array, data: _Map) -> float:
        return data.inner.potential(point(z, data))

    def slope(z: Array, data: _Map, out: Array) -> None:
        data.inner.gradient(point(z, data), data.slope)
        backward(data.factors, data.slope, out)

    def both(z: Array, data: _Map, out: Array) -> float:
        potential = data.inner.potential_and_gradient(point(z, data), data.slope)
        backward(data.factors, data.slope, out)
        return potential

    def sampled(z: Array, data: _Map, picks: Array, out: Array) -> None:
        data.inner.minibatch(point(z, data), picks, data.slope)
        backward(data.factors, data.slope, out)

    def chosen(z: Array, data: _Map, rows: Array, out: Array) -> None:
        data.inner.minibatch_at(point(z, data), rows, data.slope)
        backward(data.factors, data.slope, out)

    full: dict[str, Kernel] = {"potential": value, "gradient": slope, "potential_and_gradient": both}
    return full | {"minibatch": sampled, "minibatch_at": chosen}
