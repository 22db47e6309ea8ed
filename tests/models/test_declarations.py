import numpy as np
import pytest

from cases import part
from langbench import InputError

CONSTANTS = {  # mean, variance, information, Poincaré constant
    "logistic(scale=2)": (0, 4 * np.pi**2 / 3, 1 / 12, 16),
    "pseudo_huber": (0, 2.6995, 0.4546, 4),
    "huber": (0, 2.2445, 0.5852, 4),
    "gauss_logistic": (0, 0.6980, 1.434, 0.6984),
    "skew_logistic(a=4, b=6)": (-0.45, 0.46515, 24 / 11, 1.8962962963 / 4),
    "gumbel": (0.5772157, np.pi**2 / 6, 1, 4),
}


@pytest.mark.parametrize("model", CONSTANTS)
def test_the_constants_of_the_noise(model):
    facts = part("model", model).noise_facts(2)
    found = facts.mean, facts.covariance[1, 1], facts.information[1, 1], facts.poincare
    assert found == pytest.approx(CONSTANTS[model], rel=5e-4)


@pytest.mark.parametrize(("model", "constant"), [("pseudo_huber(delta=1.5)", 1.952), ("huber(delta=2)", 1.121)])
def test_a_poincare_constant_that_the_tails_do_not_set(model, constant):
    assert part("model", model).noise_facts(1).poincare == pytest.approx(constant, rel=1e-3)


@pytest.mark.parametrize(
    "model", [*CONSTANTS, "laplace", "radial", "gauss_logistic(m=0.1)", "gaussian(rho=-0.7, condition=9)"]
)
def test_simulated_noise_has_the_declared_moments(model):
    built, count = part("model", model), 40_000
    facts = built.noise_facts(3)
    noise = built.simulate(np.random.default_rng(0), np.full(3, 5.0), count) - 5 - facts.mean
    products = noise[:, :, None] * noise[:, None]
    assert np.all(np.abs(noise.mean(axis=0)) < 4.5 * noise.std(axis=0) / count**0.5)
    assert np.all(np.abs(products.mean(axis=0) - facts.covariance) < 4.5 * products.std(axis=0) / count**0.5)


@pytest.mark.parametrize(
    ("model", "rows", "cause"),
    [
        ("logistic_regression", [[1, -2, 0], [1, -1, 0], [1, 1, 1], [1, 3, 1]], "separated"),
        ("logistic_regression", [[1, 0, 0], [1, 0, 1], [1, 1e-6, 1], [1, 1e-6, 1]], "separated"),
        ("logistic_regression", [[1, 2, 0], [2, 4, 1], [3, 6, 0]], "positions 1, 2 are collinear"),
        ("linear_regression", [[1, 5, 2, 0], [2, 1, 4, 1], [3, 1, 6, 0], [4, 2, 8, 7]], "positions 1, 3 are collinear"),
        ("linear_regression", [[1, 5, 2, 0], [2, 1, 3, 1]], "2 rows for 3 covariates"),
    ],
)
def test_an_improper_posterior_is_refused_with_its_cause(model, rows, cause):
    data = np.array(rows, dtype=float)
    with pytest.raises(InputError, match=f"improper.*{cause}"):
        part("model", model).check_data(data, part("prior", "flat"))
    part("model", model).check_data(data, part("prior", "gaussian"))


def test_one_overlapping_observation_among_many_makes_the_posterior_proper():
    x = np.linspace(-1, 1, 5000)
    data = np.column_stack([np.ones(x.size), x, x > 0])
    with pytest.raises(InputError, match="separated"):
        part("model", "logistic_regression").check_data(data, part("prior", "flat"))
    data[2401, -1] = 1
    part("model", "logistic_regression").check_data(data, part("prior", "flat"))


def test_a_response_that_is_not_binary_is_refused():
    with pytest.raises(InputError, match="0 or 1, but observation 2 has 2"):
        part("model", "logistic_regression").check_data(np.array([[1.0, 1], [1, 2]]), part("prior", "gaussian"))
