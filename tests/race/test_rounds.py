"""Which budgets are chosen, in a world where each method's error and time follow a known formula."""

import math
from dataclasses import dataclass, fields, replace

import pandas as pd
import pytest

from langbench_standard.studies.cost.curves import Curve
from langbench_standard.studies.cost.points import Point
from langbench_standard.studies.cost.rounds import FIRST_ROUND, Entrant, Sizing

GOAL = 0.001


@dataclass
class Toy:
    """It needs so many gradients for the goal. Below `warm_up` it has ten draws, and below `set_up` it is skipped."""

    needs: float
    pace: float = 1e-6
    floor: float = 0.0
    warm_up: int = 0
    set_up: int = 0
    exact: bool = True
    doubt: str = ""
    noise: float = 1.6
    start_up: float = 0.0

    def point(self, budget, runs):
        b2 = 0.1 if budget < self.warm_up else GOAL * self.needs / budget + self.floor
        reach, seconds = math.exp(self.noise / runs**0.5) if runs > 1 else math.nan, self.start_up + self.pace * budget
        blank = dict.fromkeys((field.name for field in fields(Point)), math.nan)
        flags = {"limited": False, "trivial": False, "budget": budget, "runs": runs}
        if budget < self.set_up:
            return Point(**blank | flags | {"failures": runs, "status": "skipped"})
        times = dict.fromkeys(("seconds", "seconds_low", "seconds_high"), seconds)
        errors = {"law_b2_max": b2, "law_b2_max_low": b2 / reach, "law_b2_max_high": b2 * reach}
        return Point(**blank | flags | times | errors | {"failures": 0, "status": "ok", "gradients": budget})


def size(max_seconds=1e3, currencies=("seconds",), fixed=None, **toys):
    """The budgets that are chosen, and the seconds that every round's runs took."""
    chosen, tried = {}, {}

    def stored():
        tried.update({(name, budget): count for name, runs in chosen.items() for budget, count in runs.items()})
        rows = [(name, budget, toys[name].pace * budget) for (name, budget), n in tried.items() for _ in range(n)]
        return pd.DataFrame(rows, columns=["method", "budget", "worker_seconds"]).assign(problem="p", dataset=0)

    def entrant(name):
        curve = Curve("p", name, [toys[name].point(*each) for each in chosen[name].items()], name)
        return replace(Entrant.of(curve, "law_b2_max", GOAL), exact=toys[name].exact, doubt=toys[name].doubt)

    sizing = Sizing(lambda rows: {"p": list(map(entrant, rows["method"].unique()))}, max_seconds, 32, currencies)
    fresh = {"p": {name: FIRST_ROUND for name in toys if name not in (fixed or {})}}
    for budgets, _ in sizing.rounds({"p": fixed or {}}, fresh, stored):
        chosen = dict(budgets["p"])
    return chosen, stored()["worker_seconds"].sum()


def test_the_goal_ends_between_two_budgets_and_a_clear_winner_needs_no_more_than_sixteen_runs():
    chosen, _ = size(fast=Toy(20_000), slow=Toy(2e6))
    assert chosen["fast"] == {1000: 4, 4000: 4, 16_000: 16, 32_000: 16}
    assert max(chosen["slow"]) == 64_000


def test_a_method_within_reach_goes_on_to_the_goal():
    chosen, _ = size(fast=Toy(20_000, noise=0.1), near=Toy(75_000, noise=0.1), far=Toy(85_000, noise=0.1))
    assert (max(chosen["near"]), max(chosen["far"])) == (128_000, 64_000)
    assert set(chosen["near"].values()) == {4}


def test_tied_leaders_get_runs_until_they_are_separated_or_have_them_all():
    separable, _ = size(first=Toy(6000, noise=1.2), second=Toy(12_000, noise=1.2))
    assert 4 < separable["second"][16_000] < 32
    level, _ = size(first=Toy(6000), second=Toy(6100))
    assert level["first"][8000] == level["second"][8000] == 32


def test_a_late_starter_is_not_dropped_for_its_first_runs():
    chosen, _ = size(steady=Toy(200_000), late=Toy(30_000, warm_up=50_000), costly=Toy(1e5, set_up=200_000))
    assert max(chosen["late"]) >= 64_000
    assert min(chosen["costly"]) > 200_000


def test_a_runner_up_whose_warm_up_outlasts_the_leaders_whole_run_is_measured():
    chosen, _ = size(leader=Toy(40_000), second=Toy(60_000, warm_up=60_000))
    assert max(chosen["second"]) >= 60_000


def test_a_lone_method_that_is_skipped_at_first_is_given_more_but_not_for_ever():
    assert max(size(costly=Toy(1e5, set_up=50_000))[0]["costly"]) > 1e5
    assert max(size(1, never=Toy(1e5, pace=1e-12, set_up=10**15))[0]["never"]) < 1e6


def test_a_start_up_is_not_taken_for_slow_sampling():
    chosen, _ = size(lean=Toy(40_000, noise=0.1), library=Toy(8000, start_up=0.025, noise=0.1))
    assert max(chosen["library"]) >= 8000


def test_a_test_that_is_failed_after_a_short_warm_up_does_not_hold_a_method_back():
    chosen, _ = size(3, shaky=Toy(20_000, pace=2e-5, doubt="diverges"), sound=Toy(2e6, pace=2e-5))
    assert max(chosen["shaky"]) == 16_000


def test_a_method_that_fails_a_test_only_keeps_pace():
    chosen, _ = size(diverging=Toy(3.5e6, doubt="diverges"), sound=Toy(1e6))
    assert max(chosen["diverging"]) == 2_048_000


@pytest.mark.parametrize("fault", [{"exact": False}, {"doubt": "diverges"}])
def test_a_method_that_cannot_win_drops_no_other(fault):
    chosen, _ = size(quick=Toy(2000, **fault), sound=Toy(500_000))
    assert max(chosen["sound"]) > 500_000


def test_methods_that_are_stuck_only_keep_pace_with_the_one_that_is_not():
    chosen, _ = size(stuck=Toy(1000, floor=0.3), crossing=Toy(3e6, pace=2e-6, warm_up=200_000))
    assert max(chosen["crossing"]) > 3e6
    assert 1.2e7 <= max(chosen["stuck"]) <= 3.3e7


def test_a_method_stays_in_if_it_keeps_up_in_any_currency():
    toys = {"compiled": Toy(20_000), "interpreted": Toy(20_000, pace=1e-4)}
    assert max(size(**toys)[0]["interpreted"]) == 1000
    assert max(size(currencies=("seconds", "gradients"), **toys)[0]["interpreted"]) == 32_000


def test_smaller_budgets_are_tried_where_the_first_is_already_enough():
    chosen, _ = size(easy=Toy(400), trivial=Toy(10))
    assert (min(chosen["easy"]), min(chosen["trivial"])) == (250, 125)


@pytest.mark.parametrize("max_seconds", [0.5, 3, 20])
def test_the_runs_keep_within_the_time_and_the_best_method_gets_furthest(max_seconds):
    chosen, seconds = size(max_seconds, **{f"m{k}": Toy(1e7 * 1.3**k) for k in range(8)})
    assert max_seconds / 3 < seconds <= max_seconds
    assert max(chosen["m0"]) == max(map(max, chosen.values()))


def test_one_slow_laggard_cannot_take_the_leaders_time():
    chosen, _ = size(4, good=Toy(100_000), crawling=Toy(1e6, pace=5e-4))
    assert chosen["crawling"] == FIRST_ROUND
    assert max(chosen["good"]) > 100_000


def test_fixed_budgets_stay_and_an_added_method_is_sized_against_them():
    fixed = {"old": {4000: 3, 16_000: 3}}
    chosen, _ = size(fixed=fixed, old=Toy(7000), new=Toy(1e6))
    assert chosen["old"] == fixed["old"]
    assert max(chosen["new"]) == 16_000
