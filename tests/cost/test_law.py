"""The law's score and its diagnosis, on draws whose law is known."""

import json

import numpy as np
import pytest
from scipy.stats import cauchy, norm

from langbench.plugin import Quantiles
from langbench_standard.studies.cost.law.diagnosis import diagnosis
from langbench_standard.studies.cost.law.score import LEVELS, Scores, TrueLaw
from langbench_standard.studies.cost.law.sketch import Sketch


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def truth(points, p=1, probabilities=LEVELS, error=0.0):
    arrays = (np.zeros((5, p)) + np.reshape(each, (-1, 1)) for each in (points, probabilities, error))
    return TrueLaw([f"x{j}" for j in range(p)], np.arange(p), LEVELS, *arrays)


def scores(runs, law, weights=None):
    stored = [json.loads(json.dumps(Sketch.of(draws, weights).stored())) for draws in runs]
    return Scores.of(stored, [law] * len(runs))


def columns(runs, law):
    return scores(runs, law).columns(np.zeros(len(runs)))


@pytest.mark.parametrize("count", [1, 30, 300, 3000])
@pytest.mark.parametrize("law", [norm, cauchy])
def test_the_sketch_gives_the_score_of_the_draws_themselves(rng, count, law):
    runs, points = law.rvs(size=(8, count, 50), random_state=rng), law.ppf(LEVELS)
    shares = (runs[..., None] <= points).mean(axis=1)
    direct = np.mean((shares - LEVELS) ** 2 / (LEVELS * (1 - LEVELS)))
    assert columns(runs, truth(points, 50))["law_b2_avg"] == pytest.approx(direct, rel=0.03)
    assert direct == pytest.approx(1 / count, rel=0.25)


@pytest.mark.parametrize("change", [lambda x: 1e12 + x, lambda x: 1e-200 * x, lambda x: np.exp(9 * x)])
def test_a_monotone_change_leaves_the_score_alone(rng, change):
    runs, points = rng.normal(0, 1.3, (8, 1000, 1)), norm.ppf(LEVELS)
    changed, plain = columns(change(runs), truth(change(points))), columns(runs, truth(points))
    assert changed["law_b2_max"] == pytest.approx(plain["law_b2_max"], rel=0.05)


def test_atoms_are_scored_at_their_own_probabilities_and_a_constant_not_at_all(rng):
    draws = np.column_stack([np.where(np.arange(1000) < 417, 0.1, 0.7), np.ones(1000)])
    known = Quantiles.from_draws(np.column_stack([np.repeat([0.1, 0.7], [3, 7]), np.ones(10)]))
    law = TrueLaw(["a", "b"], np.arange(2), known.levels, known.points, known.probabilities, 0 * known.error)
    assert scores([draws], law).by_value == pytest.approx([0.117**2 / 0.21, np.nan], rel=1e-5, nan_ok=True)


def test_weights_count_as_repeats(rng):
    draws, repeats, law = rng.normal(size=(20, 1)), rng.integers(2, 4, 20), truth(norm.ppf(LEVELS))
    weighted, repeated = scores([draws], law, repeats / repeats.sum()), scores([draws.repeat(repeats, axis=0)], law)
    assert weighted.shares == pytest.approx(repeated.shares, abs=1e-6)


def test_draws_that_are_nan_count_against_the_run(rng):
    draws = rng.normal(size=(4, 1000, 1))
    draws[:, ::2] = np.nan
    assert columns(draws, truth(norm.ppf(LEVELS)))["law_b2_max"] > 0.5


def test_the_references_share_is_subtracted(rng):
    error, found = np.sqrt(LEVELS * (1 - LEVELS) / 200), []
    for _ in range(100):
        points = np.quantile(rng.normal(size=200), LEVELS, method="weibull")
        found.append(scores(rng.normal(size=(2, 50, 1)), truth(points, error=error)).by_value)
    assert np.mean(found) == pytest.approx(1 / 50, rel=0.17)


@pytest.mark.parametrize(("runs", "count"), [(2, 30), (4, 5), (8, 30)])
def test_exact_draws_are_seldom_found_at_fault(rng, runs, count):
    law = truth(norm.ppf(LEVELS), 5)
    found = [diagnosis(scores(rng.normal(size=(runs, count, 5)), law)) for _ in range(100)]
    assert sum(not text.startswith("too few effective draws") for text in found) <= 3
