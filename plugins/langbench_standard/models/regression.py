"""What the regressions share. A row is the covariates, then the response."""

from typing import ClassVar

import numpy as np

from langbench.plugin import Array, InputError, Model, Prior
from langbench_standard.models.design import balanced, collinear, r_factor, separated, well_conditioned, without_offsets


class Regression(Model):
    """A model whose rows depend on theta only through their scores: the covariates' products with it."""

    convex = True
    regression: ClassVar[bool] = True
    separation: ClassVar[str] = ""
    """What it means for this model's data to be separated; empty if they cannot be."""

    def design(self, data: Array) -> Array:
        """The covariates, one observation a row."""
        return data[:, :-1]

    def check_data(self, data: Array, prior: Prior) -> None:
        if not self.design(data).shape[1]:
            raise InputError(f"{self.name} needs at least one covariate beside the response")
        self.check_response(data)
        if not prior.proper and (cause := self._why_improper(data)):
            raise InputError(f"the posterior of {self.name} is improper under the {prior.name} prior: {cause}")

    def check_response(self, data: Array) -> None:
        """Raise InputError at the first response that the model cannot have."""

    def bounding_rows(self, data: Array) -> Array:
        """Rows s such that the potential grows without bound along any direction d that has some s . d > 0."""
        return self.design(data)

    def _why_improper(self, data: Array) -> str | None:
        n, p = self.design(data).shape
        # More rows cannot make a posterior improper, so a sample often settles it.
        if n >= 100 * p and not self._why_improper(data[:: n // (50 * p)]):
            return None
        remedy = "Drop a column, or use a proper prior such as gaussian."
        if n < p or len(rows := self.bounding_rows(data)) < p:
            return f"there are {n if n < p else len(rows)} rows for {p} covariates. {remedy}"
        factor = r_factor(scaled := balanced(rows))
        if tied := collinear(factor):
            which = f"the covariates in positions {', '.join(str(j + 1) for j in tied)}"
            return (
                f"{which} are collinear or zero, as far as float64 can tell. {remedy} "
                "If a column differs only in its last digits, subtract a constant from it."
            )
        if not self.separation:
            return None
        if not well_conditioned(factor):
            factor = r_factor(scaled := balanced(without_offsets(rows)))
        one_sided = ((rows >= 0).all(axis=0) | (rows <= 0).all(axis=0)).any()
        if one_sided or separated(scaled, factor):
            return f"the data are separated ({self.separation}). Use a proper prior such as gaussian."
        return None


def refuse_first(bad: Array, values: Array, requirement: str) -> None:
    """Raise InputError with the first of the values that is marked as bad, if there is one."""
    if bad.any():
        raise InputError(
            f"{requirement}, but observation {bad.argmax() + 1} has {values[bad.argmax()]:.15g}. "
            "The response is the last column unless `response` names another."
        )


def not_counts(values: Array) -> Array:
    return (values < 0) | (values != np.floor(values))


def score(theta: Array, row: Array) -> float:
    total = 0.0
    for j in range(theta.size):
        total += row[j] * theta[j]
    return total
