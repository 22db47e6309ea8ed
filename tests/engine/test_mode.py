"""The mode search, on posteriors that defeat Newton's method alone."""

import numpy as np
import pytest

from cases import part, posterior_of

MODELS = [
    "logistic",
    "skew_logistic(b=8)",
    "pseudo_huber",
    "huber",
    "laplace",
    "gumbel",
    "radial",
    "logistic_regression",
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("prior", ["gaussian", "gaussian(scale=100)", "logistic", "laplace(scale=0.3)"])
def test_no_nearby_point_is_lower(model, prior):
    rng = np.random.default_rng(0)
    for _ in range(60):
        n, shift, spread = rng.choice([1, 2, 10, 50]), rng.choice([0, 2, -300]), rng.choice([0.01, 1, 100])
        data = part("model", model).simulate(rng, np.full(2, 0.5), n)
        data[:, :2] = data[:, :2] * spread + shift
        posterior = posterior_of(model, prior, data)
        mode, _ = posterior.mode()
        around = mode + rng.standard_normal((200, 2)) * 10.0 ** rng.uniform(-4, 3, (200, 1))
        assert posterior.potential(mode) < np.nanmin(posterior.potentials(around)) + 1e-3, data.tolist()


def test_a_mode_between_kinks():
    data = np.array([-0.16, 1.37, 1.5, 1.95, 2.15, 2.17, 2.36, 2.92, 2.97, 5.08])[:, None]
    assert posterior_of("laplace", "gaussian", data).mode()[0] == pytest.approx([2], abs=0.01)


@pytest.mark.parametrize(
    ("model", "prior", "data", "mode"),
    [
        ("logistic", "gaussian", np.full((100, 1), 850.0), [100]),
        ("gumbel", "gaussian(scale=0.01)", [[-600.0]], [-584.4189]),
        ("huber", "gaussian(loc=1e6)", [[0.0], [50.0]], [1e6 - 2]),
        ("gaussian", "laplace", [[0.5, 3.0]], [0, 2]),
        ("linear_regression", "laplace", [[1, 0, 0.5], [0, 1, 3]], [0, 2]),
        ("radial", "gaussian", [[3e4, 4e4]], [0.6, 0.8]),
    ],
)
def test_known_modes(model, prior, data, mode):
    assert posterior_of(model, prior, data).mode()[0] == pytest.approx(mode, abs=0.01)
