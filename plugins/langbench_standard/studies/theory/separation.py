"""How well data tell the true parameter from others: by a test on the sample mean, and on a finite set."""

import math
from typing import Any

import numpy as np

from langbench.plugin import Array, Model, Posterior, Problem, Trial, marginals
from langbench_standard.priors.product import Flat
from langbench_standard.studies.theory.constants import facts, isotropic
from langbench_standard.studies.theory.diffusion import support


def simulate(trial: Trial) -> Array:
    """The run's data sets, one after another along the first axis."""
    problem, count = trial.case.problem, trial.case.settings["count"]
    assert isinstance(problem.model, Model)
    rows = problem.model.exact.simulate(trial.rng, np.array(problem.theta), problem.n * count)
    return rows.reshape(count, problem.n, -1)


def error_bound(problem: Problem, radii: Array) -> Array:
    """Bound both errors of the test, by the concentration that a Poincaré inequality gives. The bound may exceed 1."""
    noise = facts(problem)
    if noise.covariance is None or noise.poincare is None:
        return np.full(radii.size, math.nan)
    margin = radii / 2 - math.sqrt(noise.covariance.trace() / problem.n)
    return 3 * np.exp(-np.maximum(margin, 0) * math.sqrt(problem.n / noise.poincare))


def measure_tests(trial: Trial, radii: Array) -> dict[str, Any]:
    """The test rejects where the centred sample mean is over r / 2 from theta. The alternative is r along axis 1."""
    from scipy.special import chdtrc, chndtr

    problem, noise = trial.case.problem, facts(trial.case.problem)
    means = simulate(trial).mean(axis=1) - np.array(problem.theta) - (noise.mean or 0.0)
    squares, limits = (means**2).sum(axis=1, keepdims=True), radii**2 / 4
    scaled = problem.n * radii**2 / isotropic(noise.covariance)
    constant = noise.poincare or math.nan
    return {
        "type_I": (squares > limits).sum(axis=0),
        "type_II": (squares + 2 * means[:, :1] * radii + radii**2 <= limits).sum(axis=0),
        "bounds": np.minimum(error_bound(problem, radii), 1),
        "type_I_expected": chdtrc(problem.p, scaled / 4),
        "type_II_expected": chndtr(scaled / 4, problem.p, scaled),
        "exponents": problem.n * np.minimum(radii**2 / constant, radii / math.sqrt(constant)),
    }


def measure_finite(trial: Trial) -> dict[str, Any]:
    """The posterior mass off theta, under a uniform prior on theta and its shifts along axis 1."""
    from scipy.special import expit, logsumexp

    problem, shifts = trial.case.problem, [0.0, *trial.case.settings["shifts"]]
    points = np.array(problem.theta) + np.outer(shifts, np.arange(problem.p) == 0)
    potentials = np.array([Posterior(problem.model.exact, Flat(), data).potentials(points) for data in simulate(trial)])
    return {"misses": expit(logsumexp(potentials[:, :1] - potentials[:, 1:], axis=1))}


def measure_affinities(trial: Trial) -> dict[str, Any]:
    """The integral of sqrt(f(x) f(x - shift)) for each shift. One observation's posterior is the noise, mirrored."""
    problem = trial.case.problem
    noise = marginals(Posterior(problem.model.exact, Flat(), np.zeros((1, problem.p))))[0]
    z = np.linspace(*support(noise), 20_001)
    shifts = np.array(trial.case.settings["shifts"])[:, None] / noise.width
    overlaps = np.exp(-(noise.rise(z) + noise.rise(z - shifts)) / 2).sum(axis=1)
    return {"affinities": overlaps / np.exp(-noise.rise(z)).sum()}
