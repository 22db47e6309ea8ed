"""The multivariate t law."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from langbench.plugin import Array, Density, Moments


class Student(Density):
    """The multivariate t with unit scale. It is hard because its gradient fades in tails that chains seldom reach."""

    name = "student"
    p: Annotated[int, Field(ge=1, le=10**5)] = 10
    df: Annotated[float, Field(le=1e12)] = 5.0

    @field_validator("df")
    @classmethod
    def _has_a_variance(cls, df: float) -> float:
        if not df > 2:
            raise ValueError("must exceed 2, or the variance that errors are measured against is not finite")
        return df

    def dimension(self, data: Any) -> int:
        return self.p

    def prepare(self, data: Any) -> tuple[float]:
        return (self.df,)

    @staticmethod
    def potential_and_gradient(x: Array, prepared: tuple[float], out: Array) -> float:
        df, squares = prepared[0], 0.0
        for j in range(x.size):
            squares += x[j] ** 2
        pull = (df + x.size) / (df + squares)
        for j in range(x.size):
            out[j] = pull * x[j]
        return (df + x.size) / 2 * math.log1p(squares / df)

    def moments(self, data: Any) -> Moments:
        variance = np.full(self.p, self.df / (self.df - 2))
        var_square = variance**2 * 2 * (self.df - 1) / (self.df - 4) if self.df > 4 else None
        return Moments(np.zeros(self.p), variance, var_square)

    def draw(self, rng: np.random.Generator, count: int, data: Any) -> Array:
        return rng.standard_normal((count, self.p)) * np.sqrt(self.df / rng.chisquare(self.df, (count, 1)))
