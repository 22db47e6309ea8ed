"""The time average, with the gradient as a control variate (Mira, Solgi and Imparato, 2013)."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Estimator, Fraction, Path, Run
from langbench_standard.estimators.quadratic import QuadraticFit


class _Total(NamedTuple):
    covariance: Array
    coefficients: Array | None
    wants_variance: bool
    integrals: Array


class ControlVariate(Estimator):
    """Averages x - A g(x), where A is the covariance of the posterior's Gaussian approximation.

    The gradient's posterior mean is zero, and on a Gaussian posterior x - A g(x) is constant. It lowers the variance
    and leaves Euler's bias as it was. For the second moment it uses E[x_j (A g)_j] = A_jj. For any other observable,
    or after a warm-up from draws, the warm-up gives the coefficients.

    With `degree=2` it also regresses on the products x_i g_j, along the chain's own path. That is exact for a quadratic
    function on a Gaussian posterior.
    """

    name = "control_variate"
    needs_gradients = True
    reads_observed = True
    burn_in: Fraction | None = None
    degree: Annotated[int, Field(ge=1, le=2)] = 1

    def is_linear(self) -> bool:
        return self.degree == 1

    def begin(self, run: Run) -> _Total | QuadraticFit:
        coefficients = run.gradient_coefficients()
        covariance = run.geometry.covariance if coefficients is None else np.empty(0)
        if self.degree == 2:
            if coefficients is None:
                matrix = np.diag(covariance) if covariance.ndim == 1 else covariance
                coefficients = np.array([matrix, np.zeros_like(matrix)])
            return QuadraticFit(run, coefficients.reshape(-1, run.p))
        return _Total(covariance, coefficients, run.target == "variance", np.zeros((2, run.centre.size)))

    def fold(self, total: _Total | QuadraticFit, path: Path) -> _Total | QuadraticFit:
        if isinstance(total, QuadraticFit):
            total.add(path)
            return total
        a, time, integrals = total.covariance, path.steps.sum(), total.integrals
        offsets = (path.points if path.observed is None else path.observed) - path.centre
        if total.coefficients is not None:
            integrals += [path.steps @ offsets, path.steps @ offsets**2]
            integrals -= total.coefficients @ (path.steps @ path.gradients)
            return total
        times_a = np.multiply if a.ndim == 1 else np.matmul
        integrals[0] += path.steps @ offsets - times_a(path.steps @ path.gradients, a)
        if total.wants_variance:
            integrals[1] += path.steps @ (offsets * (offsets - times_a(path.gradients, a)))
            integrals[1] += time * (a if a.ndim == 1 else a.diagonal())
        else:
            integrals[1] += path.integrals[1]
        return total

    def finish(self, total: _Total | QuadraticFit, time: float) -> Array:
        return total.moments() if isinstance(total, QuadraticFit) else total.integrals / time

    def variance_factor(self, run: Run) -> float:
        if run.geometry.spreads is not None:
            return max(run.geometry.nonlinearity, 0.3)
        return max(run.geometry.nonlinearity, 1e-4 if run.smooth else 0.1)
