"""linear_regression(scale='fit'), and priors with a scale for each coordinate."""

import numpy as np
import pytest
from scipy import integrate, stats

import langbench
from cases import part, posterior_of
from langbench import InputError
from support import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore:the prior")

FIT = "linear_regression(scale='fit')"
PRICES = np.insert(np.loadtxt(FIXTURES / "tables" / "wide_residuals.csv", delimiter=",", skiprows=1), 1, 1.0, axis=1)


@pytest.mark.parametrize("n", [5, 20, 200_000])
def test_a_flat_prior_gives_students_law(n):
    rows = PRICES[:n] if n <= 20 else part("model", FIT).simulate(np.random.default_rng(0), np.ones(3), n)
    design, freedom = rows[:, :-1], n - 2
    fit, (squares,), *_ = np.linalg.lstsq(design, rows[:, -1])
    student = stats.t(freedom, fit, np.sqrt(squares / freedom * np.linalg.inv(design.T @ design).diagonal()))
    # The logarithm of sigma^2 / squares has the density of minus the logarithm of a chi-square.
    logs = np.log(freedom) + np.sqrt(2 / freedom) * np.linspace(-90, 12, 20_001)
    weights, sigmas = np.exp(stats.chi2.logpdf(np.exp(logs), freedom) + logs), np.sqrt(squares * np.exp(-logs))
    sigma = np.average(sigmas, weights=weights)
    found = langbench.reference(rows, FIT)
    assert found.names == ["x1", "x2", "sigma"]
    assert found.mean == pytest.approx([*student.mean(), sigma], rel=1e-8)
    assert found.variance == pytest.approx(
        [*student.var(), np.average((sigmas - sigma) ** 2, weights=weights)], rel=1e-7
    )


def by_quadrature(rows, log_prior):
    """The means and sds of one coefficient and sigma, on a grid in the coefficient and log sigma."""
    slopes, logs = np.meshgrid(np.linspace(-8, 16, 1201), np.linspace(-4, 7, 551))
    squares = ((rows[:, 1] - slopes[..., None] * rows[:, 0]) ** 2).sum(axis=-1)
    density = np.exp(log_prior(slopes) - len(rows) * logs - squares / 2 * np.exp(-2 * logs))
    values = np.array([slopes, np.exp(logs)])
    first, second = (
        integrate.simpson(density * values**k).sum(axis=1) / integrate.simpson(density).sum() for k in (1, 2)
    )
    return first, np.sqrt(second - first**2)


ROWS = np.column_stack([np.ones(8), [7.1, 8.9, 8.2, 6.9, 9.4, 7.7, 8.3, 7.5]])


@pytest.mark.parametrize("scale", [3, 1.3, 0.5])  # at 1.3 there are two modes, of which each has much of the mass
def test_a_normal_prior_is_on_the_coefficients_alone(scale):
    mean, sd = by_quadrature(ROWS, stats.norm(0, scale).logpdf)
    found = langbench.reference(ROWS, FIT, f"gaussian(scale={scale})")
    assert (*found.mean, *np.sqrt(found.variance)) == pytest.approx((*mean, *sd), rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "law"), [("gaussian(scale=1.3)", stats.norm(0, 1.3)), ("laplace", stats.laplace)])
def test_chains_agree_with_quadrature(prior, law):
    mean, sd = by_quadrature(ROWS, law.logpdf)
    found = langbench.estimate(ROWS, FIT, prior, tolerance=0.02)
    assert np.all(np.abs(found.mean - mean) < found.high - found.low)
    found = langbench.reference(ROWS, FIT, prior)
    assert np.all(np.abs(found.mean - mean) < 4 * found.error + 1e-3 * sd)


def test_the_potential_has_no_prior_on_log_sigma():
    posterior, point = posterior_of(FIT, "gaussian(loc=[2], scale=[3])", ROWS), np.array([7.0, 0.5])
    residuals = ROWS[:, 1] - 7
    wanted = [5 / 9 - residuals.sum() / np.e, 8 - residuals @ residuals / np.e]
    assert posterior.gradient(point) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("rows", "prior", "message"),
    [
        (PRICES[:4], "flat", "at least 5 rows"),
        (PRICES[:2], "gaussian", "at least 3 rows"),
        (np.column_stack([np.arange(9), np.ones(9), 0.3 * np.arange(9) + 0.1]), "gaussian", "fit the response exactly"),
        (PRICES, "gaussian(scale=[1, 2, 3])", "3 values of scale"),
        (PRICES, "gaussian(scale=[1, 0])", "greater than 0"),
    ],
)
def test_what_has_no_answer_is_refused(rows, prior, message):
    with pytest.raises(InputError, match=message):
        langbench.reference(rows, FIT, prior)


def test_the_warning_about_a_fixed_scale_names_the_fit():
    with pytest.warns(UserWarning, match=r"linear_regression\(scale='fit'\)"):
        langbench.reference(PRICES, "linear_regression")


def test_a_stream_reports_sigma():
    state, wanted = langbench.stream(FIT), langbench.reference(PRICES, FIT)
    for row in PRICES:
        state.update(row)
        assert (state.mean is None) == (state.n < 5)
    assert state.names == wanted.names
    assert (*state.mean, *state.sd) == pytest.approx((*wanted.mean, *np.sqrt(wanted.variance)))


@pytest.mark.parametrize("prior", ["gaussian", "logistic", "laplace"])
def test_each_coordinate_may_have_its_own_scale(prior):
    rows = np.random.default_rng(0).logistic(size=(5, 2))
    together = langbench.reference(rows, "logistic", f"{prior}(loc=[1, -2], scale=[0.3, 50])")
    for j, (loc, scale) in enumerate([(1, 0.3), (-2, 50)]):
        alone = langbench.reference(rows[:, j], "logistic", f"{prior}(loc={loc}, scale={scale})")
        assert (together.mean[j], together.variance[j]) == pytest.approx((alone.mean[0], alone.variance[0]), rel=1e-7)


def test_an_intercept_may_have_its_own_scale():
    design, precision = PRICES[:, :2] / 1e4, np.diag([100.0**-2, 1e-12])
    wanted = np.linalg.solve(design.T @ design + precision, design.T @ PRICES[:, 2] / 1e4 + precision @ [1500, 0])
    arguments = PRICES, "linear_regression(scale=1e4)", "gaussian(loc=[1500, 0], scale=[100, 1e6])"
    assert langbench.reference(*arguments).mean == pytest.approx(wanted, rel=1e-9)
    assert langbench.estimate(*arguments).mean == pytest.approx(wanted, rel=1e-3)
