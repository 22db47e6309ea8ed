"""Poisson regression."""

from typing import ClassVar

import numpy as np

from langbench.plugin import Array, InputError, Kernels, exp
from langbench_standard.models.design import r_factor
from langbench_standard.models.glm import Blocks, glm_kernels, in_blocks
from langbench_standard.models.regression import Regression, not_counts, refuse_first, score


def _term(z: float, count: float, log_count: float) -> float:
    """e^z - count z, less its least value, so that large counts do not swamp the sum."""
    return (exp(z) - count) - count * (z - log_count)


def _slope(z: float, count: float, _: float) -> float:
    return exp(z) - count


def _curvature(z: float, count: float, _: float) -> float:
    return exp(z)


def _add_term(theta: Array, data: Blocks, row: Array, weight: float, out: Array) -> None:
    factor = weight * _slope(score(theta, row), row[-1], 0.0)
    for j in range(theta.size):
        out[j] += factor * row[j]


_KERNELS = glm_kernels(_term, _slope, _curvature, _add_term)


class PoissonRegression(Regression):
    """y is a count, drawn from the Poisson law with the mean exp(a . theta)."""

    name = "poisson_regression"
    separation: ClassVar[str] = "some level or combination of the covariates has only counts of zero"

    def kernels(self) -> Kernels:
        return _KERNELS

    def prepare(self, data: Array) -> Blocks:
        return in_blocks(data[:, :-1], data[:, -1], np.log(np.maximum(data[:, -1], 1.0)))

    def hessian_root(self, data: Array, theta: Array) -> Array:
        return r_factor(data[:, :-1] * exp(data[:, :-1] @ theta / 2)[:, None])

    def check_response(self, data: Array) -> None:
        refuse_first(not_counts(data[:, -1]), data[:, -1], f"{self.name} needs a response of whole numbers from 0 up")

    def bounding_rows(self, data: Array) -> Array:
        return np.vstack([data[:, :-1], -data[data[:, -1] > 0, :-1]])

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        design = rng.standard_normal((n, len(theta)))
        if (means := exp(design @ theta)).max() > 2.0**52:
            raise InputError(f"{self.name} cannot simulate at this theta: the counts would be past 2^52")
        return np.column_stack([design, rng.poisson(means)])
