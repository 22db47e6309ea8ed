"""The time average, with the gradient as a control variate (Mira, Solgi and Imparato, 2013)."""

from typing import NamedTuple

import numpy as np

from langbench.plugin import Array, Estimator, Fraction, Path, Run


class _Total(NamedTuple):
    covariance: Array
    wants_variance: bool
    integrals: Array


class ControlVariate(Estimator):
    """Averages x - A g(x), where A is the covariance of the posterior's Gaussian approximation.

    The gradient's posterior mean is zero, and on a Gaussian posterior x - A g(x) is constant. It lowers the variance
    and leaves Euler's bias as it was. For the second moment it uses E[x_j (A g)_j] = A_jj.
    """

    name = "control_variate"
    needs_gradients = True
    burn_in: Fraction | None = None

    def begin(self, run: Run) -> _Total:
        return _Total(run.geometry.covariance, run.target == "variance", np.zeros((2, run.p)))

    def fold(self, total: _Total, path: Path) -> _Total:
        a, time, integrals = total.covariance, path.steps.sum(), total.integrals
        times_a = np.multiply if a.ndim == 1 else np.matmul
        offsets = path.points - path.centre
        integrals[0] += path.steps @ offsets - times_a(path.steps @ path.gradients, a)
        if total.wants_variance:
            integrals[1] += path.steps @ (offsets * (offsets - times_a(path.gradients, a)))
            integrals[1] += time * (a if a.ndim == 1 else a.diagonal())
        else:
            integrals[1] += path.integrals[1]
        return total

    def finish(self, total: _Total, time: float) -> Array:
        return total.integrals / time

    def variance_factor(self, run: Run) -> float:
        return max(run.geometry.nonlinearity, 1e-4 if run.smooth else 0.1)
