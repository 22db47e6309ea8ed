"""Warnings about tables that can be read but would mislead."""

import warnings

import numpy as np
import pytest

import langbench
from cases import part
from langbench.data.loading import read_data
from langbench.data.options import DataOptions
from langbench.plugin import LocationModel
from support import FIXTURES

TABLES = FIXTURES / "tables"
MODELS = ["gaussian", "logistic", "laplace", "gumbel", "radial", "skew_logistic", "huber", "linear_regression"]


def warned(source, model, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        read_data(source, DataOptions.of(**options), part("model", model))
    return " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("model", MODELS)
def test_a_fixed_scale_is_compared_with_the_residuals(model):
    rng = np.random.default_rng(0)
    for n in (3, 10, 30, 100, 5000):
        for _ in range(4):
            assert not warned(part("model", f"{model}(scale=7)").simulate(rng, np.ones(2), n), f"{model}(scale=7)")
    rows = part("model", f"{model}(scale=7)").simulate(rng, np.ones(2), 2000)
    assert "times too small" in warned(rows, model)
    assert "times too large" in warned(rows, f"{model}(scale=50)")
    assert float(warned(rows, model).rpartition("scale=")[2].partition(")")[0]) == pytest.approx(7, rel=0.1)


def test_the_warning_gives_the_residuals_sd():
    assert "the residuals' sd is 12,100" in warned(TABLES / "wide_residuals.csv", "linear_regression", intercept=True)


def test_a_model_that_cannot_simulate_is_compared_with_its_scale_itself():
    class Own(LocationModel):
        name = "own"

    noise = np.random.default_rng(0).logistic(size=100)
    with warnings.catch_warnings(action="error"):
        read_data(noise, DataOptions(), Own())
    with pytest.warns(UserWarning, match="times too small"):
        read_data(100 * noise, DataOptions(), Own())


def test_an_outlier_alone_does_not_impugn_a_robust_models_scale():
    assert not warned([*np.random.default_rng(0).logistic(size=50), 1e6], "logistic")


def test_a_likely_code_for_a_missing_value_is_pointed_out():
    path = TABLES / "missing_code.csv"
    assert "column temp: -999 occurs 3 times" in warned(path, "linear_regression", intercept=True)
    assert not warned(path, "linear_regression", intercept=True, missing=-999, drop_missing=True)
    for values, code in [([0, 1, 0, 1, 99, 99], "99"), ([-999, -999, 5, 6, 999, 999], "-999")]:
        assert f"--missing {code}" in warned(values, "logistic")
    for values in ([0, 0, 1, 1], [1, 1, 10, 10, 100, 100, 1000, 1000], [95, 96, 97, 99, 99]):
        assert "--missing" not in warned(values, "logistic")


def test_a_missing_intercept_is_pointed_out():
    path = TABLES / "standardize_no_intercept.csv"
    assert "--intercept" in warned(path, "logistic_regression", standardize=True)
    assert not warned(path, "logistic_regression", standardize=True, intercept=True)
    assert "--intercept" not in warned(path, "logistic", standardize=True)
    assert "baseline" in warned(TABLES / "text_covariate.csv", "linear_regression")


@pytest.mark.parametrize("codes", ["98,99", "-999, -888"])
def test_a_list_of_missing_codes_is_not_taken_for_one_number(codes):
    with pytest.raises(langbench.InputError, match="each code by itself"):
        langbench.reference([[1.0], [98.0]], "logistic", missing=codes)
