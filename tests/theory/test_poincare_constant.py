import math

import numpy as np
import pytest
from scipy.optimize import brentq

from cases import CASES, oracle, posterior_of, simulated
from langbench.plugin import Unfit, exact, marginals, poincare


@pytest.mark.parametrize("name", CASES)
def test_it_matches_the_oracle(name):
    known = CASES[name]["poincare"]
    assert poincare(oracle(name)) == (None if known is None else pytest.approx(known, rel=2e-5))


@pytest.mark.parametrize(
    ("model", "known"),
    [
        ("logistic", 4),
        ("laplace(scale=1e-6)", 4e-12),
        ("gumbel(scale=1e5)", 4e10),
        ("huber(delta=1.3)", 4 / 1.3**2),
        ("pseudo_huber(delta=0.01)", 4e4),
        ("skew_logistic(a=0.01, b=100)", 4e4),
        ("skew_logistic(a=3, b=3)", 4 / 5),
        ("skew_logistic(a=2.1, b=2.1)", 4 / (2.1**2 - 1.1**2)),
    ],
)
def test_one_observation_gives_the_constant_of_the_noise_also_at_the_edge_of_the_continuous_spectrum(model, known):
    assert poincare(posterior_of(model, "flat", [[0.3]])) == pytest.approx(known, rel=2e-5)


@pytest.mark.parametrize("n", [2, 3, 1000])
def test_gumbel_has_a_closed_form(n):
    assert poincare(simulated("gumbel", n, 2, "flat")) == pytest.approx(1 / (n - 1), rel=2e-5)


@pytest.mark.parametrize("half", [0.5, 3, 1e4])
def test_a_plateau_between_two_kinks(half):
    # sin(kx) inside joins exp((1 - sqrt(1 - k^2)) x) outside, with a continuous slope.
    k = brentq(lambda k: k / math.tan(k * half) - 1 + math.sqrt(1 - k * k), 1e-9, min(1, 2 / half)) if half > 1 else 1
    assert poincare(posterior_of("laplace", "flat", [[-half], [half]])) == pytest.approx(1 / k**2, rel=5e-5)


def test_a_plateau_between_smooth_walls_is_nearly_uniform():
    for half in np.geomspace(300, 1e5, 20):
        length = 2 * half - 2  # each wall is sigmoid(x)^2, which holds as much as a step at x = 1
        found = poincare(posterior_of("logistic", "flat", [[-half], [half]]))
        assert found == pytest.approx((length / math.pi) ** 2, rel=1e-4)


def test_a_shift_a_far_outlier_and_near_ties_change_nothing():
    data = np.array([[-1.2], [0.3], [0.3], [0.3], [0.55], [1.1], [1e4]])
    moved = data + 1e6 + np.array([0, 0, 1e-9, 2e-9, 0, 0, 1e12])[:, None]
    for model in ("laplace", "logistic"):
        assert poincare(posterior_of(model, "flat", moved)) == pytest.approx(
            poincare(posterior_of(model, "flat", data)), rel=2e-5
        )


@pytest.mark.parametrize("name", ["skew", "laplace", "logistic_2d", "gumbel_flat"])
def test_marginals_have_the_posterior_moments(name):
    truth, z = exact(oracle(name)), np.linspace(-40, 40, 80001)
    for marginal, mean, variance in zip(marginals(oracle(name)), truth.mean, truth.variance, strict=True):
        theta, mass = marginal.mode + marginal.width * z, np.exp(-marginal.rise(z))
        assert np.average(theta, weights=mass) == pytest.approx(mean, abs=1e-6)
        assert np.average((theta - mean) ** 2, weights=mass) == pytest.approx(variance, rel=1e-6)


def test_a_joint_posterior_has_no_marginals():
    with pytest.raises(Unfit, match="not a product"):
        marginals(oracle("radial_2d"))
