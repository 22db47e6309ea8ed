"""The regressions' kernels against SciPy, and their tests of properness against linear programming."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linprog

from cases import part, posterior_of
from langbench import InputError

LOG_LIKELIHOODS = {
    "poisson_regression": lambda z, rows: stats.poisson.logpmf(rows[:, -1], np.exp(z)),
    "probit_regression": lambda z, rows: stats.norm.logcdf(z * (2 * rows[:, -1] - 1)),
    "probit_regression(trials=True)": lambda z, rows: stats.binom.logpmf(rows[:, -1], rows[:, -2], stats.norm.cdf(z)),
    "logistic_regression(trials=True)": lambda z, rows: stats.binom.logpmf(
        rows[:, -1], rows[:, -2], stats.logistic.cdf(z)
    ),
}


@pytest.mark.parametrize("model", LOG_LIKELIHOODS)
@pytest.mark.parametrize(("n", "p"), [(1, 1), (33, 3), (300, 26)])
def test_the_potential_is_minus_the_log_likelihood(model, n, p):
    rng = np.random.default_rng(n)
    rows, points = part("model", model).simulate(rng, np.full(p, 0.1), n), rng.normal(size=(4, p)) / p
    wanted = [-LOG_LIKELIHOODS[model](rows[:, :p] @ theta, rows).sum() for theta in points]
    assert np.diff(posterior_of(model, "flat", rows).potentials(points)) == pytest.approx(np.diff(wanted), abs=1e-9)


def test_the_probit_kernel_holds_far_into_both_tails():
    z = np.concatenate([np.linspace(-30, 30, 241), [100.0]])
    posterior = posterior_of("probit_regression", "flat", [[1.0, 0.0]])
    hazard = np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z))
    assert posterior.potentials(z[:, None]) == pytest.approx(-stats.norm.logsf(z), rel=1e-13, abs=1e-13)
    assert posterior.gradients(z[:, None])[:, 0] == pytest.approx(hazard, rel=1e-11, abs=0)
    assert posterior.hessian([1e9])[0] == pytest.approx(1.0)


@pytest.mark.parametrize("model", [*LOG_LIKELIHOODS, "logistic_regression", "linear_regression(scale=2)"])
def test_the_hessians_root_squares_to_the_hessian(model):
    built, theta = part("model", model), np.array([0.3, -0.5, 0.2])
    rows = built.simulate(np.random.default_rng(0), theta, 40)
    root = built.hessian_root(rows, theta)
    assert root.T @ root == pytest.approx(posterior_of(model, "flat", rows).hessian(theta), rel=1e-10)


def verdict(model, rows):
    try:
        part("model", model).check_data(np.array(rows, dtype=float), part("prior", "flat"))
    except InputError as error:
        return "separated" if "separated" in str(error) else str(error)
    return "proper"


@pytest.mark.parametrize("seed", range(40))
def test_separation_agrees_with_linear_programming_whatever_the_units(seed):
    rng = np.random.default_rng(seed)
    p = int(rng.choice([2, 3, 6, 20]))
    n = int(p * rng.uniform(3, 6))
    design = np.column_stack([rng.normal(size=(n, p)) if seed % 2 else rng.integers(-2, 3, (n, p)), np.ones(n)])
    y = design @ rng.normal(size=p + 1) / 2 > rng.logistic(size=n)
    signed = design * (1 - 2 * y[:, None])
    wanted = "separated" if linprog(signed.sum(axis=0), signed, np.zeros(n), bounds=(-1, 1)).fun < -1e-7 else "proper"
    shifted, scaled = design + 1e10 * np.eye(p + 1)[0], design * 2.0 ** rng.integers(-40, 40, p + 1)
    for changed in (design, shifted, scaled, design * (1 + 1e12 * np.eye(n, 1))):
        assert verdict("logistic_regression", np.column_stack([changed, y])) == wanted


@pytest.mark.parametrize(
    ("model", "rows", "cause"),
    [
        ("poisson_regression", [[0, 1, 0], [0, 1, 0], [1, 1, 3], [1, 1, 0]], "separated"),
        ("poisson_regression", [[0, 1, 0], [1, 1, 2], [2, 1, 0]], "proper"),
        ("poisson_regression", [[1, 2], [1, 2.5]], "whole numbers from 0 up, but observation 2 has 2.5"),
        ("poisson_regression", [[1, -1]], "whole numbers from 0 up"),
        ("probit_regression(trials=True)", [[0, 1, 5, 0], [1, 1, 5, 2], [2, 1, 5, 5]], "separated"),
        ("probit_regression(trials=True)", [[0, 1, 5, 1], [1, 1, 5, 2], [2, 1, 0, 0]], "proper"),
        ("logistic_regression(trials=True)", [[1, 5, 2], [1, 5, 6]], "observation 2 has 6 out of 5"),
        ("logistic_regression(trials=True)", [[1, 5, 0.4]], "0.4 out of 5"),
        ("linear_regression", [[t**3, t**2, t, 1, 0] for t in range(2000, 2020)], "proper"),
        ("linear_regression", [[1e16 + 2 * t, 1, 0] for t in range(20)], "as far as float64 can tell"),
    ],
)
def test_bad_responses_and_improper_posteriors_are_named(model, rows, cause):
    assert cause in verdict(model, rows)
