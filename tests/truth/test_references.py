import json

import numpy as np
import pytest
from scipy.special import digamma, polygamma

import langbench
from cases import CASES, oracle, part, posterior_of, simulated
from langbench.ensemble.long_chains import long_chains
from langbench.plugin import Posterior, exact, find_bulk
from langbench.target.metric import Dense
from langbench.target.observed import Observed
from langbench.truth.importance import importance_sampling
from langbench.warmup.geometry import measure_geometry
from support import outside


@pytest.mark.parametrize("name", CASES)
def test_the_oracles(name):
    truth, case = exact(oracle(name)), CASES[name]
    assert truth.mean == pytest.approx(case["mean"], abs=1e-9)
    assert truth.variance == pytest.approx(case["variance"], abs=1e-9)
    assert truth.m4 == pytest.approx(case["m4"], rel=1e-8)
    assert 0 < truth.error.max() < 1e-8


@pytest.mark.parametrize("index", range(8))
def test_published_data(index):
    case = json.loads(outside("references.json").read_text())[index]
    options = {key: case[key] for key in ("response", "standardize", "intercept") if key in case}
    found = langbench.reference(outside(case["data"]), model=case["model"], prior=case["prior"], **options)
    if "mean_se" in case:
        assert np.all(np.abs(found.mean - np.array(case["mean"])) < 5 * np.hypot(case["mean_se"], found.error))
        assert np.all(found.error < 8e-4 * np.sqrt(found.variance))
    else:
        assert found.mean == pytest.approx(case["mean"], abs=1e-8)


def test_quadrature_in_many_dimensions_against_the_gamma_law():
    posterior = simulated("gumbel", 7, 200, prior="flat")
    truth = exact(posterior)
    assert truth.mean == pytest.approx(digamma(7) - np.log(np.exp(-posterior.data).sum(axis=0)), abs=1e-12)
    assert truth.variance == pytest.approx(float(polygamma(1, 7)), rel=1e-11)


@pytest.mark.parametrize("model", ["logistic", "pseudo_huber", "huber", "laplace"])
class TestAwkwardData:
    DATA = np.array([[-1.2], [0.3], [0.55], [1.1], [2.9]])

    def test_a_shift_moves_only_the_mean(self, model):
        near, far = exact(posterior_of(model, "flat", self.DATA)), exact(posterior_of(model, "flat", self.DATA + 1e6))
        assert far.mean - 1e6 == pytest.approx(near.mean, abs=1e-8)
        assert far.variance == pytest.approx(near.variance, abs=1e-8)

    @pytest.mark.parametrize("scale", [1e-8, 1e8])
    def test_units_do_not_matter(self, model, scale):
        scaled = exact(posterior_of(f"{model}(scale={scale})", "flat", self.DATA * scale))
        assert scaled.mean / scale == pytest.approx(exact(posterior_of(model, "flat", self.DATA)).mean, abs=1e-10)

    def test_a_far_outlier_pulls_like_a_nearer_one(self, model):
        near, far = (exact(posterior_of(model, "flat", [*self.DATA, [outlier]])) for outlier in (1e7, 1e150))
        assert far.mean == pytest.approx(near.mean, abs=1e-10)

    def test_a_plateau_between_two_observations(self, model):
        truth = exact(posterior_of(model, "flat", [[0.0], [1000.0]]))
        assert truth.mean == pytest.approx([500], abs=1e-6)
        assert truth.variance == pytest.approx([1000**2 / 12], rel=5e-3 if model != "pseudo_huber" else 2e-2)

    def test_walls_that_are_thin_beside_the_plateau(self, model):
        for half in np.geomspace(1e4, 1e6, 40):
            truth = exact(posterior_of(model, "flat", [[-half], [half]]))
            assert truth.variance == pytest.approx([half**2 / 3], rel=20 / half)  # pseudo-Huber's is log(half) / half


def mala_chains(posterior, mode, root):
    return long_chains(posterior, Observed(posterior), Dense(mode, root, np.linalg.inv(root)))


def weighted_points(posterior, mode, root):
    return importance_sampling(posterior, find_bulk(posterior, (mode, root)), 1.5e-4, 1e6)


@pytest.mark.parametrize("method", [weighted_points, mala_chains])
def test_monte_carlo_references_cover_the_oracle(method):
    posterior, case = oracle("logistic_regression"), CASES["logistic_regression"]
    mode, hessian = posterior.mode()
    geometry = measure_geometry(posterior, mode, hessian)
    truth = method(posterior, mode, geometry.axes * geometry.sds)
    assert np.all(np.abs(truth.mean - case["mean"]) < 4.5 * truth.error)
    assert np.all(np.abs(truth.variance - case["variance"]) < 4.5 * truth.variance_error)
    assert truth.error.max() < 2e-3


def test_a_lasso_on_an_orthogonal_design_matches_its_separable_twin():
    centres = np.array([0.1, -0.8, 2.0, 0.0])
    truth = exact(posterior_of("linear_regression", "laplace(scale=0.5)", np.column_stack([np.eye(4), centres])))
    twin = exact(posterior_of("gaussian", "laplace(scale=0.5)", [centres]))
    assert (truth.method, twin.method) == ("importance sampling", "quadrature")
    assert np.all(np.abs(truth.mean - twin.mean) < 4.5 * truth.error)


@pytest.mark.slow
def test_chains_take_over_where_importance_sampling_fails():
    truth = exact(simulated("logistic_regression", 60, 60, prior="gaussian(scale=3)"))
    assert truth.method == "MALA chains"
    assert np.all(truth.error < 0.02 * np.sqrt(truth.variance))


def test_a_tabulated_model_has_the_reference_of_its_exact_form():
    skew = oracle("skew")
    truth = exact(Posterior(part("model", "tabulated(skew_logistic(b=8))"), skew.prior, skew.data))
    assert truth.mean == pytest.approx(CASES["skew"]["mean"], abs=1e-9)
