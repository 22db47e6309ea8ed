"""What a transition's kernel may call and return, compiled or not."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

from cases import part
from langbench.chains.core_hmc import CoreHmc
from langbench.chains.transitions import StepTuning, TransitionChain
from langbench.plugin import Move, Posterior, Transition, leapfrog, metropolis


def short(posterior, state, random, h, constants):
    posterior.gradient(state.x, state.g)
    return Move(0.25) if h > 0 else Move(0, True)


def named(posterior, state, random, h, constants):
    posterior.gradient(state.x, state.g)
    return Move(0.25, energy=7.0, tuning=0.75) if h > 0 else Move(0.0, False, 1.0)


def plain(posterior, state, random, h, constants):
    posterior.gradient(state.x, state.g)
    return 0.25, False, 1.0


def unpacked(posterior, state, random, h, constants):
    potential = posterior.potential_and_gradient(state.x, state.g)
    acceptance, divergent, time = metropolis(state, random, state.x, state.g, potential, math.log(4))
    return Move(acceptance, divergent, time)


@pytest.mark.parametrize("is_compiled", [True, False])
@pytest.mark.parametrize(
    ("kernel", "tuning", "energy"),
    [(short, 0.25, math.nan), (named, 0.75, 7.0), (plain, 0.25, math.nan), (unpacked, 0.25, math.nan)],
)
def test_each_form_is_recorded_and_tunes_the_step(kernel, tuning, energy, is_compiled):
    class Stay(Transition):
        """Stay."""

        name, advance, compiled = "stay", staticmethod(kernel), is_compiled

    posterior = Posterior(part("density", "normal(p=2)")).metered(10)
    chain = TransitionChain(posterior, Stay(), np.zeros(2), np.random.default_rng(0))
    (taken,) = chain.advance(math.inf, 1, StepTuning(acceptance=0.5, gain=1.0))
    found = taken.acceptances[0], taken.divergent[0], taken.times[0], taken.energies[0]
    assert found == pytest.approx((0.25, 0, 1, energy), nan_ok=True)
    assert chain.step == pytest.approx(math.exp(tuning - 0.5))


def test_a_copy_keeps_what_is_read_by_name():
    move = pickle.loads(pickle.dumps(Move(0.5, energy=2.0)))
    assert (*move, move.energy) == (0.5, False, 1.0, 2.0)


@pytest.mark.parametrize("steps", [1, 7])
def test_leapfrog_is_the_known_linear_map_on_a_normal(steps):
    h, posterior = 0.3, Posterior(part("density", "normal(p=1)")).metered(100)
    one_step = np.array([[1 - h**2 / 2, h], [-h * (1 - h**2 / 4), 1 - h**2 / 2]])
    x, momentum = np.linalg.matrix_power(one_step, steps) @ [1.0, -0.5]
    y, v, g = np.array([[1.0], [-0.5], [1.0]])
    potential = leapfrog(posterior.program, y, v, g, h, steps)
    assert (*y, *v, *g, potential) == pytest.approx((x, momentum, x, x**2 / 2))
    assert posterior.meter.spent == steps


def first_steps(transition):
    posterior = Posterior(part("density", "normal(p=3, condition=1)")).metered(1e6)
    chain = TransitionChain(posterior, transition, np.ones(3), np.random.default_rng(0))
    return next(chain.advance(math.inf, 2000))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hmc", "malt", "nuts", "core"])
def test_the_energy_is_the_potential_plus_that_of_a_fresh_momentum(name):
    taken = first_steps(CoreHmc() if name == "core" else part("scheme", name))
    assert stats.kstest(2 * (taken.energies - taken.potentials), stats.chi2(3).cdf).pvalue > 1e-3


@pytest.mark.slow
def test_mclmc_accepts_every_step_and_has_no_hamiltonian():
    taken = first_steps(part("scheme", "mclmc"))
    assert (taken.acceptances == 1).all()
    assert np.isnan(taken.energies).all()
