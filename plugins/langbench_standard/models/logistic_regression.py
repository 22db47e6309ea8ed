"""Logistic regression."""

from typing import Any, ClassVar

from langbench.plugin import Array, Kernels, sigmoid, softplus
from langbench_standard.models.binary_regression import BinaryRegression, binary_kernels


def _curvature(z: Any) -> Any:
    tail = sigmoid(-abs(z))
    return tail * (1 - tail)


_KERNELS = binary_kernels(softplus, sigmoid, _curvature)


class LogisticRegression(BinaryRegression):
    """P(y = 1) = sigmoid(a . theta)"""

    name = "logistic_regression"
    steepest: ClassVar[float] = 0.25

    def kernels(self) -> Kernels:
        return _KERNELS

    def probability(self, scores: Array) -> Array:
        return sigmoid(scores)

    def curvatures(self, scores: Array) -> Array:
        return _curvature(scores)
