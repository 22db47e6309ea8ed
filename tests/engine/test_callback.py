"""A posterior as another library calls it, and the mark on a method that evaluates it through Python."""

import ctypes
import math
import threading
import time

import numpy as np
import pytest

from langbench.plugin import Density, NumpyModel, Posterior, Sampler, build, measure

DOUBLES = np.ctypeslib.ndpointer(float)
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, DOUBLES, DOUBLES, DOUBLES, ctypes.c_void_p)


class Gamma(Density):
    """Gamma(3, 1), which is NaN below zero and raises above 100."""

    name = "gamma"

    def dimension(self, data):
        return 1

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        if x[0] > 100:
            raise KeyError("too far")
        out[0] = 1 - 2 / x[0]
        return x[0] - 2 * np.log(x[0])


class InterpretedGamma(Gamma):
    compiled = False


class Waiting(NumpyModel):
    name = "waiting"

    def potential(self, theta, data):
        time.sleep(0.05)
        return 0.0

    def gradient(self, theta, data):
        return 0 * theta


def call(callback, *x):
    gradient, value = np.full(len(x), np.nan), np.full(1, np.nan)
    assert SIGNATURE(callback.address)(len(x), np.array(x), gradient, value, callback.data) == 0
    return [*value, *gradient]


def sampler(work):
    class Mine(Sampler):
        name = "mine"

        def run(self, run):
            work(run)
            return run.outcome_from(np.ones((2, run.p)))

    return Mine()


def once(work, budget=1000, density=None):
    return measure(sampler(work), Posterior(density or Gamma()), budget=budget, rng=np.random.default_rng(0))


@pytest.mark.parametrize("density", [Gamma(), InterpretedGamma()], ids=["compiled", "interpreted"])
def test_it_answers_and_counts_until_the_budget_ends(density):
    def work(run):
        with run.posterior.callback() as callback:
            assert call(callback, 4.0) == pytest.approx([2 * math.log(4) - 4, -0.5])
            run.posterior.potential([1.0])
            assert call(callback, -1.0) == [-math.inf, 0.0]
            assert not callback.ended.is_set()
            assert call(callback, 4.0) == [-math.inf, 0.0]
            assert callback.ended.is_set()
            assert callback.calls[0] == 2

    found = once(work, 3.5, density)
    assert (found.gradients, found.compiled) == (3, density.compiled)


@pytest.mark.parametrize("density", [Gamma(), InterpretedGamma()], ids=["compiled", "interpreted"])
def test_an_error_in_the_density_ends_the_calls_and_is_raised_afterwards(density):
    callback = Posterior(density).callback()
    assert call(callback, 200.0) == call(callback, 4.0) == [-math.inf, 0.0]
    with pytest.raises(KeyError, match="too far"), callback:
        pass


def test_only_the_time_after_a_refusal_is_set_apart():
    def work(run):
        with run.posterior.callback() as callback:
            call(callback, 1.0)
            time.sleep(0.05)
            call(callback, 1.0)
            time.sleep(0.5)

    found = once(work, 1)
    assert 0.05 <= found.seconds < 0.5 <= found.compile_seconds


def test_two_threads_at_once_are_refused():
    callback = Posterior(Waiting(), build("prior", "flat"), np.zeros((1, 1))).callback()
    other = threading.Thread(target=lambda: [call(callback, 1.0) for _ in range(3)])
    with pytest.raises(RuntimeError, match="two threads"), callback:
        other.start()
        while other.is_alive():
            call(callback, 1.0)


@pytest.mark.slow
def test_jax_differentiates_it_under_jit_and_vmap():
    jax = pytest.importorskip("jax")
    with Posterior(Gamma()).callback() as callback:
        both = jax.jit(lambda density, points: jax.vmap(jax.value_and_grad(density))(points))
        values, gradients = map(np.asarray, both(callback.for_jax(), np.array([[1.0], [4.0]])))
    assert values == pytest.approx([-1, 2 * math.log(4) - 4], rel=1e-14)
    assert gradients[:, 0] == pytest.approx([1, -0.5], rel=1e-14)
    assert callback.calls[0] == 2


def in_a_loop(run, count=501):
    for _ in range(count):
        run.posterior.gradient([1.0])


def on_another_thread(run):
    thread = threading.Thread(target=in_a_loop, args=[run.on(budget=600)])
    thread.start()
    thread.join()


@pytest.mark.parametrize(
    ("work", "interpreted"),
    [
        (in_a_loop, True),
        (lambda run: in_a_loop(run, 500), False),
        (on_another_thread, True),
        (lambda run: [run.posterior.potentials(np.ones((30, 1))) for _ in range(20)], True),
        (lambda run: run.posterior.potentials(np.ones((600, 1))), False),
    ],
)
def test_over_half_of_the_evaluations_through_python_marks_a_run(work, interpreted):
    found = once(lambda run: (work(run), run.charge(run.remaining)))
    assert found.gradients == 1000
    assert found.compiled != interpreted


def test_another_librarys_statistics_become_the_runs():
    class Reported(Sampler):
        name = "reported"

        def run(self, run):
            statistics = {"diverging": [0, 0, 1, 0, 1, 1], "acceptance_rate": [1, 1, 0, 1, 0, 0], "lp": np.arange(6)}
            return run.outcome_from(np.arange(6.0), statistics=statistics)

    found = measure(Reported(), Posterior(Gamma()), budget=1, rng=np.random.default_rng(0), draws=3)
    assert (found.divergences, found.acceptance, found.draws.divergences.sum()) == (3, 0.5, 3)
    assert found.draws.divergent[:, 0].tolist() == [1, 3, 4]
    assert found.draws.statistics["lp"].tolist() == found.draws.values[:, 0].tolist()


@pytest.mark.parametrize(("budget", "length"), [(4000, 100), (1e5, 1000), (1e6, 2000)])
def test_a_librarys_warm_up_keeps_to_the_shares_of_the_built_in_one(budget, length):
    found = []
    once(lambda run: found.append(run.warmup_length(1000, cost=10)), budget)
    assert found == [length]


@pytest.mark.parametrize(
    ("warmup", "costed", "first", "tuning"), [(2, True, 2, 0), (9, True, 4, 5), (50, True, 4, 16), (9, False, 9, 0)]
)
def test_a_librarys_warm_up_is_dropped_up_to_a_quarter_of_the_budget(warmup, costed, first, tuning):
    class Tuned(Sampler):
        name = "tuned"

        def run(self, run):
            run.charge(100)
            costs, statistics = 5 * np.arange(1, 21) if costed else None, {"diverging": np.ones(20)}
            return run.outcome_from(np.arange(20.0), costs=costs, statistics=statistics, warmup=warmup)

    found = measure(Tuned(), Posterior(Gamma()), budget=100, rng=np.random.default_rng(0), draws=20)
    assert found.draws.values[:, 0].tolist() == list(range(first, 20))
    assert (found.burn_in_steps, found.extras["tuning_draws"]) == (first, tuning)
    assert found.divergences == 20 - first - tuning
    assert not costed or found.warmup_gradients == 5 * first
