import blackjax
import jax
import numpy as np
import pytest
from langbench_blackjax import Mclmc, Nuts, chains

from langbench.plugin import JaxModel, Posterior, Sampler, build, exact, measure


def skewed():
    model = build("model", "skew_logistic(a=1, b=8)")
    prior = build("prior", "gaussian(loc=0.3, scale=2)")
    return Posterior(model, prior, model.simulate(np.random.default_rng(0), np.ones(2), 2))


def once(sampler, posterior, budget, seed=0, **options):
    return measure(sampler, posterior, budget=budget, rng=np.random.default_rng(seed), **options)


@pytest.mark.parametrize("sampler", [Nuts(), Nuts(laplace=True), Mclmc()], ids=str)
def test_it_finds_a_skewed_mean_with_its_whole_budget(sampler):
    built = skewed()
    truth = exact(built)
    runs = [once(sampler, built, 1e4, seed) for seed in range(16)]
    found = np.array([run.estimate for run in runs])
    error = found.std(axis=0, ddof=1) / 4
    assert np.all(np.abs(found.mean(axis=0) - truth.mean) < 4 * error)
    assert np.all(7 * error < np.abs(built.mode()[0] - truth.mean))
    assert all(run.gradients == pytest.approx(1e4, abs=1) and run.compiled for run in runs)
    assert runs[-1].compile_seconds < runs[-1].seconds, "one compilation serves every run"


@pytest.mark.parametrize("sampler", [Nuts(), Mclmc()], ids=str)
def test_blackjax_counts_the_gradients_that_are_charged(sampler):
    class Counted(Sampler):
        name = "counted"

        def run(self, run):
            with run.posterior.callback() as callback:
                chain = sampler.warm(chains, run, callback.for_jax())
                points, rows = chain.advance(np.full((100, 2), 2))
            return run.outcome_from(points, extras={"its own": rows.cost[-1], "ours": run.spent})

    extras = once(Counted(), skewed(), 1e4).extras
    assert 200 < extras["its own"] == extras["ours"] < 1e4


def test_the_warm_up_is_blackjax_s_own():
    def density(theta):
        return -((theta / np.array([0.1, 3.0])) ** 2).sum() / 2

    key, start, length = jax.random.key(1), np.ones(2), 40
    (state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, density).run(key, start, length)
    begin, move = chains._nuts(False)
    steps = jax.random.split(key, length), chains._schedule(length)
    (last, tuning), _ = jax.lax.scan(lambda both, x: move(density, x[0], both, x[1]), begin(density, start), steps)
    assert np.asarray(last.position) == pytest.approx(np.asarray(state.position), rel=1e-6)
    assert np.exp(tuning.ss_state.log_step_size_avg) == pytest.approx(float(tuned["step_size"]), rel=1e-6)


def test_on_a_density_it_gives_draws_progress_and_divergences():
    run = once(Nuts(), Posterior(build("density", "funnel(p=2)")), 5e4, draws=200, progress=5)
    assert run.draws.values.shape == (200, 2)
    assert run.draws.divergences.sum() == run.divergences > 0
    assert 0.02 * 5e4 < run.warmup_gradients < 0.5 * 5e4
    assert run.progress["estimates"][-1] == pytest.approx(run.estimate)


def test_a_model_in_jax_is_traced_and_keeps_its_prior():
    class Level(JaxModel):
        name = "level"
        calls: list

        def __hash__(self):
            return 0

        def log_density(self, theta, data):
            self.calls.append(1)
            return -((data - theta) ** 2).sum() / 2

    model = Level(calls=[])
    run = once(Nuts(), Posterior(model, build("prior", "gaussian(loc=3)"), np.zeros((2, 1))), 1e4)
    assert run.estimate == pytest.approx([1.0], abs=0.08)
    assert run.gradients == 1e4
    assert len(model.calls) < 20


def test_what_cannot_run_is_skipped_with_its_cause():
    assert "warm-up" in once(Nuts(warmup=500), skewed(), 300).message
    assert "at least 2" in once(Mclmc(), Posterior(build("density", "normal(p=1)")), 1e3).message


def test_a_warm_up_that_costs_more_than_was_planned_still_leaves_draws():
    run = once(Nuts(), Posterior(build("density", "normal(p=2, condition=1e4)")), 1600)
    assert (run.status, run.extras["tuning_draws"] > 0) == ("ok", True)
    assert run.warmup_gradients == pytest.approx(400, rel=0.3)
