import importlib.util
import math
import subprocess
import sys

import numpy as np
import pytest
from langbench_rivals import Emcee, Nutpie, StanNuts, Walnutpie

import langbench
from langbench.plugin import Posterior, build, exact, measure

PROGRAM = "parameters { vector<lower=0>[2] s; } model { s ~ gamma(3, 1); } generated quantities { real u = s[1]; }"
"""Each value is skewed, with the mean 3 and the variance 3."""


def needing(sampler):
    missing = importlib.util.find_spec(sampler.library) is None
    return pytest.param(sampler, id=str(sampler), marks=pytest.mark.skipif(missing, reason=f"needs {sampler.library}"))


ADAPTIVE = [needing(each) for each in (Nutpie(), Nutpie(metric="low_rank"), Walnutpie(), StanNuts())]
ALL = [*ADAPTIVE, needing(Emcee())]


@pytest.fixture(scope="module")
def gammas(tmp_path_factory):
    pytest.importorskip("stanli")
    (file := tmp_path_factory.mktemp("stan") / "gammas.stan").write_text(PROGRAM)
    return Posterior(build("density", f"stan({str(file)!r})"))


def once(sampler, posterior, budget, seed=0, **options):
    return measure(sampler, posterior, budget=budget, rng=np.random.default_rng(seed), **options)


def density(expression):
    return Posterior(build("density", expression))


@pytest.mark.parametrize("sampler", ALL)
def test_it_finds_a_skewed_mean_with_its_whole_budget(sampler, gammas):
    runs = [once(sampler, gammas, 8000, seed, draws=100, progress=4) for seed in range(12)]
    found = np.array([run.estimate for run in runs]).ravel()
    error = found.std(ddof=1) / math.sqrt(found.size)
    assert abs(found.mean() - 3) < 4 * error < 0.3
    for run in runs:
        assert 0.99 * 8000 <= run.gradients <= 8000
        assert 0.02 * 8000 < run.warmup_gradients < 0.5 * 8000
        assert run.draws.values.shape == (100, 2)
        assert run.progress["estimates"][-1] == pytest.approx(run.estimate)
        assert run.compiled == (sampler.name != "emcee")
    assert np.array_equal(once(sampler, gammas, 8000, 0).estimate, runs[0].estimate)


@pytest.mark.parametrize("sampler", ALL)
def test_a_budget_that_ends_in_the_warm_up_is_skipped(sampler, gammas):
    run = once(sampler, gammas, 12)
    assert (run.status, "larger budget" in run.message) == ("skipped", True)


@pytest.mark.parametrize("sampler", ADAPTIVE)
def test_the_budget_may_end_at_any_gradient(sampler, gammas, capfd):
    for each in (sampler, sampler.model_copy(update={"warmup": 10})):
        assert {once(each, gammas, budget).status for budget in [*range(1, 150), 1000]} == {"skipped", "ok"}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("sampler", ADAPTIVE)
def test_the_warm_up_follows_the_budget_up_to_the_librarys_default(sampler, gammas):
    short, long = (once(sampler, gammas, budget).burn_in_steps for budget in (2000, 60_000))
    assert short < 70
    assert long == {"nutpie": 400, "nutpie(metric='low_rank')": 800}.get(str(sampler), 1000)


def test_nutpie_counts_the_gradients_that_are_charged_and_its_divergences_are_the_runs(monkeypatch):
    pytest.importorskip("nutpie")
    import pyarrow as pa
    from langbench_rivals import nuts_rs

    traces, finish = [], nuts_rs._finish

    class Shared:
        """nutpie hands a trace over only once."""

        def __init__(self, raw):
            traces.append([[pa.record_batch(batches[0])] for batches in raw.get_arrow_trace()])

        def get_arrow_trace(self):
            return traces[-1]

    monkeypatch.setattr(nuts_rs, "_finish", lambda *given, **named: Shared(finish(*given, **named)))
    run = once(Nutpie(warmup=400), density("funnel(p=10)"), 50_000)
    statistics = traces[0][1][0].to_pandas()[: run.steps]
    assert statistics["n_steps"].sum() == pytest.approx(run.gradients, rel=0.005)
    assert statistics["n_steps"][:400].sum() == pytest.approx(run.warmup_gradients, rel=0.02)
    assert statistics["diverging"][400:].sum() == run.divergences > 0


def test_walnutpie_alone_makes_the_same_draws_for_the_same_calls(monkeypatch):
    walnutpie = pytest.importorskip("walnutpie")
    posterior, asked, sample = density("banana"), [], walnutpie.walnuts_pyfunc
    monkeypatch.setattr(walnutpie, "walnuts_pyfunc", lambda logp, **named: asked.append(named) or sample(logp, **named))
    run = once(Walnutpie(warmup=100), posterior, 10_000, draws=10**4)

    def alone(draws):
        calls = []

        def log_density(x):
            calls.append(1)
            return tuple(-part for part in posterior.potential_and_gradient(x))

        return sample(log_density, **asked[-1] | {"min_sampling_iter": draws, "max_sampling_iter": draws})[0], len(
            calls
        )

    draws, calls = alone(run.steps - 100)
    assert np.asarray(draws) == pytest.approx(run.draws.values)
    assert calls == pytest.approx(run.gradients, rel=0.02)
    assert alone(1)[1] == pytest.approx(run.warmup_gradients, rel=0.1)


def test_emcee_is_charged_for_each_walkers_steps():
    pytest.importorskip("emcee")
    run = once(Emcee(), density("banana"), 5000)
    assert 32 * (run.steps + 1) == pytest.approx(run.gradients, rel=0.02)


@pytest.mark.parametrize("sampler", [needing(Nutpie()), needing(Walnutpie()), needing(Emcee())])
def test_it_starts_where_the_gradient_is_zero(sampler):
    assert once(sampler, density("normal(p=2)"), 5000, start="zero").estimate == pytest.approx([0, 0], abs=0.5)


def test_what_cannot_run_says_why(monkeypatch):
    assert "only a Stan program" in once(StanNuts(), density("banana"), 1000).message
    monkeypatch.setitem(sys.modules, "nutpie", None)
    assert "pip install './plugins/langbench-rivals[nutpie]'" in once(Nutpie(), density("banana"), 1000).message


def test_loading_the_plugin_imports_no_library():
    code = "import sys, langbench_rivals; print({'nutpie', 'walnutpie', 'emcee', 'stanli'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.slow
def test_a_study_on_dask_gives_the_runs_of_a_serial_one(tmp_path):
    for library in ("nutpie", "walnutpie", "emcee"):
        pytest.importorskip(library)
    study = {
        "samplers": ["nutpie", "walnutpie", "emcee"],
        "budgets": [3000],
        "replicates": 2,
        "judge": "law",
        "problems": [{"density": "banana"}],
    }
    serial, dask = (langbench.run(study, out=tmp_path / str(n), workers=n).summary for n in (0, 1))
    assert serial["law_b2_max"].tolist() == dask["law_b2_max"].tolist()
    assert dict(zip(dask["method"], dask["interpreted"], strict=True)) == {
        "nutpie": False,
        "walnutpie": False,
        "emcee": True,
    }


@pytest.mark.parametrize("sampler", [needing(Nutpie()), needing(Nutpie(metric="low_rank")), needing(Walnutpie())])
def test_a_warm_up_that_costs_more_than_was_planned_still_leaves_draws(sampler):
    runs = [once(sampler, density("rosenbrock(p=36)"), 4000, seed) for seed in range(6)]
    assert {run.status for run in runs} == {"ok"}
    assert all(run.extras["tuning_draws"] > 0 and run.warmup_gradients < 0.5 * 4000 for run in runs)


@pytest.mark.parametrize("sampler", [needing(Nutpie(warmup=500)), needing(Walnutpie(warmup=500))])
def test_a_warm_up_that_was_asked_for_gives_no_draws(sampler):
    assert "warm-up" in once(sampler, density("rosenbrock(p=36)"), 4000).message


def test_low_rank_nutpie_has_time_to_learn_its_metric():
    """Its first iterations take a hundred gradients. A warm-up that was sized by them left means 0.5 sd off."""
    pytest.importorskip("nutpie")
    posterior = density("normal(p=50, condition=100, rotate=True)")
    truth = exact(posterior)
    runs = [once(Nutpie(metric="low_rank"), posterior, 10_000, seed) for seed in range(6)]
    assert max(np.mean((run.estimate - truth.mean) ** 2 / truth.variance) for run in runs) < 0.01


def test_walnutpie_is_asked_for_enough_draws_where_they_are_cheapest():
    pytest.importorskip("walnutpie")
    assert once(Walnutpie(), density("normal(p=1)"), 50_000).gradients == 50_000


def test_the_effective_sample_size_of_emcee_sees_how_slowly_its_walkers_move():
    """In 50 dimensions a walker forgets its place after several hundred steps, and these take 75."""
    pytest.importorskip("emcee")
    with pytest.warns(UserWarning, match="R-hat|effective"):
        found = langbench.draws(density="normal(p=50)", scheme="emcee", chains=2, budget=10_200)
    assert found.summary["ess_bulk"].median() < 2 * 2 * 102
