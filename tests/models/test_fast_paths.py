"""Every tuned kernel against the plain formula, in extended precision."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cases import once, part, posterior_of, simulated
from langbench.plugin import Run


def sigmoid(z):
    return (1 + np.tanh(z / 2)) / 2


def location(du, scale):
    return lambda x, theta: -du((x - theta) / scale) / scale


def gaussian(x, theta):
    p = x.shape[1]
    sds = 1.5 * 4 ** -np.linspace(0, 0.5, p)
    return (theta - x) @ np.linalg.inv(np.outer(sds, sds) * 0.6 ** abs(np.arange(p) - np.arange(p)[:, None]))


def radial(x, theta):
    return (theta - x) / 4 / np.sqrt(1 + ((x - theta) ** 2).sum(axis=1, keepdims=True) / 4)


TERMS = {
    "logistic(scale=0.7)": location(lambda z: np.tanh(z / 2), 0.7),
    "skew_logistic(a=2, b=8)": location(lambda z: 10 * sigmoid(z) - 2, 1),
    "gauss_logistic(m=0.5, scale=2)": location(lambda z: z / 2 + np.tanh(z / 2), 2),
    "pseudo_huber(delta=1.5)": location(lambda z: 1.5 * z / np.sqrt(2.25 + z * z), 1),
    "huber(delta=0.5)": location(lambda z: np.clip(z, -0.5, 0.5), 1),
    "laplace(scale=3)": location(np.sign, 3),
    "gumbel(scale=2)": location(lambda z: 1 - np.exp(-z), 2),
    "gaussian(scale=1.5, rho=0.6, condition=4)": gaussian,
    "radial(scale=2)": radial,
    "linear_regression(scale=2)": lambda x, theta: x[:, :-1] * (x[:, :-1] @ theta - x[:, -1])[:, None] / 4,
    "logistic_regression": lambda x, theta: x[:, :-1] * (sigmoid(x[:, :-1] @ theta) - x[:, -1])[:, None],
}
PROBLEMS = {
    "seed": st.integers(0, 2**32),
    "n": st.sampled_from([1, 2, 7, 31, 32, 33, 130, 700]),
    "p": st.sampled_from([1, 2, 9, 26]),
    "outlier": st.sampled_from([0.0, 1e3, -1e3, 1e150, -1e150]),
    "shift": st.sampled_from([0.0, 1e6]),
}
seeded = settings(derandomize=True, max_examples=80, deadline=None, database=None)


def draw(model, seed, n, p, outlier, shift):
    """Data, and a point amid them."""
    rng, built = np.random.default_rng(seed), part("model", model)
    data = built.simulate(rng, np.zeros(p), n)
    if built.name == "linear_regression":  # its location is the response's
        data[:, 0], data[:, -1] = 1, data[:, -1] + shift
        data[0, -1] += outlier
        return data, np.eye(p)[0] * shift
    if built.regression:
        data[:, 0] += shift
        data[0, 0] += outlier
        return data, np.zeros(p)
    data += shift
    data[0, 0] += abs(outlier) if built.name == "gumbel" else outlier  # on its light side the gradient overflows
    return data, np.full(p, shift)


@pytest.mark.parametrize("model", TERMS)
@seeded
@given(distance=st.sampled_from([0.1, 3.0, 27.0, 45.0, 200.0]), **PROBLEMS)
def test_the_gradient_is_the_plain_sum(model, distance, **problem):
    data, centre = draw(model, **problem)
    theta = centre + distance * np.random.default_rng(problem["seed"]).uniform(-1, 1, centre.size)
    terms = TERMS[model](data.astype(np.longdouble), theta.astype(np.longdouble))
    # The gradient's size: what its terms would add up to with no cancellation, and at least 1.
    size = max(1.0, float(np.abs(terms).sum(axis=0).max()))
    assert np.abs(posterior_of(model, "flat", data).gradient(theta) - terms.sum(axis=0)).max() <= 1e-11 * size


@pytest.mark.parametrize("model", [model for model in TERMS if "laplace" not in model])
@pytest.mark.parametrize("outlier", [0.0, 1e3])
def test_the_potential_and_the_hessian_agree_with_the_gradient(model, outlier):
    data, _ = draw(model, 1, 45, 3, outlier, 0.0)
    posterior, theta, shifts = posterior_of(model, "logistic", data), np.array([0.3, -0.2, 0.1]), 1e-5 * np.eye(3)
    slopes = (posterior.potentials(theta + shifts) - posterior.potentials(theta - shifts)) / 2e-5
    assert slopes == pytest.approx(posterior.gradient(theta), rel=1e-5, abs=1e-5)
    curvatures = (posterior.gradients(theta + shifts) - posterior.gradients(theta - shifts)) / 2e-5
    hessian = posterior.hessian(theta)
    assert curvatures == pytest.approx(np.diag(hessian) if posterior.separable else hessian, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("model", ["logistic", "skew_logistic", "gauss_logistic"])
def test_the_potential_has_no_jump_where_the_fast_path_ends(model):
    posterior = posterior_of(model, "flat", [[0.0], [0.0], [0.0], [0.0], [-100.0], [300.0]])
    for edge in (-40.0, 40.0):
        before, after = posterior.potentials(np.array([[edge - 1e-3], [edge + 1e-3]]))
        assert after - before == pytest.approx(2e-3 * posterior.gradient([edge])[0], rel=1e-6)


@pytest.mark.parametrize("model", ["logistic", "pseudo_huber", "huber", "laplace", "radial"])
def test_an_outlier_does_not_swamp_the_potential(model):
    rises = [
        np.diff(posterior_of(model, "flat", [[0.0], [0.5], [1.0], [outlier]]).potentials(np.array([[0.2], [0.9]])))
        for outlier in (1e5, 1e150)
    ]
    assert rises[1] == pytest.approx(rises[0], abs=1e-6)


@pytest.mark.parametrize("model", ["logistic(scale=0.7)", "skew_logistic(a=2, b=8)", "pseudo_huber(delta=1.5)"])
@settings(seeded, max_examples=25)
@given(**{**PROBLEMS, "n": st.sampled_from([7, 130, 700])})
def test_a_table_matches_inside_and_outside(model, **problem):
    data, _ = draw(model, **problem)
    plain, rng = posterior_of(model, "flat", data), np.random.default_rng(0)
    table = Run(posterior_of(f"tabulated({model})", "flat", data), rng, part("estimator", "cesaro")).posterior
    mode, hessian = plain.mode()
    points = mode + np.outer([0.5, 3, 9.9, 30], rng.uniform(-1, 1, mode.size) / np.sqrt(hessian))
    size = np.abs(plain.gradient(mode + 10 / np.sqrt(hessian))).max()
    assert np.abs(table.gradients(points) - plain.gradients(points)).max() <= 1e-11 * size
    assert table.potentials(points) == pytest.approx(plain.potentials(points), rel=1e-12, abs=1e-8)


def test_a_table_is_charged_and_changes_no_answer():
    plain, table = (
        once("euler(step=0.01)", simulated(model, 200, 3), 1e4, estimator="cesaro(burn_in=0)")
        for model in ("logistic", "tabulated(logistic)")
    )
    assert plain.steps - 100 < table.steps < plain.steps - 17
    assert table.estimate == pytest.approx(plain.estimate, abs=0.02)


@pytest.mark.parametrize("model", ["huber", "laplace", "radial"])
def test_what_cannot_be_tabulated_is_skipped(model):
    run = once("euler", simulated(f"tabulated({model})", 20, 2), 1e3)
    assert run.status == "skipped"
    assert f"tabulated needs a smooth, separable model; {model}" in run.message
