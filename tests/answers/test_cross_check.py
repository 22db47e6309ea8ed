"""On a posterior that is not known to be convex, a named method must agree with the tested chains, and not diverge."""

from dataclasses import replace

import numpy as np
import pytest

import langbench
from cases import part
from langbench.plugin import Density, Method, Move, Transition, metropolis


class Bell(Density):
    """A standard normal that does not say that it is convex."""

    name = "bell"

    def dimension(self, data):
        return 1

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0] = x[0]
        return x[0] ** 2 / 2


class Shifted(Method):
    name = "shifted"
    scheme: Method
    by: float = 0.0

    def run(self, run):
        outcome = self.scheme.run(run)
        return replace(outcome, mean=outcome.mean + self.by)


class Walk(Transition):
    """A random walk that is tuned to h = 1. If h is over `safe`, it calls one step in a hundred divergent."""

    name = "walk"
    safe: float = np.inf

    def workspace(self, p, rng):
        return np.empty(p), np.empty(p)

    def constants(self):
        return self.safe

    @staticmethod
    def advance(posterior, state, random, h, safe):
        y, g = state.own
        random.normals(y)
        y[0] = state.x[0] + 2 * y[0]
        potential = posterior.potential_and_gradient(y, g)
        metropolis(state, random, y, g, potential, potential - state.potential[0])
        return Move(1 / (1 + h / 4), h > safe and random.uniform() < 0.01, 1.0)


def estimate(method):
    return langbench.estimate(density=Bell(), scheme=method, tolerance=0.03)


def test_a_named_method_must_agree_with_the_tested_chains():
    assert abs(estimate(Shifted(scheme=part("scheme", "nuts"))).mean[0]) < 0.12
    with pytest.raises(langbench.NoAnswer, match=r"tested chains of nuts disagree about x\[1\]"):
        estimate(Shifted(scheme=part("scheme", "nuts"), by=0.4))


def test_a_named_method_that_diverges_gives_no_answer():
    with pytest.raises(langbench.NoAnswer, match="steps diverged"):
        estimate(Shifted(scheme=Walk(safe=0)))


def test_a_tuned_step_is_halved_until_it_no_longer_diverges():
    found = estimate(Shifted(scheme=Walk(safe=0.4)))
    assert "step=0.2" in found.method
    assert abs(found.mean[0]) < 0.12
