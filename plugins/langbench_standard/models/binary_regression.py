"""What the logistic and probit regressions share: a response that is one of two outcomes, or a count of successes."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from langbench.plugin import Array, InputError, Kernels
from langbench_standard.models.design import r_factor
from langbench_standard.models.glm import Blocks, glm_kernels, in_blocks
from langbench_standard.models.regression import Regression, not_counts, refuse_first, score


class BinaryRegression(Regression):
    """P(success) = F(a . theta) for a symmetric F.

    The potential of a failure is f(z) = -log F(-z), and of a success f(-z).
    """

    binary: ClassVar[bool] = True
    separation: ClassVar[str] = "a plane divides the 0s from the 1s"
    steepest: ClassVar[float]
    """The greatest value of f''."""
    trials: bool = False
    """A row is the covariates, the trials, then the successes. The data option `trials` sets it."""

    def probability(self, scores: Array) -> Array:
        """Evaluate F, the probability of a success, at each score."""
        raise NotImplementedError

    def curvatures(self, scores: Array) -> Array:
        """Evaluate f'' at each score."""
        raise NotImplementedError

    def dimension(self, data: Array) -> int:
        return data.shape[1] - 1 - self.trials

    def design(self, data: Array) -> Array:
        return data[:, : self.dimension(data)]

    def prepare(self, data: Array) -> Blocks:
        return in_blocks(*self._signed(data))

    def hessian_root(self, data: Array, theta: Array) -> Array:
        rows, counts = self._signed(data)
        return r_factor(rows * np.sqrt(counts * self.curvatures(rows @ theta))[:, None])

    def check_response(self, data: Array) -> None:
        successes = data[:, -1]
        if not self.trials:
            advice = "(for successes out of trials, use --trials)"
            bad = (successes != 0) & (successes != 1)
            refuse_first(bad, successes, f"without trials {advice}, {self.name} needs a response of 0 or 1")
            return
        trials = data[:, -2]
        if (bad := not_counts(trials) | not_counts(successes) | (successes > trials)).any():
            row = bad.argmax()
            raise InputError(
                f"{self.name} needs whole numbers, with no more successes than trials, but observation {row + 1} has "
                f"{successes[row]:.15g} out of {trials[row]:.15g}. The response counts the successes."
            )

    def bounding_rows(self, data: Array) -> Array:
        return self._signed(data)[0]

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        design = rng.standard_normal((n, len(theta)))
        if not self.trials:
            return np.column_stack([design, rng.random(n) < self.probability(design @ theta)])
        trials = rng.integers(1, 10, n, endpoint=True)
        return np.column_stack([design, trials, rng.binomial(trials, self.probability(design @ theta))])

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        rows = self.design(data) * np.sqrt(data[:, -2:-1]) if self.trials else self.design(data)
        return 0.0, self.steepest * np.linalg.norm(r_factor(rows), 2) ** 2

    def _signed(self, data: Array) -> tuple[Array, Array]:
        """Rows s and counts c such that the potential is the sum of c f(s . theta)."""
        design, successes = self.design(data), data[:, -1]
        if not self.trials:
            return design * (1 - 2 * successes[:, None]), np.ones(len(data))
        counts = np.concatenate([data[:, -2] - successes, successes])
        return np.vstack([design, -design])[counts > 0], counts[counts > 0]


def binary_kernels(
    f: Callable[[Any], Any],
    df: Callable[[Any], Any],
    d2f: Callable[[Any], Any],
    fused: Callable[..., float] | None = None,
) -> Kernels:
    """The kernels of a `BinaryRegression`, from the potential of a failure and its derivatives."""

    def add_term(theta: Array, data: Blocks, row: Array, weight: float, out: Array) -> None:
        z = score(theta, row)
        if row.size == theta.size + 1:
            sign = 1 - 2 * row[-1]
            factor = weight * sign * df(sign * z)
        else:
            factor = weight * ((row[-2] - row[-1]) * df(z) - row[-1] * df(-z))
        for j in range(theta.size):
            out[j] += factor * row[j]

    return glm_kernels(
        lambda z, count, _: count * f(z),
        lambda z, count, _: count * df(z),
        lambda z, count, _: count * d2f(z),
        add_term,
        fused,
    )
