"""Schemes against values that are known exactly. Tolerances are four standard errors."""

import numpy as np
import pytest

from cases import CASES, ORACLES, estimates, once, oracle, part, posterior_of
from langbench.plugin import Run

BIAS = {row["h"]: row for row in ORACLES["bias"]["rows"]}
SKEW = CASES["skew"]


def normal():
    """Mean 0 and curvature 2, from two observations whose gradients have variance 1."""
    return posterior_of("gaussian", "flat", [[-1.0], [1.0]])


def assert_near(found, expected, resolves):
    """Within four standard errors, which are themselves small enough to mean something."""
    error = found.std(ddof=1) / np.sqrt(found.size)
    assert abs(found.mean() - expected) < 4 * error < resolves


@pytest.mark.parametrize(
    ("scheme", "bias", "budget"),
    [
        ("euler(step=0.2)", BIAS[0.2]["euler"], 1e5),
        ("myula(step=0.2)", BIAS[0.2]["euler"], 1e5),
        ("romberg(euler(step=0.4))", BIAS[0.4]["romberg2"], 2e5),
        ("romberg(euler(step=0.4), levels=3)", BIAS[0.4]["romberg3"], 1e6),
        ("leimkuhler_matthews(step=0.4)", BIAS[0.4]["leimkuhler_matthews"], 2e5),
        ("baoab(step=0.4)", 0, 2e5),
        ("mala(step=0.6)", 0, 1e5),
        ("random_walk", 0, 1e5),
        ("multilevel", 0, 2e5),
        ("ml2r(randomized_midpoint)", 0, 8e5),
    ],
)
def test_the_bias_on_a_skewed_posterior(scheme, bias, budget):
    assert_near(estimates(scheme, oracle("skew"), budget, 32), SKEW["mean"][0] + bias, resolves=0.0056)


def test_the_control_variate_cuts_the_variance_and_keeps_eulers_bias():
    plain, controlled = (
        estimates("euler(step=0.2)", oracle("skew"), 2e4, 64, estimator=name) for name in ("cesaro", "control_variate")
    )
    assert_near(controlled, SKEW["mean"][0] + BIAS[0.2]["euler"], resolves=0.003)
    assert controlled.var() < plain.var() / 5


@pytest.mark.parametrize("scheme", ["mala", "preconditioned(mala)", "ubu(step=0.1)", "preconditioned(multilevel(ubu))"])
@pytest.mark.parametrize("target", ["mean", "variance"])
def test_the_control_variate_on_a_correlated_skewed_posterior(scheme, target):
    found = estimates(scheme, oracle("logistic_regression"), 4e4, 24, estimator="control_variate", target=target)
    for column, expected in zip(found.T, CASES["logistic_regression"][target], strict=True):
        assert_near(column, expected, resolves=0.03)


@pytest.mark.parametrize(
    ("scheme", "variance"),
    [
        ("euler(step=0.4)", 0.5 / 0.6),
        ("leimkuhler_matthews(step=0.4)", 0.5),
        ("baoab(step=0.9)", 0.5),
        ("mala(step=0.4)", 0.5),
        ("random_walk", 0.5),
        ("randomized_midpoint(step=0.4)", 0.5 * 0.52 / (0.52 - 0.8**3 / 6)),
        ("ubu(step=0.4, friction=2)", 0.47376045),
        ("sgld(step=0.4, batch=1)", 0.5 * (1 + 0.4 * 4 / 2) / 0.6),
        ("sgld_cv(step=0.4, batch=1)", 0.5 / 0.6),
        ("romberg(euler(step=0.4))", 2 * 0.5 / 0.8 - 0.5 / 0.6),
    ],
)
def test_the_stationary_variance_on_a_gaussian(scheme, variance):
    assert_near(estimates(scheme, normal(), 2e5, 24, target="variance"), variance, resolves=0.01 * variance)


def test_eulers_mean_square_error_over_a_short_run():
    options = {"estimator": "cesaro(burn_in=0.13)", "start": [1.5]}
    run = once("euler(step=0.1)", normal(), 23, **options)
    assert (run.steps, run.burn_in_steps, run.gradients) == (23, 3, 23)
    k = np.arange(3, 24)
    weights = np.where((k == 3) | (k == 23), 0.5, 1) / 20
    covariance = 0.2 / 0.36 * (0.8 ** abs(k - k[:, None]) - 0.8 ** (k + k[:, None]))
    expected = (1.5 * weights @ 0.8**k) ** 2 + weights @ covariance @ weights
    assert_near(estimates("euler(step=0.1)", normal(), 23, 4000, **options) ** 2, expected, resolves=0.1 * expected)


def test_the_last_iterate_is_one_draw():
    assert_near(estimates("euler(step=0.4)", normal(), 50, 2000, estimator="last") ** 2, 0.5 / 0.6, resolves=0.12)


@pytest.mark.parametrize(("scheme", "bias"), [("euler(step=0.04)", -0.0018), ("myula(step=0.04)", -0.0028)])
def test_the_bias_at_kinks(scheme, bias):
    found = estimates(scheme, oracle("laplace"), 1e6, 16, estimator="control_variate")
    assert_near(found, CASES["laplace"]["mean"][0] + bias, resolves=0.0005)


def test_myula_rounds_off_a_prior_at_first_order():
    lasso, mean = oracle("gauss_logistic_lasso"), CASES["gauss_logistic_lasso"]["mean"][0]
    coarse, fine = (
        estimates(f"myula(step={step})", lasso, 1e6, 6, estimator="control_variate").mean() - mean
        for step in (0.04, 0.02)
    )
    assert coarse / fine == pytest.approx(2, rel=0.3)


def differences(scheme, step, steps):
    """Batches of the coupled difference A(step) - A(step / 2)."""
    run = Run(oracle("skew").metered(), np.random.default_rng(1), part("estimator", "cesaro"))
    chains = run.chains(part("scheme", scheme), step, levels=2)
    chains.skip(1000)
    return -np.diff(chains.average(steps, batches=400)[:, :, 0, 0]).ravel()


@pytest.mark.parametrize(
    ("scheme", "step", "ratio"),
    [("euler", 0.1, (2, 2.4)), ("randomized_midpoint", 0.2, (3.2, 5.5)), ("ubu(friction=2)", 0.4, (3.6, 4.8))],
)
def test_coupled_differences_show_the_order(scheme, step, ratio):
    coarse, fine = differences(scheme, step, 2_000_000), differences(scheme, step / 2, 4_000_000)
    assert ratio[0] < coarse.mean() / fine.mean() < ratio[1]
    if scheme == "euler":
        assert_near(coarse, BIAS[0.1]["euler"] - BIAS[0.05]["euler"], resolves=5e-4)


@pytest.mark.parametrize(("scheme", "step", "fall"), [("euler", 0.04, 4), ("ubu(friction=2)", 0.1, 16)])
def test_level_variances_fall_as_theory_says(scheme, step, fall):
    coarse, fine = differences(scheme, step, 400_000), differences(scheme, step / 2, 800_000)
    assert coarse.var() / fine.var() == pytest.approx(fall, rel=0.4)  # each variance is good to 7%
