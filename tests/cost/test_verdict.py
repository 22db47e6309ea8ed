import re

import numpy as np
import pytest

from cost_rows import frame, reference, runs
from langbench.plugin import Figure
from langbench_standard.studies.cost.curves import curves
from langbench_standard.studies.cost.findings import findings
from langbench_standard.studies.cost.sweeps import sweeps
from langbench_standard.studies.cost.tables import tables


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def read(*groups):
    return findings(tables(rows := frame(*groups)), rows)


def cheapest(found):
    return {row[0]: row[1] for row in found.verdict[-1].rows}


def leads(found):
    return {row[0]: row[-1] for row in found.verdict[-1].rows}


def panel(found, name):
    figures = [item for section in found.sections for item in section.items if isinstance(item, Figure)]
    return next(figure for figure in figures if figure.name == name).panels[0]


def test_the_winner_changes_with_the_accuracy(rng):
    mode = runs("mode", rng, noise=0, bias=0.2, gradients=12, seconds=1e-5, total_variance=None)
    biased = runs("biased", rng, bias=0.015, pace=1e-7, replicates=128)
    found = read(reference(), mode, biased, runs("exact", rng, noise=2, replicates=128))
    assert cheapest(found) == {"30%": "mode [no draws]", "10%": "biased", "3%": "biased", "1%": "exact"}
    assert leads(found)["10%"].startswith("≤≥ ")
    assert leads(found)["3%"].endswith("× over exact")
    assert leads(found)["1%"] == "no other method got there"
    assert not found.warnings
    assert re.fullmatch(
        r"exact is the fastest to an error of 1% of the sd, in [34]\d ms, and no other method gets there. "
        r"To 3%, biased is the fastest: exact takes \d+ times as long. No method reaches 0.3%.",
        found.verdict[0],
    )
    grid = {row[0]: list(map(str, row[1:])) for row in found.verdict[1].rows}
    assert found.verdict[1].columns == ["Method", "30%", "10%", "3%", "1%"]
    assert grid["mode [no draws]"] == ["1*", "biased", "biased", "biased"]
    assert (grid["biased"][2:], grid["exact"][3]) == (["1*", "biased"], "1*")


def test_the_answer_on_many_problems_counts_the_wins_and_names_what_cannot_be_ranked(rng):
    groups = []
    for problem in "ABCDEF":
        slow = 1e-8 if problem == "E" else 1e-5
        groups += [reference(problem), runs("a", rng, problem=problem), runs("b", rng, problem=problem, pace=slow)]
    found = read(*groups, reference("G"), runs("a", rng, problem="G", status="diverged"))
    assert found.verdict[0].startswith("a is the fastest, or tied with it, on 5 of 7 problems")
    assert re.search(r"b takes (9.\d|1\d) times as long. Nothing can be ranked on G.$", found.verdict[0])
    assert found.verdict[1].columns[1:3] == ["A: 3%", "A: 1%"]


def test_equal_methods_have_no_clear_winner(rng):
    found = read(reference(), runs("one", rng, noise=2), runs("two", rng, noise=2))
    assert all(text.startswith("no clear winner") for text in leads(found).values())


def test_one_replicate_never_gives_a_clear_winner(rng):
    found = read(reference(), runs("one", rng, replicates=1), runs("two", rng, pace=1e-3, replicates=1))
    assert all(text.startswith("no clear winner") for text in leads(found).values())


def test_a_cheap_method_that_ran_out_of_budget_is_shown_but_ties_with_nothing(rng):
    found = read(reference(), runs("dear", rng, noise=2), runs("cheap", rng, noise=6, pace=1e-9))
    assert (cheapest(found)["1%"], leads(found)["1%"]) == ("dear", "no other method got there")
    times = found.ranking[0]
    (cell,) = [row[times.columns.index("1%")] for row in times.rows if row[0] == "cheap"]
    assert (cell[:2], float(cell[2:])) == ("> ", pytest.approx(1e3 * 1e-9 * 1e5, rel=0.05))


def test_every_tied_method_is_in_the_table_of_times_when_the_verdict_has_no_room(rng):
    names = [f"a_method_with_a_long_name_{i}" for i in range(5)]
    found = read(reference(), *(runs(name, rng, noise=2) for name in names), runs("slow", rng, noise=2, pace=1e-4))
    assert leads(found)["3%"].endswith("and 3 more")
    times = found.ranking[0]
    cells = {row[0]: row[times.columns.index("3%")] for row in times.rows}
    assert {name for name, text in cells.items() if text.endswith("*")} == set(names)
    assert float(cells["slow"]) == pytest.approx(1e3 * 1e-4 * (2 / 0.03) ** 2, rel=0.5)


def test_an_error_is_said_to_stall_only_beyond_noise(rng):
    groups = runs("sure", rng, bias=1), runs("unsure", rng, power=0.1, p=1, replicates=2, budgets=[1e3, 3e3])
    assert [curve.stalled for curve in curves(tables(frame(reference(), groups[0]))["summary"])["toy"]] == [True]
    (unsure,) = curves(tables(frame(reference(p=1), groups[1]))["summary"])["toy"]
    assert not unsure.stalled


def test_price_intervals_cover_the_true_cost(rng):
    groups = [runs(f"m{i}", rng, noise=2, replicates=16, jitter=0.2) for i in range(150)]
    prices = [curve.price(0.03).seconds for curve in curves(tables(frame(reference(), *groups))["summary"])["toy"]]
    truth = 1e-6 * (2 / 0.03) ** 2
    assert np.mean([price.low < truth < price.high for price in prices]) >= 0.95
    assert np.median([price.value for price in prices]) == pytest.approx(truth, rel=0.1)


def test_a_price_between_budgets_allows_for_the_set_up_time(rng):
    rows = runs("m", rng, noise=0, budgets=[100, 10_000])
    for row in rows:
        row.update(estimate=[1 + row["budget"] ** -0.5, 1], seconds=1e-3 + 1e-6 * row["budget"])
    price = curves(tables(frame(reference(), rows))["summary"])["toy"][0].price(0.025)
    assert (price.work.value, price.seconds.value) == pytest.approx((1600, 2.6e-3))


def test_a_diverged_point_is_drawn_but_not_ranked(rng):
    lucky = runs("lucky", rng, noise=1e-3)
    for row in lucky[::32]:
        row.update(status="diverged")
    found = read(reference(), lucky, runs("steady", rng))
    assert set(cheapest(found).values()) == {"steady"}
    drawn = panel(found, "error-gradients").series[0]
    assert not drawn.y
    assert [(mark.label, mark.x) for mark in drawn.marks] == [("diverged", 10**k) for k in (3, 4, 5)]


@pytest.mark.parametrize(("method", "winner"), [("closed form", "mala"), ("quadrature", "mala + control_variate")])
def test_the_control_variate_is_not_ranked_on_a_gaussian(rng, method, winner):
    groups = runs("mala + control_variate", rng, noise=0.1), runs("mala", rng)
    found = read(reference(reference_method=method), *groups)
    assert cheapest(found)["1%"] == winner
    assert any("exactly Gaussian" in warning for warning in found.warnings) == (method == "closed form")


def test_no_accuracy_below_the_references_floor_is_ranked(rng):
    found = read(reference(error=2e-3), runs("euler", rng))
    assert list(cheapest(found))[-1] == "3%"
    rules = {rule.label: rule.value for rule in panel(found, "error-seconds").rules}
    assert rules == pytest.approx({"statistical accuracy": 2, "reference's floor": 0.02})


def test_an_exact_mode_wins_without_flattening_the_figure(rng):
    found = read(reference(), runs("mode", rng, noise=0, gradients=3, seconds=1e-5), runs("euler", rng))
    assert all(text.startswith("mode") for text in cheapest(found).values())
    assert not panel(found, "error-seconds").series[0].y


def test_a_noiseless_or_interpreted_winner_is_flagged(rng):
    found = read(reference(), runs("frozen", rng, total_variance=0.001, compiled=False))
    assert cheapest(found)["1%"] == "frozen [interpreted; spread 0.001]"
    assert "frozen (spread 0.001)" in found.warnings[0]
    assert "ordinary Python" in found.warnings[1]


def test_spread_means_the_total_and_a_warning_names_every_method(rng):
    names = [f"a_method_with_a_rather_long_name_{i}" for i in range(9)]
    found = read(reference(), *(runs(name, rng, replicates=2, plain_variance=[0.05, 0.9]) for name in names))
    assert all(f"{name} (one value's variance is 0.1 times the truth's)" in found.warnings[0] for name in names)
    assert "spread" not in found.warnings[0]


def test_the_best_step_of_a_sweep_is_marked_as_hindsight(rng):
    groups = [
        runs(f"euler(step={step})", rng, bias=step / 5, noise=step**-0.5, budgets=[1e4]) for step in (0.01, 0.1, 1)
    ]
    found = read(reference(), *groups, runs("euler", rng, noise=9, budgets=[1e4]))
    marks = panel(found, "step-sweep").series[0].marks
    assert [(mark.label, mark.x) for mark in marks] == [("best, chosen in hindsight", 0.1), ("own tuning", 0.1)]
    (sweep,) = [section for section in found.sections if section.title == "Sweeps"]
    assert sweep.items[0] == "toy: euler: the best step is 0.1 at budget 10,000. Its own tuning takes 0.1."
    assert cheapest(found)["10%"].endswith(") [step chosen in hindsight]")
    assert "euler(step=0.1) [step chosen in hindsight]" in [row[0] for row in found.ranking[0].rows]


@pytest.mark.parametrize(
    ("swept", "tuned"),
    [
        ("romberg(euler(step={}), levels=3) + last", "romberg(euler, levels=3) + last"),
        ("ubu(step={}, friction=2)", "ubu(friction=2)"),
        ("own(a=1, step={}, max_step=2)", "own(a=1, max_step=2)"),
    ],
)
def test_a_sweep_is_named_as_the_method_that_tunes_itself(swept, tuned):
    found = sweeps(swept.format(step) for step in (0.5, 1e-05))
    assert {name: list(steps) for name, steps in found.items()} == {("step", tuned): [1e-05, 0.5]}


def test_the_table_of_gradients_ranks_by_gradients(rng):
    found = read(reference(), runs("frugal", rng, noise=2, pace=1e-3), runs("fast", rng, noise=6, replicates=64))
    (table,) = [table for table in found.ranking if table.name == "gradients:toy"]
    cells = {row[0]: row[table.columns.index("3%")] for row in table.rows}
    assert cheapest(found)["3%"] == "fast"
    assert (cells["frugal"][-1], cells["fast"][-1]) == ("*", "0")
    assert float(cells["fast"].replace(",", "")) == pytest.approx((6 / 0.03) ** 2, rel=0.35)
