"""Separate modes are found, counted and weighed, and the masses' errors are in the answer's."""

import math
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

import langbench
from cases import part
from langbench.chains.core_hmc import CoreHmc
from langbench.ensemble import search
from langbench.ensemble.long_chains import LongChains
from langbench.ensemble.masses import Bridge, Student, mass_bounds
from langbench.ensemble.partition import sharers
from langbench.ensemble.starts import Start, has_fallen, is_drifting, may_be_correlated, reaches, warm_start, with_mass
from langbench.ensemble.threads import Threads
from langbench.ensemble.tuning import tune_ensemble
from langbench.ensemble.weighing import Weighed
from langbench.plugin import Density, Posterior, Truth
from langbench.target.metric import Diagonal, LowRank
from langbench.target.observed import Observed
from support import ROOT

sys.path.append(str(ROOT))
from benchmarks.hard.modes import SkewMixture, generate
from benchmarks.hard_posteriors import judge

ONE = np.ones(1)


def mixture(centres, weights, stretches=None):
    """Unit normals, each stretched along the diagonal."""
    count, p = np.shape(centres)
    data = {"centres": centres, "weights": weights, "scales": np.ones((count, p)), "skews": np.ones(count)}
    return data | {"axes": np.full((count, p), p**-0.5), "stretches": stretches or np.ones(count)}


def posterior_of(*arguments):
    return Posterior(SkewMixture(), None, mixture(*arguments))


def start_at(x, least=0.0, most=0.0):
    return Start(np.array([[x]]), np.zeros((1, 1)), 1.0, 0.0, Diagonal(x * ONE, ONE), least, most)


class Ripples(Density):
    """Each coordinate has deep modes at the whole numbers, under a normal envelope."""

    name = "ripples"

    def dimension(self, data):
        return 6

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[:] = x + 40 * math.pi * np.sin(2 * math.pi * x)
        return (x * x / 2 - 20 * np.cos(2 * math.pi * x)).sum()


def test_the_bridge_finds_a_mass_within_its_error_from_a_law_that_fits_badly():
    posterior, rng = posterior_of([[0.0] * 5], [1.0]), np.random.default_rng(0)
    log_z, law = 2.5 * math.log(math.pi / 2), Student(Diagonal(np.full(5, 0.5), np.full(5, 1.7)), 5, 8.0)
    scores = []
    for _ in range(100):
        points = rng.standard_normal((1000, 5))
        potentials, bridge = posterior.potentials(points), Bridge(law, posterior, points[:50], rng)
        along = bridge.along_chains(points, potentials)
        found, error = bridge.log_mass(along.mean(), along.std() / 1000**0.5, 1000)
        scores.append((found - log_z) / error)
    assert abs(np.mean(scores)) < 0.35
    assert np.std(scores) == pytest.approx(1, abs=0.25)
    least, most = mass_bounds(law, posterior, points, potentials, rng)
    assert least - 1 < log_z < most


def test_the_shares_add_up_to_the_posterior_and_have_their_own_gradients():
    posterior, points = posterior_of([[0.0, 0.0], [3.0, 1.0]], [0.4, 0.6]), np.random.default_rng(0).normal(size=(5, 2))
    low_rank = LowRank(np.array([1.0, 0.0]), np.array([1.0, 2.0]), np.array([[0.6, 0.8]]), 3 * ONE)
    laws = [Student(metric, 2, 4.0) for metric in (Diagonal(-np.ones(2), np.ones(2)), low_rank, low_rank.dense())]
    parts = [share(posterior) for share in sharers(laws, [0.0, 1.0, 2.0])]
    logs = np.array([law.log_density(points) + k for k, law in enumerate(laws)])
    for share, log_share in zip(parts, logs - logsumexp(logs, axis=0), strict=True):
        assert share.potentials(points) == pytest.approx(posterior.potentials(points) - log_share)
        slopes = (
            share.potentials(points[0] + 1e-6 * np.eye(2)) - share.potentials(points[0] - 1e-6 * np.eye(2))
        ) / 2e-6
        assert share.potential_and_gradient(points[0])[1] == pytest.approx(slopes, abs=1e-6)


def weighed(means, weights, errors, bounds=(1, 1)):
    truths = [Truth(m * ONE, ONE, 0 * ONE, 0 * ONE, "", 0.0) for m in means]
    return Weighed(truths, np.log(weights), np.array(errors), np.log(bounds))


def test_the_error_of_a_mass_is_in_the_errors_of_the_moments_and_the_quantiles():
    modes = weighed([0, 100], [0.6, 0.4], [0.0, 0.1])
    truth, share_error = modes.truth(), 0.6 * 0.4 * 0.1
    assert np.ravel([truth.mean, truth.variance]) == pytest.approx([40, 2401])
    assert np.ravel([truth.error, truth.variance_error]) == pytest.approx([100 * share_error, 2000 * share_error])
    draws = np.random.default_rng(0).normal(size=(2, 8, 4000, 1)) + np.reshape([0, 100], (2, 1, 1, 1))
    found = modes.quantiles(draws)
    assert abs(0.6 * norm.cdf(found.points) + 0.4 * norm.cdf(found.points - 100) - found.probabilities).max() < 0.005
    assert found.error[found.levels == 0.5] == pytest.approx(share_error * 0.5 / 0.6, rel=0.05)


def test_a_light_mode_is_set_aside_only_if_it_is_near_and_its_mass_is_well_measured_or_bounded():
    assert weighed([0, 10], [1, 1e-6], [0.01, 0.01]).negligible().tolist() == [False, True]
    assert not weighed([0, 200], [1, 1e-6], [0.01, 0.01]).negligible().any()
    assert weighed([0, 10], [1, 1e-9], [0.01, 0.3], [1, 1e-6]).negligible().tolist() == [False, True]
    for errors in ([0.01, 0.3], [0.3, 0.01]):
        assert not weighed([0, 10], [1, 1e-9], errors).negligible().any()
        assert "could not be weighed" in weighed([0, 10], [1, 1e-9], errors).objection()


def test_a_start_is_set_aside_only_on_an_upper_bound_of_its_mass():
    starts = [start_at(0.0), start_at(9.0, -90, -18), start_at(9.0, -90, -19), start_at(1e4, -30, -30)]
    assert [start.most_mass for start in with_mass(starts)] == [0, -18, -30]


@pytest.mark.parametrize(("gap", "sizes"), [(5.0, [3]), (6.0, [1, 2])])
def test_modes_are_separate_beyond_a_barrier_and_a_chain_between_them_does_not_join_them(gap, sizes):
    starts = [start_at(gap / 2), start_at(0.0), start_at(gap)]
    assert sorted(map(len, search.by_mode(posterior_of([[0.0], [gap]], [0.5, 0.5]), starts))) == sizes


def test_a_steady_fall_is_a_drift_and_noise_is_not():
    noise = np.random.default_rng(0).normal(0, 10, (2, 50))
    assert is_drifting(*np.linspace(20, 0, 100).reshape(2, 50))
    assert not is_drifting(*noise)


def test_a_late_drop_into_a_deeper_mode_is_a_fall_though_not_a_drift():
    noise = np.random.default_rng(0).normal(0, 1.5, 60)
    dropped = noise + 38 * (np.arange(60) < 45)
    assert has_fallen(dropped) and not is_drifting(*dropped.reshape(2, 30))
    assert not has_fallen(noise)


def test_a_chain_that_is_tuned_in_a_trap_of_negligible_mass_is_moved_out():
    posterior, rng = posterior_of([[0.0], [30.0]], [1.0, 1e-14]), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        starts = [warm_start(posterior, CoreHmc(), rng, x * ONE, 1e4) for x in (0, 1, 2, 30)]
        ensemble = tune_ensemble(Threads(posterior), lambda whole: whole, CoreHmc(), rng, starts, 1e5, 150, False)
    assert starts[-1].centre > 25
    assert max(chain.positions().item() for chain in ensemble.chains) < 5


@pytest.mark.parametrize(("correlation", "found"), [(0.98, False), (0.995, True)])
def test_later_starts_learn_correlations_only_if_the_first_found_strong_ones(correlation, found):
    points = np.random.default_rng(0).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 500) * [1, 1e6]
    assert may_be_correlated([replace(start_at(0.0), points=points)]) == found


class Transformed(Density):
    """A location, a log scale that only the potential shows, a positive value and a bounded one."""

    name = "transformed"
    compiled = False

    def dimension(self, data):
        return 4

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        out[:] = x
        out[1] += math.exp(x[1])
        return x @ x / 2 + math.exp(x[1])

    @staticmethod
    def values(x, prepared, out):
        out[:] = x[0], x[1], math.exp(x[2]), math.tanh(x[3])


def test_starts_stay_near_along_logarithms_and_logits():
    assert reaches(Posterior(Transformed()), np.random.default_rng(0)).tolist() == [300, 3, 3, 3]


def test_lost_starts_are_replaced(monkeypatch):
    outcomes = iter([None, start_at(0.0), start_at(0.0)] * 40)
    monkeypatch.setattr(search, "warm_start", lambda *_: next(outcomes))
    found = search.find_modes(Threads(posterior_of([[0.0]], [1.0])), CoreHmc(), np.random.default_rng(0), 1e6, None)
    assert (len(found.modes[0]), found.lost) == (42, 22)


def test_starts_are_added_while_a_mode_has_been_found_only_once(monkeypatch):
    outcomes = iter([start_at(20.0), *[start_at(0.0)] * 70, start_at(20.0), *[start_at(0.0)] * 70])
    monkeypatch.setattr(search, "warm_start", lambda *_: next(outcomes))
    found = search.find_modes(
        Threads(posterior_of([[0.0], [20.0]], [0.5, 0.5])), CoreHmc(), np.random.default_rng(0), 1e6, None
    )
    assert sorted(map(len, found.modes)) == [2, 86]


@pytest.mark.slow
def test_there_is_no_answer_while_new_modes_keep_turning_up():
    with pytest.raises(langbench.NoAnswer, match="new modes keep turning up"):
        langbench.estimate(density=Ripples())


@pytest.mark.slow
def test_a_strongly_correlated_mode_is_weighed_and_not_set_aside():
    side = np.tile([3.0, -3.0], 30)
    data = mixture([-side, side], [0.3, 0.7], [1.0, 80.0])
    found = langbench.estimate(data, density=SkewMixture(), tolerance=0.02)
    assert (abs(found.mean - 0.4 * side) < found.high - found.low).all()
    assert "agreed on 2 modes" in found.method


@pytest.mark.parametrize("side", [0.0, 0.2])
def test_a_given_start_picks_its_mode_however_near_the_next_is(side):
    data = mixture([[0.0], [0.2]], [0.5, 0.5]) | {"scales": np.full((2, 1), 1e-3)}
    found = langbench.estimate(data, density=SkewMixture(), start=[side], tolerance=0.05)
    assert abs(found.mean - side) < 1e-3
    assert "no other mode was sought" in found.method


@pytest.mark.slow
def test_modes_that_chains_cross_between_are_not_counted_twice():
    posterior = posterior_of([[0.0], [6.5]], [0.8, 0.2])
    chains = LongChains(
        Threads(posterior), part("scheme", "nuts"), None, Observed(posterior), np.random.default_rng(0), 1e6
    )
    truth, quantiles = chains.run(0.005, math.inf, math.inf), chains.quantiles()
    assert len(chains.modes) == 2
    assert abs(truth.mean - 1.3) < 4 * truth.error
    assert abs(truth.variance - 7.76) < 4 * truth.variance_error
    law = 0.8 * norm.cdf(quantiles.points) + 0.2 * norm.cdf(quantiles.points - 6.5)
    assert (abs(law - quantiles.probabilities) < 4 * quantiles.error).all()


@pytest.mark.slow
@pytest.mark.parametrize("index", [1, 6])
def test_a_sample_of_the_benchmark(index):
    found = judge("estimate", generate(index), index)
    assert not found.declined
    assert found.excess <= 1


@pytest.mark.slow
def test_a_neck_that_turns_chains_back_without_a_divergence_is_entered():
    case = generate(7)
    found = langbench.estimate(**case.arguments, tolerance=0.1, seed=7)
    assert found.method.startswith("walnuts")
    assert found.sd[0] > 0.85 * case.sd[0]  # nuts alone gives 0.75


@pytest.mark.slow
def test_steps_are_halved_locally_in_a_funnel():
    density = part("density", "eight_schools(centered=True)")
    found, truth = langbench.estimate(density=density, tolerance=0.05), langbench.reference(density=density)
    assert found.method.startswith("walnuts")
    assert (abs(found.mean - truth.mean) < found.high - found.low).all()
