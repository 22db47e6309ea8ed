"""The quantiles of every source, against SciPy's."""

import numpy as np
import pytest
from scipy import signal, stats

from langbench.plugin import InputError, Quantiles, select_values

LEVELS = Quantiles.levels[:, None]


def scores(found, cdf):
    return (cdf(found.points) - found.probabilities) / found.error


def test_the_levels_hold_the_judged_ones_exactly():
    assert {0.05, 0.25, 0.5, 0.75, 0.95} <= set(Quantiles.levels)


@pytest.mark.parametrize("kind", ["independent", "weighted", "one chain", "four chains"])
def test_the_error_of_quantiles_from_draws_is_calibrated(kind):
    noise = np.random.default_rng(0).standard_normal((4, 1000, 200))
    chains = signal.lfilter([0.6], [1, -0.8], noise, axis=1)
    if kind == "weighted":
        found = [Quantiles.from_draws(2 * x[:, None], np.exp(-1.5 * x**2)) for x in noise.reshape(-1, 200).T]
    else:
        draws = {"independent": noise.reshape(-1, 200), "one chain": chains.reshape(1, -1, 200), "four chains": chains}
        found = [Quantiles.from_draws(draws[kind])]
    z = np.hstack([scores(each, stats.norm.cdf) for each in found])
    assert 0.8 < np.sqrt(np.mean(z[2:-2] ** 2)) < 1.15


def test_chains_that_disagree_have_a_large_error():
    chains = np.random.default_rng(0).standard_normal((4, 1000, 1)) + np.array([0, 0, 9, 9])[:, None, None]
    assert Quantiles.from_draws(chains).error[11, 0] > 0.25


def test_an_atom_has_its_own_probability_and_a_nan_stays_in_its_column():
    counts = np.random.default_rng(0).binomial(3, 0.4, 20_000).astype(float)
    found = Quantiles.from_draws(np.column_stack([counts, np.append(counts[1:], np.nan)]))
    np.testing.assert_array_equal(found.points[:, 0], stats.binom.ppf(Quantiles.levels, 3, 0.4))
    assert (np.abs(found.probabilities - stats.binom.cdf(found.points, 3, 0.4)) <= 4 * found.error)[:, 0].all()
    assert found.probabilities[-1, 0] == 1
    assert np.isnan(found.probabilities[:, 1]).all()


NAMES = ["v", "theta[1]", "theta[2]", "theta_raw[1]", "S[1,1]", "S[1,2]", "height, cm"]


@pytest.mark.parametrize(
    ("wanted", "places"),
    [
        (None, list(range(7))),
        (["theta", "v", "theta[1]"], [0, 1, 2]),
        ("S[1, 2], v,", [0, 5]),
        (["height, cm", "S"], [4, 5, 6]),
    ],
)
def test_values_are_chosen_by_name(wanted, places):
    assert select_values(NAMES, wanted) == places


@pytest.mark.parametrize(("wanted", "message"), [("Theta", "Did you mean theta"), ([], "empty"), (" ,", "empty")])
def test_a_choice_of_no_value_is_refused(wanted, message):
    with pytest.raises(InputError, match=message):
        select_values(NAMES, wanted)
