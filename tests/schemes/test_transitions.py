"""The microcanonical samplers, MALT and Barker, and the control variate of degree 2."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from cases import CASES, estimates, once, oracle, part
from langbench.plugin import InputError, Posterior, exact
from langbench_standard.transitions import isokinetic

SQUARE = part("observable", "second_moment")
QUADRATIC = "control_variate(degree=2)"


def density(expression):
    return Posterior(part("density", expression))


@pytest.mark.parametrize("p", [1, 2, 7])
def test_steering_solves_the_isokinetic_equation(p):
    rng, d = np.random.default_rng(p), max(p, 2)
    u, g = rng.standard_normal(d), np.append(3 * rng.standard_normal(p), np.zeros(d - p))
    u /= np.linalg.norm(u)

    def flow(_, y):
        return np.append(-(g - (g @ y[:d]) * y[:d]) / (d - 1), -g @ y[:d])

    wanted = solve_ivp(flow, (0, 0.7), np.append(u, 0), rtol=1e-11, atol=1e-12).y[:, -1]
    u, y = 1.01 * u, np.ones(p)
    kinetic = isokinetic._kick_and_drift(y, u, g[:p], 0.7, 3.0)
    assert y == pytest.approx(1 + 3 * wanted[:p], abs=1e-7)
    assert np.append(u, kinetic) == pytest.approx(wanted, abs=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["mams", "mams(integrator='leapfrog')", "malt", "barker"])
def test_an_adjusted_transition_is_exact_on_one_skewed_coordinate(scheme):
    for target in ("mean", "variance"):
        found = estimates(scheme, oracle("skew"), 1e5, 12, target=target)
        error = found.std(ddof=1) / math.sqrt(len(found))
        assert abs(found.mean() - CASES["skew"][target][0]) < 4.5 * error < 0.02


@pytest.mark.slow
def test_mclmc_tunes_to_the_published_step_and_has_the_published_bias():
    run = once("mclmc", density("normal(p=100, condition=1000)"), 1e5, target=SQUARE)
    truth = exact(density("normal(p=100, condition=1000)"), SQUARE).mean
    assert run.step == pytest.approx(12.36, rel=0.06)
    assert (run.estimate / truth).mean() == pytest.approx(0.978, abs=0.008)
    assert run.acceptance is None


@pytest.mark.slow
@pytest.mark.parametrize("form", ["p=5, condition=100, rotate=True", "p=60, condition=100"])
def test_degree_two_is_exact_for_a_square_on_a_gaussian(form):
    posterior = density(f"normal({form})")
    found = once("mams", posterior, 2e4, estimator=QUADRATIC, target=SQUARE)
    assert found.estimate == pytest.approx(exact(posterior, SQUARE).mean, rel=1e-5)


@pytest.mark.slow
def test_degree_two_lowers_the_variance_and_adds_no_bias():
    first, second = (
        estimates("mala", oracle("skew"), 2e4, 48, estimator=name) for name in ("control_variate", QUADRATIC)
    )
    assert second.var() < first.var() / 2
    assert abs(second.mean() - CASES["skew"]["mean"][0]) < 4.5 * second.std() / math.sqrt(len(second))


def test_degree_two_is_refused_for_coupled_chains():
    run = once("romberg", oracle("skew"), 1e3, estimator=QUADRATIC)
    assert run.status == "skipped"
    assert "Use control_variate" in run.message


@pytest.mark.slow
def test_the_step_is_tuned_to_the_acceptance_that_is_asked_for():
    assert once("malt(acceptance=0.6)", density("normal(p=30)"), 1e5).acceptance == pytest.approx(0.6, abs=0.07)
    with pytest.raises(InputError, match="neither accepts nor rejects"):
        part("scheme", "mclmc(acceptance=0.6)")


@pytest.mark.slow
def test_the_microcanonical_warm_up_stays_out_of_a_funnels_neck():
    radon = part("density", "radon")
    posterior = Posterior(radon, data=radon.simulate(np.random.default_rng(0)))
    truth, found = exact(posterior), estimates("mams", posterior, 8000, 24)
    assert ((found - truth.mean) ** 2 / truth.variance).mean(axis=1).max() < 0.1


def test_a_control_variate_in_many_dimensions_holds_no_matrix():
    wide, estimator = density("normal(p=2100)"), "control_variate"
    once("nuts", density("normal(p=3)"), 1000, estimator=estimator)
    tracemalloc.start()
    run = once("nuts", wide, 4000, estimator=estimator)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 8 * 2100**2
    assert (run.estimate**2).mean() < (once("nuts", wide, 4000).estimate ** 2).mean() / 5
    squares = once("nuts", wide, 4000, estimator=estimator, target=SQUARE)
    assert squares.status == "skipped" and "too much memory" in squares.message
