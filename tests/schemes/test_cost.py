"""How the error falls with the budget on the skewed posterior, with each scheme's own tuning."""

from functools import cache

import numpy as np
import pytest

from cases import CASES, estimates, oracle, posterior_of
from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.plugin import exact
from support import outside

BUDGETS = 2.0 ** np.arange(12, 21, 2)


@cache
def errors(scheme):
    found = [estimates(scheme, oracle("skew"), budget, 128) for budget in BUDGETS]
    return np.sqrt(((np.array(found) - CASES["skew"]["mean"]) ** 2).mean(axis=(1, 2)))


def exponent(scheme):
    return -1 / np.polyfit(np.log(BUDGETS), np.log(errors(scheme)), 1)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheme", "expected", "within"),
    [("euler", 3, 0.4), ("romberg", 2.5, 0.3), ("multilevel", 2, 0.25), ("ml2r", 2, 0.25), ("mala", 2, 0.25)],
)
def test_the_cost_exponent(scheme, expected, within):
    assert exponent(scheme) == pytest.approx(expected, abs=within)


@pytest.mark.slow
def test_multilevel_halves_eulers_error_and_a_fixed_step_stalls():
    assert errors("multilevel")[-1] <= errors("euler")[-1] / 2
    assert errors("euler(step=0.2)")[-2:] == pytest.approx(0.0418, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["preconditioned(mala)", "preconditioned(multilevel(ubu))"])
def test_one_percent_of_the_sd_on_german_credit(scheme):
    model = posterior_of("logistic_regression", "gaussian", [[1, 0]]).model
    data = read_data(outside("german_credit.csv"), DataOptions.of(standardize=True, intercept=True), model)
    posterior = posterior_of("logistic_regression", "gaussian", data.values)
    truth, found = exact(posterior), estimates(scheme, posterior, 1e5, 4, estimator="control_variate")
    assert ((found - truth.mean) ** 2).sum(axis=1).mean() < 0.01**2 * truth.variance.sum()
