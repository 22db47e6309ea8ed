"""Each study kind against values that were worked out independently."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import langbench
from cases import part, simulated
from langbench.plugin import exact
from langbench_standard.studies.theory.ball import Balls
from langbench_standard.studies.theory.draws import posterior_draws, posterior_mean

SKEW = {"model": "skew_logistic(a=1, b=8)", "prior": "gaussian(scale=3)", "data": [[0.0], [0.5]]}
LOGISTIC = {"model": "logistic", "prior": "gaussian"}


@pytest.fixture
def study(tmp_path):
    def run(kind, *problems, **keys):
        results = langbench.run({"kind": kind, "seed": 1, "problems": list(problems), **keys}, out=tmp_path, workers=0)
        assert set(results.rows["status"]) <= {"ok", "skipped"}, set(results.rows["message"])
        run.results = results
        return results.summary.set_index("quantity", drop=False).groupby(level=0).get_group

    return run


def assert_covers(points, values, rounding=0.0):
    """Within four standard errors."""
    assert np.all(np.abs(points["measured"] - values) <= points["high"] - points["low"] + rounding), points.to_string()


def test_the_gaussian_risk(study):
    found = study(
        "risk", {"model": "gaussian", "prior": "gaussian", "n": [4, 32], "p": [1, 5], "theta": 2}, replicates=200
    )
    risk = found("risk")
    n, p = risk["n"], risk["p"]
    known = (n * p + 4 * p) / (n + 1) ** 2
    assert_covers(risk, known)
    assert np.all(risk["high"] < 1.6 * risk["low"])
    np.testing.assert_allclose(risk["expected"], known)
    np.testing.assert_allclose(risk["bound"], p * np.log(n) / n)
    rates = study.results.rates.query("quantity == 'risk' and against == 'p'")
    assert len(rates) == 2
    assert np.all(np.abs(rates["power"] - 1) < rates["power_high"] - rates["power_low"])


def test_the_mean_and_draws_of_a_joint_posterior():
    posterior, rng = simulated("radial", 10, 2), np.random.default_rng(0)
    truth = exact(posterior)
    means, errors = zip(*(posterior_mean(posterior, rng) for _ in range(40)), strict=True)
    actual = ((means - truth.mean) ** 2).sum(axis=1).mean()
    assert actual < 1e-3 * truth.variance.sum()
    assert 0.4 < actual / np.mean(errors) < 2.5
    np.testing.assert_allclose(posterior_draws(posterior, rng).var(axis=0), truth.variance, rtol=0.2)


@pytest.mark.slow
def test_the_errors_of_the_tests(study):
    found = study("contraction", LOGISTIC | {"n": 100, "p": [1, 10, 50]}, radii=[1], replicates=2, simulations=3000)
    assert_covers(found("type_I"), [0.006, 0.67, 1.0])
    np.testing.assert_allclose(found("type_I")["expected"], [0.006, 0.67, 1.0], atol=0.005)
    assert_covers(found("type_II"), found("type_II")["expected"])
    assert found("type_I")["bound"].iloc[0] == pytest.approx(3 * math.exp(-(0.5 - math.pi / 300**0.5) * 5))


def test_the_tests_centre_skewed_noise_and_the_type_two_error_is_not_the_type_one(study):
    found = study("contraction", {"model": "gumbel", "n": 20}, radii=[0.9], replicates=2, simulations=4000)
    means = np.random.default_rng(0).gumbel(size=(200_000, 20)).mean(axis=1) - np.euler_gamma
    assert_covers(found("type_I"), np.mean(np.abs(means) > 0.45))
    assert_covers(found("type_II"), np.mean(np.abs(means + 0.9) <= 0.45))


def test_the_finite_set(study):
    found = study("contraction", LOGISTIC | {"n": [50, 200]}, replicates=2, simulations=3000)
    assert_covers(found("finite_miss"), [0.43, 0.062], 0.005)
    np.testing.assert_allclose(found("finite_miss")["bound"], [0.66, 0.125], rtol=0.01)
    np.testing.assert_allclose(found("finite_rate")["expected"], -math.log(0.25 / math.sinh(0.25)), rtol=1e-6)


def test_the_tail_mass(study):
    # Under a flat prior, a draw from the posterior is N(theta, 2 / n) over data sets.
    found = study(
        "contraction", {"model": "gaussian", "n": 8, "p": 3}, radii=[0.5, 1, 4], replicates=200, simulations=2
    )
    known = stats.chi2.sf(4 * np.array([0.5, 1, 4]) ** 2, 3)
    assert_covers(found("tail_mass"), known)
    np.testing.assert_allclose(found("tail_mass")["expected"], known)
    assert found("tail_mass")["high"].iloc[-1] > 0.01
    assert_covers(found("risk"), 3 / 8)
    assert found("risk")["bound"].item() == pytest.approx(6 / 8, rel=0.12)


@pytest.mark.parametrize(("p", "n"), [(1, 100), (10, 100), (100, 100), (20, 10**6)])
def test_the_ball_mass_of_a_gaussian_prior(p, n):
    def cost(radius):
        return -stats.ncx2.logcdf(radius**2 / 4, p, p / 16)

    balls, accuracy = (
        Balls(part("prior", "gaussian(loc=1, scale=2)"), np.full(p, 1.5), 0),
        (4 * p * math.log(n) / n) ** 0.5,
    )
    found = balls.cost(accuracy)
    assert found.value == pytest.approx(cost(accuracy), abs=found.high - found.low + 1e-4)
    assert balls.radius(n / 4).value == pytest.approx(
        optimize.brentq(lambda r: cost(r) - n * r * r / 4, accuracy / 5, 5 * accuracy), rel=5e-3
    )
    assert balls.small_cost(0.02) == pytest.approx(cost(0.02), abs=1e-3)


def test_the_ball_mass_of_a_narrow_laplace_prior():
    draws = np.random.default_rng(0).laplace(scale=0.01, size=(400_000, 2)) - [0.0, 1.0]
    found = Balls(part("prior", "laplace(scale=0.01)"), np.array([0.0, 1.0]), 0).cost(0.99)
    assert found.value == pytest.approx(-math.log(np.mean((draws**2).sum(axis=1) < 0.99**2)), abs=0.1)


def test_the_four_distances_on_skew(study):
    found = study("ergodic", SKEW, start_mean=4, start_sd=0.25, times=[2, 6, 7])
    assert found("J_0")["measured"].item() == pytest.approx(18.60, abs=0.005)
    for name, known in {"W1": 0.0832, "total_variation": 0.0399, "chi_squared": 0.0147, "entropy": 0.00661}.items():
        assert found(name).query("at == 2")["measured"].item() == pytest.approx(known, rel=3e-3)
        assert np.all(found(name)["low"] <= found(name)["bound"])
        rate = (1 if name in ("W1", "total_variation") else 2) / 0.670090123885
        assert found(f"{name}_rate")[["measured", "expected"]].iloc[0].tolist() == pytest.approx([rate] * 2, rel=5e-3)


@pytest.mark.parametrize(("n", "start"), [(10, -1.0), (2000, 5.0), (2, 0.1)])
def test_the_time_to_accuracy_of_an_ornstein_uhlenbeck_process(study, n, start):
    def excess(time):
        decay = math.exp(-n * time)
        gap, narrower = (start - 1) * decay, (1 - math.sqrt(1 - decay**2)) / math.sqrt(n)
        return stats.foldnorm.mean(abs(gap) / narrower, scale=narrower) - math.sqrt(math.log(n) / n)

    found = study("ergodic", {"model": "gaussian", "data": [[1.0]] * n}, cold_start=start)("time_to_accuracy")
    assert found["measured"].item() == pytest.approx(optimize.brentq(excess, 0, 9 / n), rel=0.01)


def test_the_cesaro_errors_on_skew(study):
    found = study("horizon", SKEW, times=[2, 10, 100], replicates=400)
    np.testing.assert_allclose(found("stationary_error")["measured"], [0.241, 0.0647, 0.00686], rtol=3e-3)
    np.testing.assert_allclose(found("stationary_error")["bound"], [0.381, 0.0761, 0.00761], rtol=3e-3)
    np.testing.assert_allclose(found("stationary_error_theorem")["bound"], [72, 25, 4.6], rtol=0.02)
    assert_covers(found("error"), found("error")["expected"])
    ratio = found("error")["bound"].to_numpy() / found("stationary_error_theorem")["bound"]
    np.testing.assert_allclose(ratio, found("J_0")["measured"].item())


def test_the_horizon_of_an_ornstein_uhlenbeck_process(study):
    n, offsets, sd = 4, np.array([2.0, -1.0]), 0.2

    def error(time):
        share = -np.expm1(-n * time) / (n * time)
        return (offsets @ offsets + 2 * sd**2 - 2 / n) * share**2 + 4 * (1 - share) / (n * n * time)

    def one_plus_distance(offset):
        return integrate.quad(lambda x: stats.norm.pdf(x, offset, sd) ** 2 / stats.norm.pdf(x, 0, 0.5), -5, 5)[0]

    problem, times = {"model": "gaussian", "data": [[1.0, 1.0]] * n}, np.array([0.01, 0.5, 1, 8])
    found = study(
        "horizon", problem, start_mean=(1 + offsets).tolist(), start_sd=sd, times=times.tolist(), replicates=200
    )
    np.testing.assert_allclose(found("error")["expected"], error(times), rtol=1e-3)
    assert_covers(found("error"), error(times))
    assert found("error")["bound"].isna().tolist() == [True, True, True, False]
    assert found("J_0")["measured"].item() == pytest.approx(math.prod(map(one_plus_distance, offsets)) - 1, rel=1e-3)
    squared, horizon = 2 * math.log(n) / n, found("horizon").iloc[0]
    assert horizon["measured"] == pytest.approx(optimize.brentq(lambda t: error(t) - squared, 0.01, 9), rel=5e-3)
    assert horizon["bound"] == pytest.approx(math.sqrt(2.5**2 + 4 / 16 + 2) / n / squared)


def test_n_times_the_poincare_constant_tends_to_the_inverse_information(study):
    found = study("poincare", LOGISTIC | {"n": [10, 100, 1000]}, replicates=80)
    assert_covers(found("n_C_W"), 3 * np.array([0.78, 0.98, 1.0]), 0.015)
    assert_covers(found("n_C_W_sd"), 3 * np.array([0.09, 0.04, 0.014]))
    assert found("n_C_W")["expected"].tolist() == pytest.approx([3] * 3)
    assert found("bobkov")["measured"].between(1, 1.02).all()
    assert found("centred_fourth_moment")["measured"].iloc[-1] == pytest.approx(3 * (3 / 1000) ** 2, rel=0.02)


def test_a_gaussian_posterior_meets_the_bakry_emery_bound(study):
    found = study("poincare", {"model": "gaussian(condition=4)", "prior": "gaussian", "n": 3, "p": 2}, replicates=4)
    assert found("C_W")[["measured", "bound", "expected"]].iloc[0].tolist() == pytest.approx([1 / 4] * 3)
    assert found("centred_fourth_moment")["measured"].item() == pytest.approx((1 / 4 + 1 / 13) ** 2 + 2 / 16 + 2 / 169)
    assert found("bobkov")["bound"].item() == 432


def test_the_total_cost_of_euler_on_a_gaussian(study):
    # At the step 1 / L the first step forgets the start, and the later states are independent with variance 2 / n.
    problem = {"model": "gaussian", "n": [16, 256], "p": 8, "theta": 2}
    found = study("total_cost", problem, schemes="euler", starts="zero", accuracy="sd", fractions=0.1, replicates=24)
    assert_covers(found("gradients"), 2 * 2 / 0.1**2)
    assert np.all(found("gradients")["high"] < 2 * found("gradients")["low"])
    np.testing.assert_allclose(found("terms")["measured"] / found("gradients")["measured"].to_numpy(), [128, 2048])


def test_the_total_cost_from_a_cold_start_and_from_the_mode(study):
    schemes = ["euler", "euler + cesaro(burn_in=0)", "mala"]
    problem = LOGISTIC | {"n": [256, 4096], "p": 4, "theta": 2}
    found = study("total_cost", problem, schemes=schemes, samplers="mode", replicates=8)
    costs = found("gradients").set_index(["method", "start", "n"])["measured"].sort_index()
    for n in (256, 4096):
        assert (
            costs["mode", "mode", n] < costs["euler", "mode", n] < costs["mala", "mode", n] <= costs["mala", "zero", n]
        )
    assert costs["euler", "zero", 4096] < 8
    assert 2.5 < costs[schemes[1], "zero", 4096] / costs[schemes[1], "zero", 256] < 4


def test_a_biased_method_does_not_reach_a_fine_accuracy(study):
    found = study("total_cost", SKEW, samplers="mode", accuracy="sd", fractions=[0.3, 0.2], replicates=2)
    assert found("gradients")["measured"].isna().tolist() == [False, True]  # the mode is 0.237 sd from the mean
    assert "mode from mode did not reach 0.2" in study.results.verdict


def test_a_chain_that_rejects_its_first_steps_is_not_credited_with_the_accuracy_of_the_mode(study):
    problem = {"model": "gaussian", "n": 100, "p": 60}
    found = study("total_cost", problem, schemes="mala", starts="mode", accuracy="sd", fractions=0.2, replicates=4)
    assert found("gradients")["measured"].item() > 1 / 0.2**2  # what independent draws would take
