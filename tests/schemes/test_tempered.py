"""Parallel tempering, and the compiled loop over chains that it runs on."""

import math

import numpy as np
import pytest

from cases import part
from langbench.plugin import Density, Posterior, Run, measure
from langbench_standard.schemes.mala import Mala
from langbench_standard.schemes.tempered.ladder import first_ladder, next_ladder
from langbench_standard.schemes.tempered.method import Tempered

FAR = Posterior(part("density", "mixture(p=2, gap=10, weight=0.2)"))


class PythonMala(Mala):
    """Its `begin` cannot be compiled, so each move goes through Python."""

    name = "python_mala"

    def begin(self, posterior, state, rng):
        super().begin(posterior, state, rng)


class HalfNormal(Density):
    name = "half_normal"

    def dimension(self, data):
        return 1

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0] = x[0]
        return x[0] ** 2 / 2 if x[0] > 0 else math.inf


def once(method, posterior, budget):
    return measure(method, posterior, budget=budget, rng=np.random.default_rng(0))


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["hmc", "adapted(nuts, metric='dense')", "mala", PythonMala()], ids=str)
def test_it_weighs_far_modes_and_finds_log_z(scheme):
    found = once(Tempered(scheme=part("scheme", scheme) if isinstance(scheme, str) else scheme), FAR, 2e5)
    # Each round trip draws a mode anew, and the modes are 10 apart.
    assert found.estimate == pytest.approx([8, 8], abs=4 * 10 * math.sqrt(0.16 / found.extras["round_trips"]))
    assert found.extras["round_trips"] > 200
    assert found.extras["log_z"] == pytest.approx(math.log(4 * math.pi), abs=0.1)
    assert 0.999 * 2e5 < found.gradients <= 2e5
    assert 0.5 < found.acceptance < 0.95


@pytest.mark.slow
def test_log_z_allows_for_the_part_of_the_gaussian_that_is_behind_a_wall():
    found = once(Tempered(scheme=part("scheme", "nuts"), loc=0, scale=2), Posterior(HalfNormal()), 1e5)
    assert found.extras["log_z"] == pytest.approx(math.log(math.pi / 2) / 2, abs=0.12)  # Four standard errors.


@pytest.mark.slow
def test_the_barrier_between_two_gaussians_is_the_published_one():
    found = once(Tempered(chains=8, loc=-6, scale=1), Posterior(part("density", "normal(p=1)")), 1e5)
    assert found.extras["barrier"] == pytest.approx(3.15, abs=0.1)


@pytest.mark.parametrize("scheme", ["ubu", "mclmc", "adapted(euler)"])
def test_an_unadjusted_scheme_is_refused(scheme):
    found = once(part("scheme", f"tempered({scheme})"), FAR, 1e5)
    assert (found.status, found.gradients) == ("skipped", 0)
    assert "needs an exact scheme" in found.message


def test_the_ladder_evens_the_rejections_out():
    assert first_ladder(np.full(4, 3.0), 3) == pytest.approx([0, 0.25, 1])  # precisions of 1, 3 and 9
    even = np.linspace(0, 1, 5)
    assert next_ladder(even, np.full(4, 0.3), 5) == pytest.approx(even)
    crowded = next_ladder(even, np.array([1.0, 0, 0, 0]), None)
    assert (len(crowded), crowded[-2] < 0.25) == (6, True)


def rotate(posterior, swept, random, seen):
    seen[swept.round] = swept.potentials[0] - posterior.potential(swept.positions[0])
    swept.positions[1, 0] = 100.0


@pytest.mark.slow
def test_a_sweep_reports_potentials_moves_chains_and_keeps_to_the_budget():
    run = Run(FAR.metered(2e4), np.random.default_rng(0), part("estimator", "cesaro"))
    chains, seen = [run.chain(part("scheme", name), budget=4000) for name in ("hmc", "mala")], np.ones(10**5)
    assert run.sweep(chains, rotate, seen, 5, cost=1) == 5
    assert chains[1].position[0] == pytest.approx(100)
    done = run.sweep(chains, rotate, seen, 10**5, cost=1)
    assert np.abs(seen[:done]).max() < 1e-9
    assert 0 <= run.remaining < 10
