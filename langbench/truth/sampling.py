"""Importance sampling, for convex posteriors that no quadrature reaches.

It subtracts the gradient as a control variate, and takes its error from independent repetitions.
"""

import numpy as np

from langbench.engine.factors import inverse_root
from langbench.engine.observed import Observed
from langbench.engine.posterior import Posterior
from langbench.parts.base import Array
from langbench.truth.result import Truth

_REPEATS = 16
_AIM = 1.5e-4
"""The standard error, in sd, at which importance sampling stops."""
_MOST_TERMS = 1e10
"""Points times n times p: a few seconds."""


class _Sums:
    """Weighted sums about a centre, apart for each repetition."""

    def __init__(self, repeats: int, centre: Array, root: Array) -> None:
        self._centre, self._covariance = centre, root @ root.T
        self.mass, self._fourth = np.zeros(repeats), 0.0
        self._sums = np.zeros((repeats, 4, len(centre)))

    def add(self, repeat: int, points: Array, gradients: Array, weights: Array) -> None:
        points, gradients, weights = points[weights > 0], gradients[weights > 0], weights[weights > 0]
        plain = points - self._centre
        controlled = plain - gradients @ self._covariance
        terms = plain, plain**2, controlled, plain * controlled + self._covariance.diagonal()
        self._sums[repeat] += [weights @ term for term in terms]
        self.mass[repeat] += weights.sum()
        self._fourth += weights @ (points**2).sum(axis=1) ** 2

    def truth(self, method: str) -> Truth:
        total, count = self.mass.sum(), len(self.mass)
        means = self._sums.sum(axis=0) / total
        deviations = (self._sums - self.mass[:, None, None] * means) / total
        deviations[:, 1::2] -= 2 * means[::2] * deviations[:, ::2]  # from a second moment to a variance
        errors = np.sqrt(count / (count - 1) * (deviations**2).sum(axis=0))
        # A gradient that does not match the potential shows as a disagreement, and is then left out.
        agrees = np.all(np.abs(means[0] - means[2]) < 8 * (errors[0] + errors[2]))
        row = 2 if agrees and errors[2] @ errors[2] < errors[0] @ errors[0] else 0
        mean, variance = self._centre + means[row], means[row + 1] - means[row] ** 2
        return Truth(mean, variance, errors[row], errors[row + 1], method, float(self._fourth / total))


def importance_sampling(
    posterior: Posterior, centre: Array, root: Array, observed: Observed | None = None
) -> Truth | None:
    """From a Student proposal on scrambled Sobol points. None if its weights are too uneven to trust."""
    from scipy.special import gammaincinv, ndtri
    from scipy.stats.qmc import Sobol

    p, rng, floor = posterior.p, np.random.default_rng(1), posterior.potential(centre)
    freedom = max(7, p)

    def draw(sobol: Sobol, count: int) -> tuple[Array, Array]:
        uniform = sobol.random(count) + 2.0**-31
        z = ndtri(uniform[:, 1:]) / np.sqrt(2 * gammaincinv(freedom / 2, uniform[:, :1]) / freedom)
        points = centre + z @ root.T
        logs = floor - posterior.potentials(points) + (freedom + p) / 2 * np.log1p((z**2).sum(axis=1) / freedom)
        return points, logs

    for _ in range(3):
        points, logs = draw(Sobol(p + 1, rng=rng), 2**13)
        weights = np.exp(logs - (top := logs.max()))
        centre = weights @ points / weights.sum()
        if weights.sum() ** 2 > 50 * p * (weights @ weights):  # with fewer points the covariance would collapse
            spread = np.cov(inverse_root(root) @ (points - centre).T, aweights=weights)
            root = root @ np.linalg.cholesky(np.atleast_2d(spread))
    observed = observed or Observed(posterior)
    # Of another observable than the coordinates, the plain average is taken.
    sums = _Sums(_REPEATS, observed(centre), root if observed.identity else np.zeros((observed.size, 1)))
    squares, largest, drawn = 0.0, 0.0, 0
    sobols = [Sobol(p + 1, rng=rng) for _ in range(_REPEATS)]
    while True:
        for repeat, sobol in enumerate(sobols):
            for _ in range(max(1, drawn // (_REPEATS * 2**12))):
                points, logs = draw(sobol, 2**12)
                weights = np.exp(logs - top)
                values = observed(points)
                sums.add(repeat, values, posterior.gradients(points) if observed.identity else 0 * values, weights)
                squares, largest = squares + weights @ weights, max(largest, weights.max())
        drawn, mass = max(2 * drawn, _REPEATS * 2**12), sums.mass.sum()
        if not (mass**2 > 0.05 * drawn * squares and largest < 0.01 * mass):
            return None
        truth = sums.truth("importance sampling")
        spent = drawn >= min(2**20, _MOST_TERMS / posterior.terms)
        if spent or np.all(truth.error**2 < _AIM**2 * truth.variance):
            return truth
