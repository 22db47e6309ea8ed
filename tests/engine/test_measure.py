"""The rules of measurement."""

import time
import tracemalloc

import numpy as np
import pytest

from cases import CASES, estimates, once, oracle, part, posterior_of, registry, simulated
from langbench.plugin import Outcome, Posterior, Run, Sampler, measure
from langbench_standard.schemes.euler import Euler
from support import outside

METHODS = [found.name for found in registry().parts if found.kind == "scheme"]


@pytest.mark.parametrize("scheme", METHODS)
@pytest.mark.parametrize("case", ["skew", "laplace", "logistic_regression"])
def test_a_run_spends_its_budget_and_no_more(scheme, case):
    posterior, capped = oracle(case), not part("scheme", scheme).expected_budget
    for budget in (1, 3, 9, 17, 40, 101, 333, 5000):
        run = once(scheme, posterior, budget)
        assert run.gradients <= budget or (run.status == "ok" and not capped)
        assert run.status == "ok" or (budget < 1000 and run.status == "skipped" and "budget" in run.message)
    assert run.gradients > 0.99 * budget or not capped
    assert np.abs(run.estimate - CASES[case]["mean"]).max() < 0.4 * np.sqrt(max(CASES[case]["variance"]))
    assert np.array_equal(run.estimate, once(scheme, posterior, budget).estimate)


def test_only_a_method_that_declares_an_expected_budget_may_overspend():
    class Spendthrift(Sampler):
        name = "spendthrift"

        def run(self, run):
            with run.uncapped():
                run.posterior.gradients(np.zeros((30, 1)))
            return Outcome(np.zeros(1))

    class Declared(Spendthrift):
        expected_budget = True

    assert measure(Declared(), oracle("skew"), budget=10, rng=np.random.default_rng(0)).gradients == 30
    with pytest.raises(RuntimeError, match="spent 30 gradients of 10"):
        measure(Spendthrift(), oracle("skew"), budget=10, rng=np.random.default_rng(0))


def test_the_mode_search_and_tuning_are_charged_to_every_run():
    posterior = oracle("logistic_regression")
    first, again = once("euler", posterior, 1000), once("euler", posterior, 1000)
    assert first.steps == again.steps < 1000 - 10


def test_a_minibatch_costs_its_share():
    run = once("sgld(step=0.001, batch=5)", simulated("logistic", 50, 1), 100, 0, "cesaro(burn_in=0)", start="zero")
    assert run.steps in (999, 1000)
    assert run.gradients == pytest.approx(run.steps / 10)


def test_a_scheme_that_understates_its_cost_fails():
    class Greedy(Euler):
        name = "greedy"

        def cost(self, n):
            return 0.5

    for budget in (1e3, 1e6):
        with pytest.raises(RuntimeError, match="cost"):
            measure(Greedy(), oracle("skew"), budget=budget, rng=np.random.default_rng(0))


def test_compilation_is_set_apart():
    class Slow(Sampler):
        name = "slow"

        def run(self, run):
            with run.compiling():
                time.sleep(0.2)
            return Outcome(np.zeros(1))

    began = time.perf_counter()
    run = measure(Slow(), oracle("skew"), budget=1, rng=np.random.default_rng(0))
    assert run.compile_seconds >= 0.2
    assert 0 < run.seconds <= time.perf_counter() - began - 0.2


@pytest.mark.parametrize("step", [0.6, 1.5, 3])
def test_a_step_past_the_limit_has_diverged_though_it_may_stay_finite(step):
    data = np.loadtxt(outside("darwin_maize.csv"), skiprows=1)[:, None]
    run = once(f"euler(step={step})", posterior_of("logistic", "gaussian", data), 1e4)
    assert (run.status, run.estimate) == ("diverged", None)


def test_the_limit_is_that_of_the_mode_and_follows_preconditioning():
    skew = oracle("skew")  # curvature 2.06438 at the mode, and 4.61 at most
    assert [once(f"euler(step={h})", skew, 1e3).status for h in (0.968, 0.97)] == ["ok", "diverged"]
    assert [once(f"preconditioned(euler(step={h}))", skew, 1e3).status for h in (1.5, 2.5)] == ["ok", "diverged"]
    assert once("euler(step=1)", oracle("laplace"), 1e3).status == "ok"


def test_overflow_has_diverged():
    run = once("euler(step=0.05)", oracle("gumbel_flat"), 1e3, start=[500.0])
    assert run.status == "diverged"
    tamed = once("tamed_euler(step=0.05)", oracle("gumbel_flat"), 1e4, 0, "cesaro(burn_in=0.5)", start=[500.0])
    assert tamed.estimate == pytest.approx(-0.1, abs=0.2)


@pytest.mark.parametrize("model", ["gaussian", "logistic"])
def test_a_cold_start_gets_a_longer_burn_in(model):
    posterior = posterior_of(model, "flat", [[1e3], [1e3 + 1]])
    assert estimates("euler(step=0.2)", posterior, 2e4, 8, start="zero").mean() == pytest.approx(1e3 + 0.5, abs=0.05)


def test_memory_does_not_grow_with_the_run():
    posterior, peaks = simulated("gaussian", 10, 100), []
    once("romberg", posterior, 1e3)
    for budget in (1e4, 1e6):
        tracemalloc.start()
        once("romberg", posterior, budget)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.02 * peaks[0]


def test_batches_do_not_change_the_average():
    def average(batches):
        run = Run(oracle("logistic_2d").metered(), np.random.default_rng(0), part("estimator", "control_variate"))
        return run.chains(part("scheme", "euler"), 0.1, levels=2).average(30_001, batches).mean(axis=0)

    assert average(7) == pytest.approx(average(1), abs=1e-12)


def test_a_mode_at_the_edge_of_a_plateau_does_not_hide_its_width():
    posterior = posterior_of("laplace", "flat", [[-300.0], [0.0], [105.0], [400.0]])
    geometry = Run(posterior.metered(), np.random.default_rng(0), part("estimator", "cesaro")).geometry
    assert geometry.sds[0] == pytest.approx(105 / 12**0.5, rel=0.5)
    assert geometry.fastest > 0.1


def test_metered_copies_count_apart_and_agree_whichever_links_first():
    original = Posterior(
        registry().one("model", "logistic"), registry().one("prior", "gaussian"), np.array([[0.3], [2.0]])
    )
    first = original.metered()
    slope = first.gradient([0.5])
    second = original.metered()
    third = second.metered()
    assert second.gradient([0.5]) == third.gradient([0.5]) == third.gradient([0.5]) == slope
    assert third.potential([0.5]) == first.potential([0.5])
    assert [each.meter.spent for each in (original, first, second, third)] == [0, 2, 1, 3]
