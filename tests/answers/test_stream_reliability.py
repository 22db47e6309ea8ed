"""`stream` on ill-conditioned designs, walls, plateaus and ties: it is right, and says when it may not be."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import truncnorm

import langbench
from cases import part
from langbench.plugin import Online
from support import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore")
slow = pytest.mark.slow
LINEAR, LOGISTIC = "linear_regression", "logistic_regression"


def table(name):
    return pd.read_csv(next(FIXTURES.glob(f"*/{name}.csv")), float_precision="round_trip")


def followed(rows, model, prior="flat", **options):
    state = langbench.stream(model, prior, intercept=model.endswith("regression"), **options)
    state.update(rows)
    return state


@pytest.mark.parametrize("method", [None, pytest.param("restart", marks=slow)])
@pytest.mark.parametrize(
    ("name", "model", "prior", "mean", "sd"),
    [
        ("offset_1e8", LINEAR, "gaussian", -0.024258, 0.010092),
        ("offset_1e9", LINEAR, "gaussian", -0.042835, 0.010539),
        ("offset_1e7_one_column", LINEAR, "gaussian(scale=1e9)", 1.00008, 0.0486),
        ("timestamps", LINEAR, "flat", 0.004912587, 0.00074546),
        ("negative_variance", LINEAR, "gaussian(scale=100)", -0.005506, 0.015673),
        ("total_column", LINEAR, "gaussian(scale=100)", 6.37e-6, 57.735),
        ("outlier_999", LOGISTIC, "flat", -0.0852, 0.0792),
        ("outlier_999999", LOGISTIC, "flat", -0.0850, 0.0792),
        ("outlier_1000000000000", LOGISTIC, "flat", -0.0850, 0.0792),
        ("separated", LOGISTIC, "gaussian(scale=1e4)", 12514, 6542),
        ("ties", "laplace", "flat", 1.40956, 0.29649),
        ("plateau", "logistic", "flat", 5000, 2886),
    ],
)
def test_the_answer_is_right_and_reliable(name, model, prior, mean, sd, method):
    state = followed(table(name), model, prior, method=method)
    assert state.reliable is True
    assert state.mean[0] == pytest.approx(mean, abs=0.03 * sd)
    assert state.sd[0] == pytest.approx(sd, rel=0.05)


def test_a_wall_that_arrives_late_is_noticed():
    """At the estimate the new row has no gradient and no curvature, yet it cuts off a quarter of the posterior."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=300), rng.random(300) < 0.5])
    rows = np.vstack([rows, rows * [-1, 1], [[1.0, 1.0]] * 18])  # Only the last rows pull the slope from zero.
    state = followed(rows[rng.permutation(len(rows))], LOGISTIC)
    before = state.mean[0] / state.sd[0]
    assert 0.3 < before < 1.2
    state.update([1e9, 1.0])
    wall = truncnorm(-before, np.inf, loc=before)
    assert state.reliable
    assert state.mean[0] / state.sd[0] == pytest.approx(wall.mean() / wall.std(), abs=0.05)


@pytest.mark.parametrize("seed", [0, 1, pytest.param(2, marks=slow), pytest.param(3, marks=slow)])
@pytest.mark.parametrize("model", [LINEAR, LOGISTIC])
def test_shifting_or_scaling_a_column_moves_the_answer_as_the_algebra_says(model, seed):
    rng = np.random.default_rng(seed)
    rows = part("model", model).simulate(rng, np.array([0.7, -0.4]), [40, 400][seed % 2])
    rows[:, :2] = np.round(rows[:, :2] * 1024) / 1024  # so that a shift loses no digit
    plain, shift = followed(rows, model), [1e10, -1e10, 3e5, 1e8][seed]
    for offset, factor in [(shift, 1.0), (0.0, 1e-8), (0.0, 1e8)]:
        moved = followed(rows * [factor, 1, 1] + [offset, 0, 0], model)
        slopes = moved.mean[:2] * [factor, 1]
        assert moved.reliable
        assert (np.abs([*slopes, moved.mean[2] + offset * slopes[0]] - plain.mean) < 0.02 * plain.sd).all()
        assert moved.sd[:2] * [factor, 1] == pytest.approx(plain.sd[:2], rel=0.02)


def test_an_answer_that_float64_cannot_hold_is_not_reliable():
    assert not followed(1e16 + 2.0 * np.arange(9)[:, None], "logistic").reliable


def test_a_method_that_does_not_vouch_is_not_reliable():
    class Average(Online):
        name = "average"
        vouches: bool

        def follow(self, feed):
            while True:
                if self.vouches:
                    feed.reliable = feed.n > 2
                yield feed.data.mean(axis=0), np.full(feed.p, feed.n**-0.5)

    rows = np.ones((3, 1))
    assert followed(rows, "gaussian", method=Average(vouches=True)).reliable
    assert not followed(rows[:2], "gaussian", method=Average(vouches=True)).reliable
    assert not followed(rows, "gaussian", method=Average(vouches=False)).reliable


@slow
def test_the_euler_baseline_keeps_its_precision_and_does_not_vouch():
    state = followed(table("offset_1e9"), LINEAR, "gaussian", method="warm_euler(steps=400)")
    assert not state.reliable
    assert state.mean[0] == pytest.approx(-0.042835, abs=0.4 * 0.010539)
    assert state.sd[0] == pytest.approx(0.010539, rel=0.2)
