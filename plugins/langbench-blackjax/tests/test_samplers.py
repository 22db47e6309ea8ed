from functools import partial

import jax
import numpy as np
import pytest
from langbench_blackjax import Mclmc, Nuts, chains
from langbench_blackjax.densities import LIKELIHOODS, PRIORS

import langbench
from langbench.plugin import Posterior, build, exact, measure

UNUSUAL = {
    "gaussian": "rho=0.5, condition=3",
    "skew_logistic": "a=2, b=5",
    "gauss_logistic": "m=0.3",
    "pseudo_huber": "delta=0.7",
    "huber": "delta=0.7",
}


def posterior(model, prior="gaussian(loc=0.3, scale=2)", n=6, p=2):
    model = build("model", model)
    return Posterior(model, build("prior", prior), model.simulate(np.random.default_rng(0), np.ones(p), n))


def test_every_smooth_built_in_part_has_a_density():
    def smooth(kind):
        built_in = {entry.name for entry in langbench.available(kind) if entry.plugin == "standard"} - {"tabulated"}
        return {name for name in built_in if build(kind, name).smooth}

    assert set(LIKELIHOODS) == smooth("model")
    assert set(PRIORS) == smooth("prior")


@pytest.mark.parametrize(("model", "prior"), [*((model, "gaussian") for model in LIKELIHOODS), ("gumbel", "logistic")])
def test_the_density_has_the_built_in_gradient(model, prior):
    scale = "scale=1.7, " if hasattr(build("model", model), "scale") else ""
    built = posterior(f"{model}({scale}{UNUSUAL.get(model, '')})", f"{prior}(loc=0.3, scale=2)")
    theta = np.array([0.4, -0.9])
    slope = jax.grad(partial(chains.log_density, built.model, built.prior, built.data.T))(theta)
    assert -np.asarray(slope) == pytest.approx(built.gradient(theta), rel=1e-11)


@pytest.mark.parametrize(
    "sampler",
    [
        partial(chains.nuts, warmup=20, dense=False),
        partial(chains.laplace_nuts, warmup=20, covariance=np.eye(2)),
        partial(chains.mclmc, warmup=40),
    ],
)
def test_the_count_is_of_gradients_evaluated(sampler):
    calls = []

    def density(theta):
        jax.debug.callback(lambda: calls.append(1), ordered=True)
        return -(theta**2).sum() / 2

    spent = jax.jit(lambda: chains.moments(sampler, density, 1, np.ones(2), 400))()[2]
    jax.effects_barrier()
    assert 369 <= len(calls) == spent <= 400


@pytest.mark.parametrize("sampler", [Nuts(), Nuts(laplace=True), Mclmc()])
def test_it_finds_a_skewed_mean_within_its_budget(sampler):
    built = posterior("skew_logistic(a=1, b=8)", n=2)
    truth = exact(built)
    runs = [measure(sampler, built, budget=2e4, rng=np.random.default_rng(seed)) for seed in range(16)]
    found = np.array([run.estimate for run in runs])
    error = found.std(axis=0, ddof=1) / 4
    assert np.all(np.abs(found.mean(axis=0) - truth.mean) < 4 * error)
    assert np.all(10 * error < np.abs(built.mode()[0] - truth.mean))
    assert all(2e4 - 31 <= run.gradients <= 2e4 for run in runs)
    assert runs[0].compile_seconds > 0


def test_misfits_are_skipped_with_both_names():
    rng = np.random.default_rng(0)
    run = measure(Nuts(), posterior("laplace"), budget=1e3, rng=rng)
    assert run.status == "skipped"
    assert "nuts" in run.message
    assert "laplace" in run.message
    assert "at least 2" in measure(Mclmc(), posterior("logistic", p=1), budget=1e3, rng=rng).message
