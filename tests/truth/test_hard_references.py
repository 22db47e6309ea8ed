"""References beside walls, with very many kinks, and on kernels that cannot be trusted."""

import numpy as np
import pytest

import langbench
from cases import part, posterior_of
from langbench.plugin import Kernels, Model, exact
from langbench.truth import progress
from support import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("name", "prior", "mean", "sd", "digits"),
    [
        ("walls/outlier_999999.csv", "flat", -0.0850, 0.0792, 1e-4),
        ("designs/outlier_1000000000000.csv", "flat", -0.0850, 0.0792, 1e-4),
        ("walls/separated.csv", "gaussian(scale=1e4)", 12514, 6542, 1),
    ],
)
def test_walls(name, prior, mean, sd, digits):
    found = langbench.reference(FIXTURES / name, "logistic_regression", prior, intercept=True)
    assert found.error[0] < 2e-3 * sd
    assert found.mean[0] == pytest.approx(mean, abs=digits + 4 * found.error[0])
    assert found.variance[0] ** 0.5 == pytest.approx(sd, abs=digits + 2 * found.variance_error[0] / sd)


def laplace_moments(x):
    """The potential is linear between sorted rows, so each piece integrates to rounding by Gauss's rule."""
    x = np.sort(x)
    slopes = 2.0 * np.arange(1, x.size) - x.size
    rises = np.append(0.0, np.cumsum(slopes * np.diff(x)))
    near = np.flatnonzero(rises[:-1] < rises.min() + 60)
    nodes, weights = np.polynomial.legendre.leggauss(8)
    along = np.diff(x)[near, None] * (nodes + 1) / 2
    mass = np.exp(rises.min() - rises[near, None] - slopes[near, None] * along) * weights * np.diff(x)[near, None]
    mean = np.average(x[near, None] + along, weights=mass)
    return mean, np.average((x[near, None] + along - mean) ** 2, weights=mass)


@pytest.mark.parametrize(("seed", "tied"), [(0, 0), (1, 0), (2, 300)])
def test_many_kinks_give_a_coarser_error_that_holds(seed, tied):
    x = np.random.default_rng(seed).laplace(size=200_000)
    x[:tied] = 0.001
    truth, (mean, variance) = exact(posterior_of("laplace", "flat", x[:, None])), laplace_moments(x)
    assert abs(truth.mean[0] - mean) < 3 * truth.error[0] < 3e-3 * variance**0.5
    assert truth.variance[0] == pytest.approx(variance, rel=2e-3)


def _potential(theta, data):
    return data[0] * theta[0] ** 2 / 2 - data[1] * theta[0]


def _gradient(theta, data, out):
    out[0] = data[0] * theta[0] - data[1]


def _add_term(theta, data, row, weight, out):
    out[0] += weight * (theta[0] - row[0])


class SinglePrecision(Model):
    """Its sufficient statistic keeps seven digits, so it is right on small numbers only."""

    name = "single_precision"
    convex = True
    compiled = False

    def prepare(self, data):
        return float(len(data)), float(np.float32(data.sum()))

    def kernels(self):
        return Kernels(_potential, _gradient, add_term=_add_term)


def test_a_fast_path_is_tested_on_the_users_own_data():
    rows = np.random.default_rng(0).normal(0.3, size=(20, 1))
    assert langbench.reference(rows, SinglePrecision()).mean == pytest.approx(rows.mean())
    with pytest.raises(langbench.NoAnswer, match="plain sum over its rows"):
        langbench.reference(rows + 1e8, SinglePrecision())


def test_a_long_reference_shows_progress(monkeypatch):
    rows, lines = part("model", "logistic").simulate(np.random.default_rng(0), np.zeros(1), 10), []
    langbench.reference(rows, "logistic", progress=lines.append)
    assert not lines
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.0)
    langbench.reference(rows, "logistic", progress=lines.append)
    assert lines[-1].endswith("evaluations: quadrature")
