"""The step that halves itself, and the sampler that is made of it."""

import math

import numpy as np
import pytest
from scipy import stats

from cases import estimates, part
from langbench.plugin import Posterior, halving_leapfrog, hamiltonian


class Plain:
    """A posterior in one dimension that counts its gradients: a normal, with a wall below `wall`."""

    def __init__(self, curvature, wall=-math.inf):
        self.curvature, self.wall, self.calls = curvature, wall, 0

    def potential_and_gradient(self, x, out):
        self.calls += 1
        out[0] = self.curvature * x[0]
        return self.curvature * x[0] ** 2 / 2 if x[0] > self.wall else math.inf


def step(posterior, x, v, halvings=10, most=10**6):
    point = tuple(np.array([[x], [v], [posterior.curvature * x]]))
    start = posterior.curvature * x**2 / 2
    potential, cost = halving_leapfrog(posterior, point, start, 1.0, 0.5, halvings, most, np.empty((3, 1)))
    return potential, cost, point[0][0], point[1][0]


def test_a_step_that_succeeds_keeps_the_energy_and_can_be_undone():
    rng, halved, failed = np.random.default_rng(0), 0, 0
    for curvature in np.geomspace(0.1, 1e4, 200):
        posterior, (z, v) = Plain(curvature), rng.standard_normal(2)
        x = z / math.sqrt(curvature)
        potential, cost, y, w = step(posterior, x, v)
        assert cost == posterior.calls
        if potential == math.inf:
            failed += 1
            continue
        halved += cost > 1
        assert abs(hamiltonian(potential, np.array([w])) - (z**2 + v**2) / 2) <= 0.5
        back, _, *point = step(posterior, y, -w)
        assert (back, *point) == pytest.approx((z**2 / 2, x, -v), abs=1e-8)
    assert halved > 100
    assert 0 < failed < 50


def test_too_few_halvings_are_a_divergence():
    assert math.isnan(step(Plain(1e4), 0.01, 1.0, halvings=3)[0])


def test_a_wall_ends_the_step_at_once_and_is_no_divergence():
    assert step(Plain(1.0, wall=0.0), 0.1, -1.0)[:2] == (math.inf, 1)


@pytest.mark.parametrize("most", [0, 1, 5, 40])
def test_it_keeps_to_its_gradients(most):
    potential, cost, *_ = step(Plain(1e4), 0.01, 1.0, most=most)
    assert potential == math.inf
    assert cost <= most


@pytest.mark.slow
def test_walnuts_gives_the_neck_of_a_funnel_its_mass():
    funnel, below = Posterior(part("density", "funnel(p=3)")), part("observable", "cdf(at=-5)")
    neck = estimates("walnuts", funnel, 4e5, 24, target=below)[:, 0]
    error = neck.std(ddof=1) / math.sqrt(len(neck))
    assert abs(neck.mean() - stats.norm.cdf(-5 / 3)) < 4 * error < 0.02
