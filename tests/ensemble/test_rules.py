"""Each rule by which long chains are believed, on numbers that lie just either side of it."""

import math
from dataclasses import replace

import numpy as np
import pytest

from langbench.ensemble.diagnostics import Diagnostics, too_divergent
from langbench.ensemble.long_chains import least_precise
from langbench.ensemble.mode_chains import widened
from langbench.ensemble.stopping import Standing
from langbench.ensemble.values import unsettled
from langbench.plugin import Truth

ONE = np.ones(1)
MIDWAY = Standing(
    aim=0.01, enough=1e6, most=2e6, spent=1e4, cost=1e4, remaining=math.inf,
    steps=10_000, divergences=0, error=0.02, earlier_error=0.03,
)  # fmt: skip


@pytest.mark.parametrize(
    ("r_hat", "bulk", "tail", "objection"),
    [(1.009, 400, 400, ""), (1.01, 400, 400, "R-hat"), (1, 399, 400, "is 399"), (1, 400, 399, "is 399")],
)
def test_the_gates_on_r_hat_and_effective_size(r_hat, bulk, tail, objection):
    found = Diagnostics(["a"], r_hat * ONE, bulk * ONE, tail * ONE).objection()
    assert objection in found if objection else found is None


def test_one_step_in_two_thousand_may_diverge():
    assert too_divergent(120, 200_000) is None
    assert "121 of 200,000" in too_divergent(121, 200_000)


def test_errors_are_widened_by_twice_the_relative_error_of_the_variance():
    assert np.ravel(widened(4 * ONE, 0.1 * ONE, ONE, 1000, 0)) == pytest.approx([0.15, 1.5])


@pytest.mark.parametrize(("error", "excursion"), [(0.002, 10), (0.02, 300)])
def test_each_divergence_is_allowed_for_as_a_missed_excursion(error, excursion):
    missed = 100 / 1e6 * excursion
    found = widened(4 * ONE, error * ONE, 0 * ONE, 10**6, 100)
    assert np.ravel(found) == pytest.approx([math.hypot(error, 2 * missed), 12 * missed])


@pytest.mark.parametrize(
    ("tail", "error", "long", "heavy"),
    [
        (0.1, 0.39, True, False),
        (0.1, 0.41, True, True),
        (1.0, 0.09, True, False),
        (0.85, 0.11, True, True),
        (0.75, 0.11, True, False),
        (0.55, 0.11, False, True),
        (0.45, 0.11, False, False),
    ],
)
def test_a_variance_must_be_known_to_two_fifths_and_under_a_heavy_tail_to_a_tenth(tail, error, long, heavy):
    pareto = np.linspace(0, 1, 20_000)[1:] ** -tail
    draws = np.append(-pareto, [0, *pareto]).reshape(1, -1, 1)
    assert unsettled(Truth(ONE, ONE, ONE, error * ONE, "", 0), draws, long) == [heavy]


def test_a_value_that_has_not_settled_is_waited_for_in_long_chains_for_a_fifth_of_the_most_work():
    late = replace(MIDWAY, steps=50_000, spent=4e5)
    assert [each.waited for each in (late, replace(late, spent=3.9e5), replace(late, steps=30_000))] == [1, 0, 0]


def test_of_many_values_those_with_the_largest_errors_are_tested():
    ones, rising = np.ones(5000), np.linspace(0.01, 0.02, 5000)
    assert least_precise(Truth(ones, ones, rising, rising[::-1], "", 0)).tolist() == [*range(100), *range(4900, 5000)]


def test_a_small_error_ends_the_run_only_if_the_round_before_foretold_it():
    assert replace(MIDWAY, error=0.009, earlier_error=0.014).done
    assert not replace(MIDWAY, error=0.009, earlier_error=0.015).done
    assert replace(MIDWAY, spent=1e6).done
    assert replace(MIDWAY, remaining=9000).done


def test_steps_are_shortened_often_for_many_divergences_and_twice_for_a_few_while_that_is_cheap():
    many, few = replace(MIDWAY, divergences=20), replace(MIDWAY, divergences=4)
    assert [many.needs_shorter_steps(halvings) for halvings in (4, 5)] == [True, False]
    assert [few.needs_shorter_steps(halvings) for halvings in (1, 2)] == [True, False]
    assert not replace(few, spent=3e5).needs_shorter_steps(0)
    assert not replace(few, divergences=3).needs_shorter_steps(0)
    assert not replace(many, spent=2e6).needs_shorter_steps(0)


def test_long_chains_that_are_far_apart_are_given_up_early():
    long = replace(MIDWAY, steps=50_000, error=0.04)
    assert long.worth_testing
    assert not replace(long, steps=30_000).worth_testing
    assert [long.gives_up_on_tests(r_hat, True) for r_hat in (1.29, 1.31)] == [False, True]


def test_compiled_chains_that_nearly_agree_get_more_work():
    spent = replace(MIDWAY, spent=2e6)
    assert not spent.gives_up_on_tests(1.04, True)
    assert spent.gives_up_on_tests(1.06, True)
    assert spent.gives_up_on_tests(1.04, False)
    assert replace(spent, spent=5e6).gives_up_on_tests(1.04, True)
