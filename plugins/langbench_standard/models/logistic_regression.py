"""Logistic regression."""

import math
from typing import Any, ClassVar

from langbench.plugin import Array, Kernels, exp, sigmoid, softplus
from langbench_standard.models.binary_regression import BinaryRegression, binary_kernels


def _curvature(z: Any) -> Any:
    tail = sigmoid(-abs(z))
    return tail * (1 - tail)


def _single_trials(scores: Array, counts: Array, _: Array) -> float:
    """Each count is 0 or 1, so the logarithms sum as that of a product. A block's factors are at most 2^128 in all."""
    linear, factors = 0.0, 1.0
    for i in range(scores.size):
        z, tail = scores[i], counts[i] * exp(-abs(scores[i]))
        linear += max(z, 0.0)
        factors *= 1 + tail
        scores[i] = (1.0 if z > 0 else tail) / (1 + tail)
    return linear + math.log(factors)


_KERNELS = binary_kernels(softplus, sigmoid, _curvature)
_SINGLE_TRIALS = binary_kernels(softplus, sigmoid, _curvature, _single_trials)


class LogisticRegression(BinaryRegression):
    """P(y = 1) = sigmoid(a . theta)"""

    name = "logistic_regression"
    steepest: ClassVar[float] = 0.25

    def kernels(self) -> Kernels:
        return _KERNELS if self.trials else _SINGLE_TRIALS

    def probability(self, scores: Array) -> Array:
        return sigmoid(scores)

    def curvatures(self, scores: Array) -> Array:
        return _curvature(scores)
