"""`estimate` with a scheme that has no bias: independent copies, in this process or on workers."""

import math
import time

import numpy as np
import pytest
from distributed import LocalCluster

import langbench
from cases import CASES, part
from langbench.answers.estimate.copies import is_bias_free
from langbench.errors import InputError, NoAnswer
from langbench.plugin import Method, Outcome, Unfit

SKEW = CASES["skew"]
SD = math.sqrt(SKEW["variance"][0])
PLUGIN = '''
import math
from langbench.plugin import Scheme, hookimpl


class Plain(Scheme):
    """Euler's scheme, from a file."""

    name = "plain"

    def stability(self, curvature):
        return 2 / curvature

    @staticmethod
    def update(posterior, state, noise, h, constants):
        posterior.gradient(state.x, state.g)
        for j in range(state.x.size):
            state.x[j] += math.sqrt(2 * h) * noise[j] - h * state.g[j]


@hookimpl
def langbench_parts():
    return [Plain]
'''


def estimate(scheme, **options):
    model, prior = (
        f"{SKEW[kind]}({', '.join(f'{key}={value}' for key, value in SKEW[f'{kind}_params'].items())})"
        for kind in ("model", "prior")
    )
    return langbench.estimate(np.array(SKEW["data"]), model, prior, scheme=scheme, **options)


class Lottery(Method):
    """Its mean is zero only if its rare slow runs are counted."""

    name = "lottery"
    bias_free = True
    declines: float = 0.0

    def run(self, run):
        if run.rng.random() < self.declines:
            raise Unfit("the lottery is closed")
        run.posterior.gradient(np.zeros(1))
        if slow := run.rng.random() < 0.2:
            time.sleep(0.001)
        return Outcome(np.array([4.0 if slow else -1.0]))


def test_only_preconditioning_keeps_a_method_free_of_bias():
    schemes = ["unbiased", "adapted(preconditioned(unbiased))", "preconditioned", "romberg(unbiased)", "mala"]
    assert [is_bias_free(part("scheme", scheme)) for scheme in schemes] == [True, True, False, False, False]


@pytest.mark.parametrize("scheme", [None, "euler"])
def test_workers_are_refused_for_a_scheme_with_a_bias(scheme):
    with pytest.raises(InputError, match='--scheme "unbiased'):
        estimate(scheme, workers=2)


@pytest.mark.slow
def test_every_copy_counts_and_a_rare_refusal_does_not_stop_it():
    found = estimate(Lottery(declines=0.01), tolerance=0.05 / SD)
    assert abs(found.mean[0]) < 4 * 0.05
    assert 0.04 < (found.high[0] - found.mean[0]) / 2.15 <= 0.0505
    with pytest.raises(InputError, match="the lottery is closed"):
        estimate(Lottery(declines=0.5))


@pytest.mark.slow
def test_it_needs_no_allowance_for_a_large_step():
    found = estimate("unbiased(euler(step=0.5))", tolerance=0.005)
    assert found.high[0] - found.low[0] < 4.4 * 0.0052 * SD
    assert abs(found.mean[0] - SKEW["mean"][0]) < 4 * 0.005 * SD


@pytest.mark.slow
def test_a_budget_is_spent_on_average_or_is_too_small():
    assert estimate("unbiased(ubu)", budget=5e5).gradients == pytest.approx(5e5, rel=0.15)
    with pytest.raises(InputError, match="too small"):
        estimate("unbiased(ubu)", budget=5e3)


@pytest.mark.slow
def test_a_tolerance_out_of_reach_is_said_so():
    with pytest.raises(NoAnswer, match="1e-06"):
        estimate("unbiased(ubu)", tolerance=1e-6, max_seconds=1)


@pytest.mark.slow
def test_the_answer_does_not_depend_on_where_the_copies_run(tmp_path):
    (tmp_path / "plain.py").write_text(PLUGIN)
    options = {"plugins": [tmp_path / "plain.py"], "tolerance": 0.01}
    here = estimate("unbiased(plain)", **options)
    local = estimate("unbiased(plain)", workers=2, **options)
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, memory_limit=0, **loopback) as cluster:
        remote = estimate("unbiased(plain)", scheduler=cluster.scheduler_address, **options)
    for found in (local, remote):
        assert (found.mean, found.high, found.gradients) == (here.mean, here.high, here.gradients)
