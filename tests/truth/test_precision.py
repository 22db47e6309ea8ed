"""Regressions on designs whose Hessians float64 cannot hold, against rational arithmetic and against algebra."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.special import expit

import langbench
from cases import part
from langbench.plugin import NumpyModel
from support import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore:the (residuals|prior)")

DESIGNS = FIXTURES / "designs"
LINEAR = "linear_regression"


def rational(rows, scale):
    """The means and sds under a normal prior of this scale, or a flat one, by Gauss-Jordan elimination on fractions."""
    rows, p = np.vectorize(Fraction, otypes=[object])(rows), rows.shape[1] - 1
    identity = np.eye(p, dtype=int).astype(object)
    table = np.hstack([rows[:, :-1].T @ rows, identity])
    table[:, :p] += identity * (1 / Fraction(scale) ** 2 if scale else 0)
    for j in range(p):
        table[j] /= table[j, j]
        table -= np.outer(table[:, j] - identity[j], table[j])
    return table[:, p].astype(float), np.sqrt(table[:, p + 1 :].diagonal().astype(float))


def with_intercept(name):
    return np.insert(np.loadtxt(DESIGNS / name, delimiter=",", skiprows=1), -1, 1.0, axis=1)


@pytest.mark.parametrize(
    ("name", "scale", "mean", "sd"),
    [
        ("offset_1e9.csv", 1, -0.042835, 0.010539),
        ("offset_1e8.csv", 1, -0.024258, 0.010092),
        ("offset_1e7_one_column.csv", 1e9, 1.00008, 0.0486),
        ("offset_1e7_one_column.csv", None, 1.00008, 0.0486),
        ("timestamps.csv", None, 0.004912587, 0.00074546),
        ("negative_variance.csv", 100, -0.005506, 0.015673),
        ("total_column.csv", 100, 6.37e-6, 57.735),
    ],
)
def test_a_gaussian_posterior_is_right_within_its_stated_error(name, scale, mean, sd):
    prior = f"gaussian(scale={scale})" if scale else "flat"
    means, sds = rational(with_intercept(name), scale)
    assert (means[0], sds[0]) == pytest.approx((mean, sd), rel=2e-3)
    found = langbench.reference(DESIGNS / name, LINEAR, prior, intercept=True)
    assert np.all(np.abs(found.mean - means) <= found.error)
    assert np.all(found.error < 1e-3 * sds)
    assert found.mean[0] == pytest.approx(mean, rel=1e-3)
    assert np.sqrt(found.variance) == pytest.approx(sds, rel=1e-6)
    found = langbench.estimate(DESIGNS / name, LINEAR, prior, intercept=True)
    assert np.all(np.abs(found.mean - means) <= found.high - found.low)
    assert found.sd == pytest.approx(sds, rel=0.01)


@pytest.mark.parametrize(
    ("name", "prior", "mean", "sd"),
    [("offset_1e9.csv", "logistic", -0.042839, 0.010540), ("offset_1e8.csv", "laplace", -0.024062, 0.010088)],
)
def test_other_priors_on_columns_with_an_offset(name, prior, mean, sd):
    found = langbench.reference(DESIGNS / name, LINEAR, prior)
    assert (found.mean[0], found.variance[0] ** 0.5) == pytest.approx((mean, sd), abs=1e-6 + 3 * found.error[0])
    assert langbench.estimate(DESIGNS / name, LINEAR, prior).mean[0] == pytest.approx(mean, abs=0.03 * sd)


@pytest.mark.slow
def test_a_study_with_an_offset_scores_against_the_right_answer(tmp_path):
    runs = langbench.run(DESIGNS / "offset_study.toml", out=tmp_path, workers=0).runs
    assert set(runs["status"]) == {"ok"}
    longest = runs[runs["budget"] == 1e5]
    assert [estimate[0] for estimate in longest["estimate"]] == pytest.approx([-0.042839] * len(longest), abs=3e-4)


def test_an_outlier_does_not_pass_for_separation():
    rows = with_intercept("outlier_1000000000000.csv")
    assert part("model", "logistic_regression").check_data(rows, part("prior", "flat")) is None


@pytest.mark.parametrize("answer", [langbench.reference, langbench.estimate])
def test_what_float64_cannot_hold_is_declined(answer):
    with pytest.raises(langbench.NoAnswer, match="float64 cannot hold"):
        answer(DESIGNS / "total_column.csv", LINEAR, "gaussian(scale=1e12)")


class OwnLogistic(NumpyModel):
    """A user's regression, which gives no factor of its Hessian."""

    name = "own_logistic"
    regression = True
    convex = True

    def potential(self, theta, data):
        return np.logaddexp(0, (1 - 2 * data[:, -1]) * (data[:, :-1] @ theta)).sum()

    def gradient(self, theta, data):
        return (expit(data[:, :-1] @ theta) - data[:, -1]) @ data[:, :-1]


def moments(answer, rows, model):
    """`estimate` is run to an error of which 0.02 sd is over four times that of a difference of two."""
    if answer == "estimate":
        found = langbench.estimate(rows, model, tolerance=0.003)
        return found.mean, found.sd
    found = langbench.reference(rows, model)
    assert np.all(found.variance > 0)
    return found.mean, np.sqrt(found.variance)


MODELS = [LINEAR, f"{LINEAR}(scale='fit')", "logistic_regression", "probit_regression", "poisson_regression"]
CASES = [
    pytest.param(model, seed, marks=[pytest.mark.slow] * (seed > 0 or model not in (LINEAR, "poisson_regression")))
    for model in MODELS
    for seed in range(3)
]


@pytest.mark.parametrize("answer", ["reference", "estimate"])
@pytest.mark.parametrize(("model", "seed"), CASES)
def test_shifting_or_scaling_a_column_moves_the_answer_as_algebra_says(answer, model, seed):
    rng, built = np.random.default_rng(seed), part("model", model)
    rows = built.simulate(rng, np.full(2 + built.own_prior, 0.4), 60)
    rows = np.insert(np.round(rows * 1024) / 1024, 2, 1.0, axis=1)  # so that a shift is exact
    mean, sd = moments(answer, rows, model)
    shift, scales = [1e10, -1e10, 1e7][seed], 10.0 ** rng.permutation([-8, 8 if seed < 2 else rng.uniform(-8, 8)])
    for offset, factors in (shift, np.ones(2)), (0.0, scales), (shift, scales):
        changed = rows.copy()
        changed[:, 0] += offset
        changed[:, :2] *= factors
        found_mean, found_sd = moments(answer, changed, model)
        units = np.append(factors, np.ones(mean.size - 2))
        wanted_mean, wanted_sd = mean / units, sd / units
        if offset:
            wanted_mean[2], wanted_sd[2] = mean[2] - offset * mean[0], abs(offset) * sd[0]
        assert np.abs((found_mean - wanted_mean) / wanted_sd).max() < 0.02
        assert found_sd == pytest.approx(wanted_sd, rel=0.02 if answer == "reference" else 0.06)


@pytest.mark.slow
def test_a_users_own_regression_keeps_its_precision():
    rows = np.insert(part("model", "logistic_regression").simulate(np.random.default_rng(0), [0.5], 80), 1, 1, axis=1)
    wanted = langbench.reference(rows, "logistic_regression")
    rows[:, 0] += 1e9
    found = langbench.estimate(rows, OwnLogistic())
    assert found.mean[0] == pytest.approx(wanted.mean[0], abs=0.03 * found.sd[0])
    assert found.sd[0] == pytest.approx(wanted.variance[0] ** 0.5, rel=0.06)
