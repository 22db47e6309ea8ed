"""The warm-up from draws, where it is easiest to derail, and the decisions that it is made of."""

import math

import numpy as np
import pytest

from cases import part
from langbench.plugin import Density, Posterior, measure
from langbench.warmup.descent import descend
from langbench.warmup.schedule import Schedule, progress, restarted_step, window_length


class Bounded(Density):
    """Poisson counts of 20 with the log rate 40 tanh(x), beside a bounded parameter that has only its Jacobian."""

    name = "bounded"

    def dimension(self, data):
        return 2

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        rate = 40 * math.tanh(x[0])
        out[0], out[1] = (math.exp(rate) - 20) * 40 / math.cosh(x[0]) ** 2 + 2 * math.tanh(x[0]), 2 * math.tanh(x[1])
        return math.exp(rate) - 20 * rate + 2 * math.log(math.cosh(x[0]) * math.cosh(x[1]))


class Scales(Density):
    name = "scales"

    def dimension(self, data):
        return 2

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[0], out[1] = x[0] * 1e16, x[1] * 1e-16
        return (x[0] * out[0] + x[1] * out[1]) / 2


def descended(posterior, x, most=300):
    return descend(posterior, x, *posterior.potential_and_gradient(x), most)


def test_a_start_on_a_wall_comes_down_and_leaves_the_gentle_coordinates_alone():
    posterior = Posterior(Bounded()).metered()
    lower = descended(posterior, np.array([1.5, 0.7]))
    assert 40 * math.tanh(lower[0]) == pytest.approx(3, abs=2)
    assert (lower[1], posterior.meter.spent < 40) == (0.7, True)


def test_an_ordinary_start_costs_nothing_and_a_descent_stops_above_a_funnels_neck():
    funnel, start = Posterior(part("density", "funnel(p=10)")).metered(), np.ones(10)
    assert (descended(funnel, start) is start, funnel.meter.spent) == (True, 1)
    assert descended(funnel, np.append(-8.0, np.ones(9)))[0] > -8  # The mode is at -40.


@pytest.mark.parametrize("scheme", ["nuts", "mams"])
@pytest.mark.parametrize("seed", range(3))
def test_walls_and_scales_far_apart_do_not_derail_it(scheme, seed):
    def variances(density, **options):
        rng, method = np.random.default_rng(seed), part("scheme", scheme)
        return measure(method, Posterior(density), budget=3e4, rng=rng, target="variance", **options).estimate

    # The log of a gamma variable of shape 20 has the variance 0.0513, and x[1] has the logistic law of scale 1/2.
    assert variances(Bounded(), start=[1.5, 0.7]) == pytest.approx([0.0513 / 39.8**2, math.pi**2 / 12], rel=0.2)
    assert variances(Scales()) == pytest.approx([1e-16, 1e16], rel=0.2, abs=0)


def test_windows_grow_by_a_third_and_end_where_the_metric_is_fixed():
    assert [window_length(steps, steps, 0.1, 0.85) for steps in (0, 9, 300)] == [3, 3, 100]
    assert window_length(800, 800, 0.8, 0.85) == 50


def test_a_warm_up_ends_at_its_cap_or_once_it_has_its_steps_and_its_least_share():
    schedule = Schedule.within(1e5)
    assert [progress(schedule, *done) for done in ((25_000, 1), (2000, 600), (1000, 9000), (3000, 300))] == [
        1,
        1,
        0.5,
        0.5,
    ]


def test_only_a_large_change_of_the_gradients_moves_the_step_and_not_far_below_the_first():
    assert [restarted_step(0.5, 1.0, 1.0, new) for new in (0.3, 3.0, 0.01, 100.0, 0.0)] == [0.5, 0.5, 5.0, 0.3, 0.5]
