import math

import numpy as np
import pytest
from scipy import stats

from langbench.kernels.random_stream import layer_edges, random_stream


def test_the_layers_have_equal_areas_and_end_at_the_peak():
    edges = layer_edges()
    areas = edges[1:-1] * np.diff(np.exp(-(edges[1:] ** 2) / 2))
    assert areas == pytest.approx(edges[0] * math.exp(-(edges[1] ** 2) / 2), rel=1e-8)


def test_a_transitions_normals_are_right_in_the_middle_the_wedges_and_the_tail():
    stream, draws = random_stream(np.random.default_rng(1)), np.empty(4_000_000)
    cuts = np.array([-np.inf, -4.5, -4.04, -3.5, *np.linspace(-3, 3, 61), 3.5, 4.04, 4.5, np.inf])
    counts, fourth = np.zeros(cuts.size - 1), 0.0
    for _ in range(10):
        stream.normals(draws)
        counts += np.histogram(draws, cuts)[0]
        fourth += np.square(np.square(draws)).mean() / 10
    wanted = np.diff(stats.norm.cdf(cuts)) * counts.sum()
    assert np.abs((counts - wanted) / np.sqrt(wanted)).max() < 4
    assert abs(fourth - 3) < 4 * math.sqrt(96 / counts.sum())
    for power in (1, 2):
        assert abs(np.corrcoef(draws[1:] ** power, draws[:-1] ** power)[0, 1]) < 4 / math.sqrt(draws.size)


def test_the_numbers_do_not_depend_on_how_many_are_asked_for_at_once():
    whole, pieces = np.empty(3000), np.empty((1000, 3))
    random_stream(np.random.default_rng(2)).normals(whole)
    stream = random_stream(np.random.default_rng(2))
    for row in pieces:
        stream.normals(row)
    assert (pieces.ravel() == whole).all()
