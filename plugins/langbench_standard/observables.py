"""The functions of the named values that a study can take as its `target`."""

import math

import numpy as np

from langbench.plugin import Array, Moments, Observable


class Mean(Observable):
    """The posterior mean of each value."""

    name = "mean"
    elementwise = True


class Variance(Observable):
    """The posterior variance of each value."""

    name = "variance"
    statistic = "variance"
    elementwise = True


class SecondMoment(Observable):
    """The posterior mean of each value's square."""

    name = "second_moment"
    elementwise = True

    @staticmethod
    def evaluate(values: Array, constants: tuple[()], out: Array) -> None:
        for j in range(values.size):
            out[j] = values[j] ** 2

    def from_moments(self, moments: Moments) -> Moments | None:
        if moments.var_square is None:
            return None
        error = np.hypot(2 * moments.mean * moments.error, moments.variance_error)
        return Moments(moments.mean**2 + moments.variance, moments.var_square, error=error)


class Cdf(Observable):
    """The posterior probability that each value is at most `at`."""

    name = "cdf"
    elementwise = True
    at: float = 0.0

    @staticmethod
    def evaluate(values: Array, constants: tuple[float], out: Array) -> None:
        for j in range(values.size):
            out[j] = 1.0 if values[j] <= constants[0] else 0.0


class Norm(Observable):
    """The posterior mean of the Euclidean norm of all the values."""

    name = "norm"

    def names(self, names: object) -> list[str]:
        return ["norm"]

    @staticmethod
    def evaluate(values: Array, constants: tuple[()], out: Array) -> None:
        total = 0.0
        for j in range(values.size):
            total += values[j] ** 2
        out[0] = math.sqrt(total)
