"""The randomised multilevel sum: no bias, the cost that was asked for, and a reason where it cannot work."""

import math

import numpy as np
import pytest

from cases import CASES, estimates, once, oracle, part
from langbench.plugin import Noise, Posterior, Run, measure
from langbench_standard.schemes.euler import Euler
from langbench_standard.schemes.unbiased.allocation import LEVELS, Allocation, allocate
from langbench_standard.schemes.unbiased.method import Unbiased, randomised_sum
from langbench_standard.schemes.unbiased.pilot import Pilot

SKEW = CASES["skew"]


def standard_errors_off(found, truth):
    return np.abs(found.mean(axis=0) - truth) / (found.std(axis=0, ddof=1) / math.sqrt(len(found)))


@pytest.mark.parametrize("steps", [300, 1e4, 1e9])
@pytest.mark.parametrize("decay", [2.5, 4.0, 6.0])
def test_the_expected_cost_is_the_budget_and_every_level_has_a_chance(steps, decay):
    plan = allocate(Pilot(np.zeros(1), 3.0, (6.0, 0.2, 0.04), (0.0, 1e-3, 3e-4), decay), 1, steps)
    lengths = [plan.window + plan.burn_in + level * plan.head_start for level in range(LEVELS)]
    costs = [lengths[0], *(lengths[level] * (2**level + 2 ** (level - 1)) for level in range(1, LEVELS))]
    assert plan.counts @ costs == pytest.approx(steps)
    assert 2 < plan.counts[-2] / plan.counts[-1] < decay


@pytest.mark.slow
def test_the_sum_forgets_a_start_that_its_first_level_does_not():
    run = Run(oracle("skew").metered(), np.random.default_rng(0), part("estimator", "cesaro"), batches=2)
    scheme, sd = Euler(), math.sqrt(SKEW["variance"][0])
    start = run.chains(scheme, 0.4, start=np.array(SKEW["mean"]) + 5 * sd).state()
    whole, first = (
        randomised_sum(run, scheme, 0.4, start, Allocation(8, 2, 5, counts), 1500)
        for counts in (2.0 * 2.8 ** -np.arange(LEVELS), np.array([2.0]))
    )
    assert abs(whole.mean - SKEW["mean"]) < 4 * whole.error < 0.15 * sd
    assert abs(first.mean - SKEW["mean"]) > 0.3 * sd


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheme", "estimator", "target"),
    [
        ("unbiased(euler(step=0.4))", "cesaro", "mean"),
        ("unbiased(euler(step=0.4))", "control_variate", "variance"),
        ("preconditioned(unbiased(ubu(step=1.3)))", "cesaro", "variance"),
    ],
)
def test_it_has_no_bias_where_its_scheme_has(scheme, estimator, target):
    found, plain = (
        estimates(each, oracle("skew"), 8000, 200, estimator=estimator, target=target)
        for each in (scheme, scheme.replace("unbiased(", "").replace(")", "", 1))
    )
    assert standard_errors_off(found, SKEW[target]) < 4 < standard_errors_off(plain, SKEW[target])


@pytest.mark.slow
def test_it_runs_under_a_metric_from_draws():
    found = estimates("adapted(unbiased(ubu), warmup=500)", oracle("skew"), 3e4, 24, target="variance")
    assert standard_errors_off(found, SKEW["variance"]) < 4


@pytest.mark.slow
def test_it_averages_an_observable_that_jumps():
    normal, target = Posterior(part("density", "normal(p=2)")), part("observable", "cdf(at=1)")
    found = estimates("unbiased(euler)", normal, 1e4, 100, target=target)
    assert (standard_errors_off(found, (1 + math.erf(0.5**0.5)) / 2) < 4).all()


@pytest.mark.slow
def test_its_mean_cost_is_the_budget_and_its_levels_account_for_most_of_it():
    runs = [once("unbiased(ubu)", oracle("skew"), 5000, seed) for seed in range(200)]
    spent = np.array([run.gradients for run in runs])
    assert spent.mean() == pytest.approx(5000, rel=0.1)
    assert spent.min() < 5000 < spent.max()
    assert 0.8 < np.mean([sum(level.gradients for level in run.levels) for run in runs]) / spent.mean() < 1


class Unrelated(Noise):
    def merge(self, first, second, step, rng):
        return rng.standard_normal(first.shape)


class Leaky(Noise):
    """A share of the coarse noise, in proportion to the root of the step, is new: the strong order is 1/4."""

    def merge(self, first, second, step, rng):
        share = 0.1 * math.sqrt(step)
        return math.sqrt((1 - share) / 2) * (first + second) + math.sqrt(share) * rng.standard_normal(first.shape)


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "reason"), [(Unrelated, "do not contract"), (Leaky, "fall only")])
def test_it_declines_a_coupling_that_would_give_an_infinite_variance(noise, reason):
    class Faulty(Euler):
        name = "faulty"

        def noise(self):
            return noise()

    normal = Posterior(part("density", "normal(p=10)"))
    run = measure(Unbiased(scheme=Faulty(step=0.05)), normal, budget=1e6, rng=np.random.default_rng(0))
    assert (run.status, run.estimate) == ("skipped", None)
    assert reason in run.message


@pytest.mark.slow
def test_it_declines_where_the_dynamics_are_chaotic():
    posterior = Posterior(part("density", "mixture(p=1, gap=4)"))
    reasons = [once("unbiased(ubu(friction=0.01))", posterior, 5e6, seed).message for seed in range(2)]
    assert all("do not contract" in reason for reason in reasons)
