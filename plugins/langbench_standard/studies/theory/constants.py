"""The constants that a problem's model and prior declare, and what follows from them. NaN where unknown."""

import math
from functools import lru_cache

import numpy as np

from langbench.plugin import Array, NoiseFacts, Posterior, Problem
from langbench_standard.studies.cost.runs import statistical_accuracy

ACCURACY = "ε_n = √(C_U p log n / n) is the statistical accuracy, and C_U the noise's Poincaré constant."


@lru_cache(maxsize=16)
def facts(problem: Problem) -> NoiseFacts:
    return problem.model.exact.noise_facts(problem.p) or NoiseFacts()


@lru_cache(maxsize=256)
def accuracy(problem: Problem) -> float:
    """Return the statistical accuracy, eps_n = sqrt(p C_U log n / n)."""
    return statistical_accuracy(problem) or math.nan


def why_no_accuracy(problem: Problem) -> str | None:
    """Why the problem has no statistical accuracy; None if it has."""
    if facts(problem).poincare is None:
        return f"the statistical accuracy needs the noise's Poincaré constant, which {problem.model} does not declare."
    return "the statistical accuracy needs n of at least 2." if problem.n < 2 else None


def curvature_bounds(posterior: Posterior) -> tuple[float, float]:
    """Return m_W and L_W, the declared bounds on the curvature of the posterior's potential."""
    model, prior = posterior.model.exact.curvature_bounds(posterior.data), posterior.prior.bounds()
    scale = posterior.prior.placement(posterior.p)[1]
    return model[0] + prior[0] / np.max(scale) ** 2, model[1] + prior[1] / np.min(scale) ** 2


@lru_cache(maxsize=16)
def normal_limit(problem: Problem) -> tuple[Array, float]:
    """The posterior's principal variances and its mean's risk, were the likelihood Gaussian with information n I.

    A Gaussian prior enters exactly; any other is left out, as it is in the limit.
    """
    if (information := facts(problem).information) is None:
        return np.full(problem.p, math.nan), math.nan
    (least, greatest), (loc, scale) = problem.prior.bounds(), problem.prior.placement(problem.p)
    pull = np.full(problem.p, least / scale**2 if least == greatest else 0.0)
    values, axes = np.linalg.eigh(problem.n * information + np.diag(pull))
    variances, bias = 1 / values, (pull * np.subtract(problem.theta or math.nan, loc)) @ axes
    return variances, float(variances**2 @ (values - pull @ axes**2 + bias**2))


def isotropic(matrix: Array | None) -> float:
    """Return c if the matrix is c times the identity, and otherwise NaN."""
    if matrix is None or not np.allclose(matrix / matrix[0, 0], np.eye(len(matrix))):
        return math.nan
    return float(matrix[0, 0])
