"""Chains, child runs and draws as values, and the count of the work done through them."""

import math

import numpy as np
import pytest
from scipy import stats

from cases import oracle, part, simulated
from langbench.chains.blocks import Block
from langbench.chains.thinning import Thinned
from langbench.plugin import (
    Density,
    Move,
    Outcome,
    OverBudget,
    Posterior,
    Run,
    Sampler,
    Scheme,
    Transition,
    Unfit,
    WithUniforms,
    measure,
)

NORMAL = Posterior(part("density", "normal(p=2)"))
NUTS = part("scheme", "nuts")


def run_on(posterior, budget=1e4, estimator="cesaro", **options):
    return Run(posterior.metered(budget), np.random.default_rng(0), part("estimator", estimator), **options)


def measured(body, posterior=NORMAL, budget=1e4, **options):
    """Measure a sampler whose `run` is this function. Where that returns no outcome, the answer is the origin."""

    class Body(Sampler):
        name = "body"

        def run(self, run):
            return found if isinstance(found := body(run), Outcome) else Outcome(np.zeros(run.p))

    return measure(Body(), posterior, budget=budget, rng=np.random.default_rng(0), **options)


@pytest.mark.parametrize("scheme", ["nuts", "mala", "ubu", "adapted(ubu)", "preconditioned(nuts)"])
def test_a_chain_goes_on_from_where_it_is_put_until_the_budget_ends(scheme):
    run = run_on(oracle("skew"), 2000)
    chain = run.chain(part("scheme", scheme))
    first, step = chain.advance(5), chain.step
    kept = first.copy()
    assert chain.position.tolist() == first[-1].tolist()
    left = run.remaining
    chain.move_to([0.25])
    assert chain.position == pytest.approx([0.25])
    assert left - run.remaining == chain.exact
    assert 100 < len(chain.advance(10**6)) < 2000
    assert (chain.advance(3).shape, chain.step, run.remaining) == ((0, 1), step, pytest.approx(0.5, abs=0.5))
    assert np.array_equal(first, kept)


def test_a_method_that_is_not_one_chain_and_a_transition_among_coupled_chains_are_refused():
    with pytest.raises(Unfit, match=r"romberg\(euler\) is not one chain"):
        run_on(NORMAL).chain(part("scheme", "romberg(euler)"))
    with pytest.raises(Unfit, match=r"Use run\.chain"):
        run_on(NORMAL).chains(NUTS, 0.1)


class Waiting(Transition):
    """Independent uniform points, each held for a time in proportion to the density."""

    name = "waiting"

    @staticmethod
    def advance(posterior, state, random, h, constants):
        time = math.exp(-state.potential[0])
        state.x[0], state.x[1] = 8 * random.uniform() - 4, 8 * random.uniform() - 4
        state.potential[0] = posterior.potential_and_gradient(state.x, state.g)
        return Move(1.0, False, time)


def test_steps_that_differ_in_time_give_rows_that_need_no_weights():
    chain = run_on(NORMAL, 1e6).chain(Waiting(warmup=0))
    rows = [chain.advance(7) for _ in range(6000)]
    assert {len(some) for some in rows} == {7}
    assert np.concatenate(rows).var(axis=0) == pytest.approx([1, 1], abs=0.15)  # Unweighted, it would be 5.3.


def test_thinned_draws_stay_evenly_spaced_and_keep_every_divergence():
    draws = Thinned(most=10)
    for first in range(0, 70, 7):
        positions, moves = np.arange(first, first + 8.0)[:, None], np.ones((4, 7))
        draws.add(Block(0, positions, np.full(7, 0.1), positions[:0], positions[:0], [], moves=moves))
    points, divergences, _ = draws.draws()
    assert points.ravel().tolist() == list(range(0, 70, 8))
    assert divergences.tolist() == [0, *[8] * 7, 14]


def test_children_count_against_their_parent_and_not_one_another():
    run = run_on(NORMAL, 100)
    first, second = run.on(budget=10), run.on(oracle("skew"), budget=1000)
    first.posterior.gradients(np.zeros((4, 2)))
    second.on(budget=50).posterior.gradients(np.zeros((30, 1)))
    assert (run.remaining, first.remaining, second.remaining) == (66, 6, 66)
    with pytest.raises(OverBudget):
        second.posterior.gradients(np.zeros((67, 1)))
    assert len(second.chain(NUTS.model_copy(update={"warmup": 0})).advance(1000)) < 66
    assert run.remaining == 0


FOREIGN = oracle("logistic_2d")
RNG = np.random.default_rng(1)


@pytest.mark.parametrize(
    "work",
    [
        lambda run: measure(NUTS, run.posterior, budget=3000, rng=run.rng),
        lambda run: measure(NUTS, FOREIGN, budget=3000, rng=run.rng),
        lambda run: NUTS.run(Run(FOREIGN, run.rng, run.estimator).on(budget=3000)),
        lambda run: run.posterior.metered().metered().gradients(np.zeros((3000, 2))),
        lambda run: Posterior(run.posterior.model).gradients(np.zeros((3000, 2))),
        lambda run: run.posterior.tempered(0.5).gradients(np.zeros((3000, 2))),
        lambda run: run.charge(measure(NUTS, run.posterior, budget=3000, rng=run.rng).gradients),
        lambda run: (run.posterior.metered().gradients(np.zeros((1000, 2))), run.charge(3000)),
        lambda run: (run.charge(2000), run.posterior.metered().gradients(np.zeros((1000, 2)))),
    ],
)
def test_all_work_inside_a_run_is_counted_once(work):
    assert measured(work).gradients == 3000
    assert measured(work).gradients == 3000


def test_a_nested_budget_cannot_pass_the_runs_own():
    assert measured(lambda run: measure(NUTS, run.posterior, budget=1e6, rng=run.rng)).gradients == 1e4


def test_a_posterior_made_inside_a_run_is_free_of_its_budget_afterwards():
    made = []
    measured(lambda run: made.append(Posterior(run.posterior.model)), budget=1)
    assert made[0].gradients(np.zeros((5, 2))).shape == (5, 2)


def test_an_average_from_a_run_with_another_target_is_refused():
    def own_run(run):
        run.observe(np.zeros(2))
        return NUTS.run(Run(run.posterior, run.rng, run.estimator))

    found = measured(own_run, target=part("observable", "second_moment"))
    assert (found.status, "run.on" in found.message) == ("skipped", True)


def test_a_tempered_potential_is_the_geometric_path():
    posterior, x = Posterior(part("density", "eight_schools")), np.linspace(-1, 1, 10)
    tempered, (potential, gradient) = posterior.tempered(0.3, loc=1, scale=2), posterior.potential_and_gradient(x)
    assert tempered.potential(x) == pytest.approx(0.3 * potential - 0.7 * stats.norm(1, 2).logpdf(x).sum())
    assert tempered.gradient(x) == pytest.approx(0.3 * gradient + 0.7 * (x - 1) / 4)
    assert (tempered.names, tempered.values(x[None]).tolist()) == (posterior.names, posterior.values(x[None]).tolist())


def test_a_wall_has_no_say_at_the_gaussian_end():
    class Wall(Density):
        name = "wall"
        compiled = False

        def dimension(self, data):
            return 1

        @staticmethod
        def potential_and_gradient(x, prepared, out):
            out[0] = math.nan
            return math.inf

    assert Posterior(Wall()).tempered(0).potential_and_gradient([1.0]) == (pytest.approx(1.4189385), [1.0])


def test_weighted_draws_give_their_moments_an_honest_error_and_a_running_estimate():
    def importance(run):
        points = 2 * run.rng.standard_normal((4000, 2))
        log_weights = (points**2).sum(axis=1) / 8 - run.posterior.potentials(points)
        return run.outcome_from(points, log_weights, costs=np.arange(1, 4001))

    found = measured(importance, target="variance", progress=5, draws=500)
    assert found.estimate == pytest.approx([1, 1], abs=0.1)
    assert found.progress["gradients"][[0, -1]] == pytest.approx([10, 4000])
    assert found.progress["estimates"][-1] == pytest.approx(found.estimate)
    assert (found.draws.values.shape, found.draws.weights) == ((500, 2), None)
    assert found.draws.values.var() == pytest.approx(1, abs=0.2)
    # The asymptotic variance of self-normalised importance sampling from N(0, 4 I) is 64 / 49 in two dimensions.
    error = importance(run_on(NORMAL, batches=200)).error
    assert error == pytest.approx([math.sqrt(64 / 49 / 4000)] * 2, rel=0.2)


@pytest.mark.parametrize(
    ("scheme", "gives"), [("nuts", True), ("adapted(ubu)", True), ("romberg(euler)", False), ("multilevel", False)]
)
def test_keeping_draws_changes_no_estimate(scheme, gives):
    plain, kept = (
        measure(part("scheme", scheme), oracle("skew"), budget=2e4, rng=np.random.default_rng(0), draws=draws)
        for draws in (0, 1000)
    )
    assert (plain.estimate, plain.draws) == (kept.estimate, None)
    assert (kept.draws is not None) == gives
    assert not gives or 500 <= len(kept.draws.values) <= 1000


class Saga(Scheme):
    """Euler with one row's fresh gradient at each step, and the last that was seen of each other row."""

    name = "saga"

    def stability(self, curvature):
        return 2 / curvature

    def noise(self):
        return WithUniforms()

    def cost(self, n):
        return 1 / n

    def memory_size(self, n, p):
        return n

    @staticmethod
    def update(posterior, state, noise, h, constants):
        row = int(noise[1] * state.memory.size)
        posterior.minibatch_at(state.x, np.array([row]), state.g)
        slope = state.g[0] - state.memory[row] + state.memory.mean()
        state.memory[row] = state.g[0]
        state.x[0] += math.sqrt(2 * h) * noise[0] - h * slope


def test_a_scheme_can_keep_a_number_for_each_row_and_choose_its_rows():
    posterior = simulated("gaussian", 20, 1)
    found = measure(Saga(step=1e-3), posterior, budget=2e4, rng=np.random.default_rng(0), target="variance")
    assert found.steps == pytest.approx(20 * 2e4, rel=0.01)
    assert found.estimate == pytest.approx([1 / 21], rel=0.08)  # With sgld's noise it would be a fifth larger.
    with pytest.raises(IndexError, match="row"):
        posterior.program.minibatch_at(np.zeros(1), [20], np.zeros(1))


def test_any_scheme_that_takes_minibatches_gets_the_rule_for_their_noise():
    class OwnRule(Saga):
        def natural_step(self, run):
            return super().natural_step(run) / (1 + run.n)

    run = run_on(simulated("gaussian", 20, 1))
    steps = [scheme.natural_step(run) for scheme in (Saga(), OwnRule(), part("scheme", "sgld(batch=1)"))]
    assert steps == pytest.approx([1 / 21 / 21] * 3)


def test_a_set_up_that_passes_the_budget_is_skipped():
    statuses = {
        measure(part("scheme", "sgld_cv(step=1e-3)"), oracle("skew"), budget=budget, rng=RNG, start="zero").status
        for budget in range(1, 30)
    }
    assert statuses == {"skipped", "ok"}


def test_laplace_serves_a_posterior_that_is_not_convex_only_where_it_fits():
    class Unsure(Density):
        """A normal that does not say that it is convex, with a quartic term of this size."""

        name = "unsure"
        size: float

        def dimension(self, data):
            return 1

        def prepare(self, data):
            return self.size

        @staticmethod
        def potential_and_gradient(x, size, out):
            out[0] = (x[0] - 3) / 4 + size * (x[0] - 3) ** 3
            return (x[0] - 3) ** 2 / 8 + size * (x[0] - 3) ** 4 / 4

    near, far = (run_on(Posterior(Unsure(size=size)), 1e5) for size in (0.0, 1.0))
    assert (near.start, near.geometry.sds) == (pytest.approx([3]), pytest.approx([2]))
    assert near.spent < 100
    assert far.geometry.sds == pytest.approx([0.78], rel=0.2)  # by quadrature; the mode's curvature gives 2
    assert far.spent > 1000
