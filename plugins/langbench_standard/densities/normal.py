"""A Gaussian whose scales differ."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, model_validator

from langbench.plugin import Array, Density, Moments

_MOST_ROTATED = 3000


class _Precision(NamedTuple):
    diagonal: Array
    matrix: Array
    """The whole precision if the law is rotated, and otherwise empty."""


class Normal(Density):
    """A centred Gaussian with this `condition` number. It is hard only in its scales, and if rotated in its axes.

    The variances are spaced geometrically around 1; or, if `spacing` is 'linear', the precisions evenly from 1.
    """

    name = "normal"
    convex = True
    p: Annotated[int, Field(ge=1, le=10**5)] = 100
    condition: Annotated[float, Field(ge=1, le=1e12)] = 1.0
    rotate: bool = False
    spacing: Literal["geometric", "linear"] = "geometric"

    @model_validator(mode="after")
    def _rotation_is_affordable(self) -> "Normal":
        if self.rotate and self.p > _MOST_ROTATED:
            raise ValueError(f"a rotated normal may have p up to {_MOST_ROTATED:,}")
        return self

    @property
    def separable(self) -> bool:
        return not self.rotate

    def dimension(self, data: Any) -> int:
        return self.p

    def _variances(self) -> Array:
        if self.spacing == "linear":
            return 1 / np.linspace(1, self.condition, self.p)
        return self.condition ** np.linspace(-0.5, 0.5, self.p) if self.p > 1 else np.ones(1)

    def _axes(self) -> Array:
        """A rotation that is uniformly random, and the same for every run."""
        axes, upper = np.linalg.qr(np.random.default_rng(self.p).standard_normal((self.p, self.p)))
        return axes * np.sign(upper.diagonal())

    def prepare(self, data: Any) -> _Precision:
        precisions = 1 / self._variances()
        if not self.rotate:
            return _Precision(precisions, np.empty((0, 0)))
        axes = self._axes()
        return _Precision(precisions, (axes * precisions) @ axes.T)

    @staticmethod
    def potential_and_gradient(x: Array, precision: _Precision, out: Array) -> float:
        for j in range(x.size):
            out[j] = precision.diagonal[j] * x[j]
        for j in range(len(precision.matrix)):
            slope = 0.0
            for k in range(x.size):
                slope += precision.matrix[j, k] * x[k]
            out[j] = slope
        total = 0.0
        for j in range(x.size):
            total += x[j] * out[j]
        return total / 2

    def curvature_bounds(self, data: Any) -> tuple[float, float]:
        return 1 / self._variances().max(), 1 / self._variances().min()

    def moments(self, data: Any) -> Moments:
        variances = self._axes() ** 2 @ self._variances() if self.rotate else self._variances()
        return Moments(np.zeros(self.p), variances, 2 * variances**2)

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        draws = rng.standard_normal((count, self.p)) * np.sqrt(self._variances())
        return draws @ self._axes().T if self.rotate else draws
