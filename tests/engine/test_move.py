"""What a transition's kernel may return, compiled or not."""

import math
import pickle

import numpy as np
import pytest

from cases import part
from langbench.chains.transitions import StepTuning, TransitionChain
from langbench.plugin import Move, Posterior, Transition, metropolis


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
