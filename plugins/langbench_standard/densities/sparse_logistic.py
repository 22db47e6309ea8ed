"""Logistic regression under a prior that shrinks most weights to nothing, as in the Inference Gym."""

from typing import Any

import numpy as np

from langbench.plugin import Array, Density, InputError, exp, indexed, sigmoid
from langbench_standard.models.glm import Blocks
from langbench_standard.models.logistic_regression import LogisticRegression

_REGRESSION = LogisticRegression()
_likelihood: Any = _REGRESSION.kernels().potential_and_gradient


class SparseLogistic(Density):
    """Each weight is a global scale times a local one times a N(0, 1). It is hard as the data fix only the product.

    The scales are Gamma(1/2, 1/2), and chains move on their logarithms. The data are a table of covariates and a 0 or
    1 response. Unless `raw`, each covariate is standardised, and a last column of ones is added if none is constant.
    """

    name = "sparse_logistic"
    regression = True
    binary = True
    raw: bool = False

    def dimension(self, data: Any) -> int:
        return 2 * self._design(data).shape[1] + 1

    def names(self, data: Any) -> list[str]:
        count = self.dimension(data) // 2
        return ["global_scale", *indexed("local_scales", count), *indexed("unscaled_weights", count)]

    def simulate(self, rng: np.random.Generator) -> Array:
        covariates = rng.standard_normal((200, 12)).round(6)
        scores = covariates[:, :3] @ [1.0, -0.7, 0.4] - 0.5
        return np.column_stack([covariates, rng.random(len(scores)) < sigmoid(scores)])

    def _design(self, data: Any) -> Array:
        if not isinstance(data, np.ndarray) or data.shape[1] < 2:
            raise InputError(f"{self.name} takes a table of one or more covariates and then a response")
        if self.raw:
            return data[:, :-1]
        design, varies = data[:, :-1].copy(), np.ptp(data[:, :-1], axis=0) > 0
        design[:, varies] = (design[:, varies] - design[:, varies].mean(axis=0)) / design[:, varies].std(axis=0)
        return design if design[0, ~varies].any() else np.column_stack([design, np.ones(len(design))])

    def prepare(self, data: Any) -> Blocks:
        design, response = self._design(data), data[:, -1]
        if (bad := (response != 0) & (response != 1)).any():
            raise InputError(
                f"{self.name} needs a response of 0 or 1, but observation {bad.argmax() + 1} has {response[bad][0]:g}"
            )
        return _REGRESSION.prepare(np.column_stack([design, response]))

    @staticmethod
    def potential_and_gradient(x: Array, blocks: Blocks, out: Array) -> float:
        count, overall = x.size // 2, exp(x[0])
        logs, unscaled = x[1 : count + 1], x[count + 1 :]
        # The two halves of `out` hold the weights and the likelihood's slopes, so that nothing is allocated.
        weights, slopes = out[1 : count + 1], out[count + 1 :]
        for k in range(count):
            weights[k] = overall * exp(logs[k]) * unscaled[k]
        total, of_overall = 2 * _likelihood(weights, blocks, slopes) + overall - x[0], (overall - 1) / 2
        for k in range(count):
            local, pull = exp(logs[k]), slopes[k] * weights[k]
            total, of_overall = total + local - logs[k] + unscaled[k] ** 2, of_overall + pull
            weights[k], slopes[k] = pull + (local - 1) / 2, slopes[k] * overall * local + unscaled[k]
        out[0] = of_overall
        return total / 2

    @staticmethod
    def values(x: Array, blocks: Blocks, out: Array) -> None:
        for j in range(x.size):
            out[j] = exp(x[j]) if j <= x.size // 2 else x[j]
