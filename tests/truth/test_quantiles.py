"""The quantiles of every source, against SciPy's."""

import numpy as np
import pytest
from scipy import signal, stats

from langbench.parts.blinding import blinded
from langbench.plugin import Density, InputError, Moments, Posterior, Quantiles, Unfit, build, exact, select_values

LEVELS = Quantiles.levels[:, None]


def scores(found, cdf):
    return (cdf(found.points) - found.probabilities) / found.error


def test_the_levels_hold_the_judged_ones_exactly():
    assert {0.05, 0.25, 0.5, 0.75, 0.95} <= set(Quantiles.levels)


@pytest.mark.parametrize("kind", ["independent", "weighted", "one chain", "four chains"])
def test_the_error_of_quantiles_from_draws_is_calibrated(kind):
    noise = np.random.default_rng(0).standard_normal((4, 1000, 200))
    chains = signal.lfilter([0.6], [1, -0.8], noise, axis=1)
    if kind == "weighted":
        found = [Quantiles.from_draws(2 * x[:, None], np.exp(-1.5 * x**2)) for x in noise.reshape(-1, 200).T]
    else:
        draws = {"independent": noise.reshape(-1, 200), "one chain": chains.reshape(1, -1, 200), "four chains": chains}
        found = [Quantiles.from_draws(draws[kind])]
    z = np.hstack([scores(each, stats.norm.cdf) for each in found])
    assert 0.8 < np.sqrt(np.mean(z[2:-2] ** 2)) < 1.15


def test_chains_that_disagree_have_a_large_error():
    chains = np.random.default_rng(0).standard_normal((4, 1000, 1)) + np.array([0, 0, 9, 9])[:, None, None]
    assert Quantiles.from_draws(chains).error[11, 0] > 0.25


def test_an_atom_has_its_own_probability_and_a_nan_stays_in_its_column():
    counts = np.random.default_rng(0).binomial(3, 0.4, 20_000).astype(float)
    found = Quantiles.from_draws(np.column_stack([counts, np.append(counts[1:], np.nan)]))
    np.testing.assert_array_equal(found.points[:, 0], stats.binom.ppf(Quantiles.levels, 3, 0.4))
    assert (np.abs(found.probabilities - stats.binom.cdf(found.points, 3, 0.4)) <= 4 * found.error)[:, 0].all()
    assert found.probabilities[-1, 0] == 1
    assert np.isnan(found.probabilities[:, 1]).all()


class LogGammas(Density):
    """x[1] + x[2] and x[2] are the logarithms of independent Gamma(3) variables, if `coupled`; or else each x is."""

    name = "log_gammas"
    convex = True
    p: int = 2
    coupled: bool = True

    @property
    def separable(self):
        return not self.coupled

    def dimension(self, data):
        return self.p

    def prepare(self, data):
        return (float(self.coupled),)

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        y = x.copy()
        y[0] += prepared[0] * x[1]
        out[:] = np.exp(y) - 3
        out[1] += prepared[0] * out[0]
        return np.sum(np.exp(y) - 3 * y)

    def cdf(self, points):
        first = (
            stats.betaprime(3, 3).cdf(np.exp(points[:, :1])) if self.coupled else stats.loggamma(3).cdf(points[:, :1])
        )
        return np.hstack([first, stats.loggamma(3).cdf(points[:, 1:])])


@pytest.mark.parametrize(
    ("density", "method", "most"),
    [
        (LogGammas(coupled=False), "quadrature", 1e-4),
        (LogGammas(), "grid", 1e-4),
        (LogGammas(p=4), "importance sampling", 2e-3),
    ],
)
def test_each_numerical_source_gives_quantiles_within_its_error(density, method, most):
    truth, plain = (exact(Posterior(density), quantiles=asked) for asked in (True, False))
    assert truth.method == method
    assert np.abs(scores(truth.quantiles, density.cdf)).max() < 3
    assert truth.quantiles.error.max() < most
    assert plain.quantiles is None
    np.testing.assert_array_equal(plain.mean, truth.mean)


def test_a_closed_form_gives_those_of_the_named_values_whatever_the_target():
    posterior = Posterior(build("model", "gaussian"), build("prior", "flat"), np.arange(8.0).reshape(4, 2))
    truth = exact(posterior, build("observable", "second_moment"), quantiles=True)
    assert truth.method == "closed form"
    np.testing.assert_allclose(truth.quantiles.points, stats.norm.ppf(LEVELS, [3, 4], 0.5))


class Declared(LogGammas):
    name = "declared_log_gammas"
    shift: float = 0.0

    def moments(self, data):
        return Moments(np.full(2, 0.923 + self.shift), np.full(2, 0.395))


def test_declared_moments_take_quantiles_from_the_next_source_unless_it_contradicts_them():
    truth = exact(Posterior(density := Declared(coupled=False)), quantiles=True)
    assert truth.method == "declared moments"
    assert np.abs(scores(truth.quantiles, density.cdf)).max() < 3
    assert exact(Posterior(Declared(coupled=False, shift=0.1)), quantiles=True).quantiles is None


class OnlyMoments(type(build("density", "mixture"))):
    name = "mixture_with_only_moments"

    def draw(self, rng, count, data):
        return None


@pytest.mark.slow
def test_declared_moments_take_quantiles_from_long_chains_only_if_those_find_every_mode():
    near = exact(Posterior(OnlyMoments(p=1, gap=3)), quantiles=True)
    assert np.abs(scores(near.quantiles, lambda x: (stats.norm.cdf(x) + stats.norm.cdf(x - 3)) / 2)).max() < 4
    hidden = exact(Posterior(OnlyMoments(p=1, gap=1e5, sd=1e-3)), quantiles=True)
    assert (hidden.method, hidden.quantiles) == ("declared moments", None)


class Cauchy(Density):
    """A Cauchy variable, and whether it exceeds 1."""

    name = "cauchy_and_indicator"

    def dimension(self, data):
        return 1

    def names(self, data):
        return ["x", "large"]

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0] = 2 * x[0] / (1 + x[0] ** 2)
        return np.log1p(x[0] ** 2)

    @staticmethod
    def values(x, prepared, out):
        out[0], out[1] = x[0], x[0] > 1

    def draw(self, rng, count, data):
        return rng.standard_cauchy((count, 1))


def test_exact_draws_give_quantiles_of_a_law_with_no_moments_and_of_an_atom():
    truth = exact(Posterior(Cauchy()), quantiles=True)
    assert "the moments of x did not settle" in truth.method
    found = truth.quantiles
    true = np.column_stack([stats.cauchy.cdf(found.points[:, 0]), stats.bernoulli.cdf(found.points[:, 1], 0.25)])
    assert (np.abs(found.probabilities - true) <= 4 * found.error).all()
    assert found.error.max() < 1e-3
    assert set(found.points[:, 1]) == {0, 1}


@pytest.mark.parametrize(("weight", "sd"), [(0.5, 1), (0.2, 0.5), (0.9, 3)])
def test_the_mixture_is_what_it_declares(weight, sd):
    posterior = Posterior(build("density", f"mixture(p=3, gap=4, weight={weight}, sd={sd})"))
    truth, modes = exact(posterior, quantiles=True), (stats.norm(), stats.norm(4, sd))

    def mixed(function):
        return weight * function(modes[0]) + (1 - weight) * function(modes[1])

    points = np.random.default_rng(0).normal(2, 2, (50, 3))
    density = mixed(lambda mode: mode.pdf(points).prod(axis=1))
    slope = mixed(lambda mode: mode.pdf(points).prod(axis=1)[:, None] * (points - mode.mean()) / mode.var())
    np.testing.assert_allclose(np.exp(-posterior.potentials(points) - truth.log_z), density)
    np.testing.assert_allclose(posterior.gradients(points), slope / density[:, None], atol=1e-12)
    first, second, fourth = (mixed(lambda mode, k=k: mode.moment(k)) for k in (1, 2, 4))
    np.testing.assert_allclose(truth.mean, first)
    np.testing.assert_allclose(truth.variance, second - first**2)
    np.testing.assert_allclose(truth.var_square, fourth - second**2)
    assert np.abs(scores(truth.quantiles, lambda x: mixed(lambda mode: mode.cdf(x)))).max() < 4


def test_a_method_is_not_told_log_z():
    with blinded("a cheat"), pytest.raises(Unfit, match="asked for a reference"):
        build("density", "mixture").log_z(None)


NAMES = ["v", "theta[1]", "theta[2]", "theta_raw[1]", "S[1,1]", "S[1,2]", "height, cm"]


@pytest.mark.parametrize(
    ("wanted", "places"),
    [
        (None, list(range(7))),
        (["theta", "v", "theta[1]"], [0, 1, 2]),
        ("S[1, 2], v,", [0, 5]),
        (["height, cm", "S"], [4, 5, 6]),
    ],
)
def test_values_are_chosen_by_name(wanted, places):
    assert select_values(NAMES, wanted) == places


@pytest.mark.parametrize(("wanted", "message"), [("Theta", "Did you mean theta"), ([], "empty"), (" ,", "empty")])
def test_a_choice_of_no_value_is_refused(wanted, message):
    with pytest.raises(InputError, match=message):
        select_values(NAMES, wanted)
