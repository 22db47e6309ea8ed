"""A sample of the benchmark of hard posteriors: one of each family."""

import sys
from functools import cache

import numpy as np
import pytest
from scipy.special import softmax

import langbench
from support import ROOT

sys.path.append(str(ROOT))
from benchmarks.hard.families import Cauchy, generate
from benchmarks.hard_posteriors import COMMANDS, judge

case_of = cache(generate)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("index", [0, 1, 2, 3, 4, *(pytest.param(k, marks=pytest.mark.slow) for k in (5, 6, 7))])
def test_the_answer_is_right_or_declined(command, index):
    found = judge(command, case_of(index), index)
    assert found.excess <= 1
    assert not (found.declined and case_of(index).convex)


def test_a_wall_at_the_kink_of_the_prior_is_resolved():
    case = case_of(1143)
    found = langbench.reference(case.rows, case.model, case.prior)
    assert found.mean[0] == pytest.approx(-0.1080290006616, abs=1e-11)  # by QUADPACK, on panels that shrink to the wall


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the residuals")
@pytest.mark.parametrize("gap", [142, 1e5])
def test_a_second_mode_at_a_far_cluster_of_rows_is_weighed(gap):
    rows = np.repeat([[0.0], [gap]], 10, axis=0) + 0.3 * np.random.default_rng(0).normal(size=(20, 1))
    found = langbench.reference(rows, Cauchy(), "gaussian(scale=1e6)")
    grid = (np.array([0, gap])[:, None] + np.linspace(-3, 3, 601)).ravel()
    mean = softmax(-np.log1p((rows - grid) ** 2).sum(axis=0) - (grid / 1e6) ** 2 / 2) @ grid
    assert "2 modes" in found.method
    assert abs(found.mean[0] - mean) < 4 * found.error[0] < 0.005 * gap
