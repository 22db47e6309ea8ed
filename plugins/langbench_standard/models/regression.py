"""What the regressions share. A row is the covariates, then the response."""

from typing import ClassVar

import numpy as np

from langbench.plugin import Array, InputError, Model, Prior

_ROUNDING = 1e-7
"""A design whose singular values span more than this has a Hessian that float64 cannot invert."""


class Regression(Model):
    regression: ClassVar[bool] = True

    def check_data(self, data: Array, prior: Prior) -> None:
        if data.shape[1] < 2:
            raise InputError(f"{self.name} needs at least one covariate beside the response")
        if not prior.proper and (tied := collinear(data[:, :-1])):
            p = data.shape[1] - 1
            cause = f"there are {len(data)} rows for {p} covariates"
            if len(data) >= p:
                cause = f"the covariates in positions {', '.join(str(j + 1) for j in tied)} are collinear or zero"
            raise InputError(
                f"the posterior of {self.name} is improper under the {prior.name} prior: {cause}. "
                "Drop a column, or use a proper prior such as gaussian."
            )


def unit_columns(design: Array) -> Array:
    largest = np.abs(design).max(axis=0)
    return design / np.where(largest > 0, largest, 1.0)


def collinear(design: Array) -> list[int]:
    """The columns in a linear relation; none if the design has full rank."""
    _, values, directions = np.linalg.svd(np.linalg.qr(unit_columns(design), mode="r"))
    if len(values) == design.shape[1] and values[-1] > _ROUNDING * values[0]:
        return []
    return np.flatnonzero(np.abs(directions[-1]) > 1e-4).tolist()


def score(theta: Array, row: Array) -> float:
    total = 0.0
    for j in range(theta.size):
        total += row[j] * theta[j]
    return total
