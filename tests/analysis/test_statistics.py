import math

import numpy as np
import pytest
from scipy import stats

from langbench.analysis.statistics import (
    mean_interval,
    mean_square_interval,
    median_interval,
    power_fit,
    proportion_interval,
)

TRIALS = 1500
SLACK = 3.5 * math.sqrt(0.95 * 0.05 / TRIALS)


def coverage(interval, truth):
    rng = np.random.default_rng(1)
    return np.mean([(found := interval(rng)).low <= truth <= found.high for _ in range(TRIALS)])


@pytest.mark.parametrize("replicates", [8, 64])
@pytest.mark.parametrize(("p", "bias", "datasets"), [(1, 0, 1), (1, 1, 1), (1, 10, 1), (10, 0, 1), (1, 0, 5)])
def test_mean_square_intervals_cover_95_percent(replicates, p, bias, datasets):
    sizes = 1.0 + np.arange(datasets)

    def interval(rng):
        return mean_square_interval(*((rng.normal(bias, 1, (datasets, replicates, p)) ** 2).sum(2) * sizes[:, None]))

    assert coverage(interval, p * (1 + bias**2) * sizes.mean()) == pytest.approx(0.95, abs=SLACK)


def test_mean_square_intervals_hold_up_under_heavy_tails():
    assert coverage(lambda rng: mean_square_interval(rng.standard_t(8, 64) ** 2), 8 / 6) > 0.9


def test_mean_square_of_one_value_has_no_interval_and_of_a_constant_no_width():
    single, constant = mean_square_interval([4.0]), mean_square_interval([0.1] * 3, [0.3] * 7)
    assert single.value == 4
    assert math.isnan(single.low)
    assert constant.low == constant.high == pytest.approx(0.2)
    assert math.isnan(mean_square_interval().value)


@pytest.mark.parametrize("n", [3, 6, 9, 64])
def test_median_intervals_cover_at_least_95_percent(n):
    assert coverage(lambda rng: median_interval(rng.lognormal(size=n)), 1.0) > 0.95 - SLACK


def test_median_interval_has_the_textbook_ranks():
    found = median_interval(np.arange(20, 0, -1))
    assert (found.value, found.low, found.high) == (10.5, 6, 15)


def test_mean_and_proportion_intervals_match_known_values():
    values = [1.0, 2.0, 4.0, 8.0]
    found = mean_interval(values)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert proportion_interval(0, 10).high == pytest.approx(1 - 0.025**0.1)


@pytest.mark.parametrize("known", [True, False])
def test_power_fits_cover_the_power(known):
    x, errors = 10.0 ** np.arange(5), [0.1] * 5

    def interval(rng):
        return power_fit(x, 3 * x**-0.4 * np.exp(rng.normal(0, 0.1, 5)), errors if known else None)

    assert 0.95 - SLACK < coverage(interval, -0.4) < 0.99


def test_a_power_fit_widens_where_the_points_are_not_on_a_line():
    straight, bent = (power_fit([1, 10, 100], y, [0.01] * 3) for y in ([1, 0.1, 0.01], [1, 0.02, 0.01]))
    assert straight.value == pytest.approx(bent.value) == -1
    assert bent.high - bent.low > 50 * (straight.high - straight.low)
    assert math.isnan(power_fit([5, 5], [1, 2]).value)
