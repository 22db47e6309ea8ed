"""The table of methods by problems, on rows whose errors are known, and the study that is built on it."""

import math
import re

import numpy as np
import pytest

from cost_rows import frame, reference, runs, table_of
from langbench.errors import InputError
from langbench.report.text import pieces
from langbench.studies.plan import plan_study
from langbench_standard.studies.cost.grid import headings
from langbench_standard.studies.cost.kind import Cost
from langbench_standard.studies.cost.ranking import Amount, tied

BUDGETS = (100, 1_000, 10_000)


def verdict(*problems):
    """Each problem maps a method to the keywords of its runs. b² is bias² + noise² / budget, in 20 dimensions."""
    rng, groups = np.random.default_rng(3), []
    for name, methods in zip("ABC", problems, strict=False):
        groups.append(reference(name, p=20))
        shared = {"problem": name, "p": 20, "budgets": BUDGETS, "baseline": "base"}
        groups += [runs(method, rng, **shared | keywords) for method, keywords in methods.items()]
    found = findings_of(*groups)
    return table_of(found, "suite"), found


def number(cell):
    return float(cell.strip("<>≤≥*†"))


def test_cells_are_relative_costs_and_equals_are_tied():
    methods = {"base": {"noise": 6}, "fast": {"noise": 3, "pace": 8e-6}, "twin": {"noise": 3}}
    rows, found = verdict(methods, methods)
    assert [number(rows["fast"][key]) for key in ("A", "Overall seconds")] == pytest.approx([0.25, 2], rel=0.2)
    assert [rows[method]["Rank"] for method in ("fast", "twin", "base")] == ["1=", "1=", "3"]
    assert [rows[method]["B"].endswith("*") for method in ("fast", "twin", "base")] == [True, True, False]
    assert float(rows["(gradients of base)"]["A"].removesuffix("k")) == pytest.approx(3.6, rel=0.15)
    assert re.fullmatch(
        r"(fast|twin) is first, tied with (fast|twin): it finds the mean of 2 of the 2 posteriors as well as 100 exact "
        r"draws would, with 0.2\d times the gradients of base.",
        found.verdict[0],
    )


def test_a_biased_method_shows_its_floor_and_ranks_below_those_that_get_there():
    easy = {"base": {"noise": 6}, "biased": {"noise": 1.5}}
    hard = {"base": {"noise": 6}, "biased": {"noise": 1, "bias": 0.2}}
    rows, found = verdict(easy, hard, {"base": {"noise": 30}, "biased": {"noise": 30}})
    assert [rows["biased"][key] for key in ("Rank", "Reached", "B", "C")] == ["2", "1", "biased", "never"]
    assert table_of(found, "floors:B")["biased"]["Remarks"].startswith("biased: 0.04 of its b² is a floor")
    assert re.fullmatch(
        r"base wins: it finds the mean of 2 of the 3 .* \(biased does on 1\), with 1\d times the gradients of biased "
        r"where both get there. biased is the cheapest, with 0.06\d* .*, but reaches only 1. No method reaches C.",
        found.verdict[0],
    )


def test_a_winner_without_draws_or_an_interval_is_named_as_such():
    _, found = verdict({"base": {"noise": 3}, "guess": {"noise": 0.1, "total_variance": None}})
    assert found.verdict[0].endswith("But it gives no draws; the first that gives draws is base.")
    _, found = verdict({"base": {"noise": 6, "replicates": 1}, "once": {"noise": 2, "replicates": 1}})
    assert found.verdict[0].startswith("once is first, with no interval")


def test_a_goal_that_other_seeds_might_miss_is_in_doubt():
    rows, found = verdict({"base": {"noise": 3}, "near": {"noise": 9.6}})
    assert [rows[method]["A"].endswith("†") for method in ("base", "near")] == [False, True]
    assert table_of(found, "floors:A")["near"]["Remarks"].startswith("in doubt")


def test_a_baseline_that_never_gets_there_gives_a_bound():
    rows, found = verdict({"base": {"noise": 30}, "good": {"noise": 3}})
    assert rows["good"]["A"].startswith("<")
    assert number(rows["good"]["A"]) == pytest.approx(0.09, rel=0.15)
    assert rows["(gradients of base)"]["A"] == ">10k"
    assert found.verdict[0].endswith("(base does not).")
    assert "<: base never got there" in found.verdict[1].caption
    assert "≤" not in found.verdict[1].caption


def test_a_method_that_stopped_early_has_a_bound_and_no_fault():
    cut = {"cut": {"noise": 1, "bias": 0.2, "budgets": BUDGETS[:2], "compiled": False}}
    rows, _ = verdict({"base": {"noise": 2}} | cut, {"base": {"noise": 30}} | cut)
    assert (rows["cut"]["A"][0], number(rows["cut"]["A"])) == (">", pytest.approx(2.5, rel=0.2))
    assert (rows["cut"]["B"], rows["cut"]["Reached"]) == ("stopped", "0")


def test_a_plunge_to_rounding_error_does_not_flatter_and_luck_is_marked():
    plunge, lucky = {"noise": 0.2 * 100**10, "power": 10}, {"noise": 3, "total_variance": 0.1}
    rows, found = verdict({"base": {"noise": 3}, "plunge": plunge, "lucky": lucky})
    assert number(rows["plunge"]["A"]) == pytest.approx(100 * 10 ** (np.log(4) / np.log(40)) / 900, rel=0.2)
    assert [rows["lucky"][key] for key in ("Rank", "Reached", "A")] == ["3", "0", "narrow"]
    assert table_of(found, "floors:A")["lucky"]["Remarks"] == "spread 0.1; that may be luck, so it does not count"


STUDY = {"budgets": [100, 400], "schemes": ["euler"], "problems": [{"name": "Small", "model": "logistic", "n": 3}]}


def test_a_problem_can_scale_the_budgets():
    jobs = plan_study(STUDY | {"budget_factors": {"Small": 2.5}, "baseline": "euler()"}).jobs[1:]
    assert [(job.case.settings["budget"], job.case.labels["baseline"]) for job in jobs] == [
        (250, "euler"),
        (1000, "euler"),
    ]


def test_a_method_that_declares_itself_interpreted_stops_at_its_own_budget(tmp_path):
    (plugin := tmp_path / "slow.py").write_text(
        "from langbench.plugin import hookimpl\n"
        "from langbench_standard.schemes.euler import Euler\n"
        "class Slow(Euler):\n    'In Python.'\n    name = 'slow'\n    compiled = False\n"
        "@hookimpl\ndef langbench_parts():\n    return [Slow]\n"
    )
    keys = {"schemes": ["euler", "romberg(slow)"], "plugins": [str(plugin)], "interpreted_budget": 250}
    assert [job.case.settings["budget"] for job in plan_study(STUDY | keys).jobs[1:]] == [100, 400, 100, 250]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"baseline": "mala"}, "not one of the study's methods"), ({"budget_factors": {"Big": 2}}, "problems: Small")],
)
def test_a_name_that_the_study_lacks_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        plan_study(STUDY | keys)


@pytest.mark.slow
def test_the_suite_has_ten_methods_on_ten_targets_and_keeps_its_runs_for_one_more():
    jobs = plan_study("suite").jobs
    assert len({job.case.labels.get("method") for job in jobs} - {None}) >= 10
    assert len({job.case.problem.label for job in jobs}) >= 10
    assert {job.key for job in jobs} < {job.key for job in plan_study("suite", added=["barker"]).jobs}


def test_every_ratio_to_a_baseline_that_has_only_a_bound_is_a_bound():
    rows, _ = verdict({"base": {"noise": 0.5}, "near": {"noise": 1.05}, "easy": {"noise": 0.5}})
    assert [rows[method]["A"].rstrip("0123456789.*") for method in ("base", "near", "easy")] == ["", "≥", "≤≥"]
    assert rows["near"]["Overall gradients"].startswith("≥")
    assert [(rows[method]["Rank"], "*" in rows[method]["A"]) for method in ("base", "near")] == [
        ("1=", True),
        ("3", False),
    ]


@pytest.mark.parametrize(
    ("other", "tie"),
    [
        (Amount(130, 0.2), True),
        (Amount(140, 0.2), False),
        (Amount(100, math.nan), False),
        (Amount(100, 0.2, "≤"), False),
        (Amount(900, 50), True),
        (Amount(1100, 50), False),
    ],
)
def test_the_rule_for_ties(other, tie):
    assert tied(Amount(100, 0.2), other) == tie


def test_bounds_tie_only_at_the_same_cost():
    assert [tied(Amount(300, 0, "≤"), Amount(cost, 0, "≤")) for cost in (297, 34_000)] == [True, False]


def findings_of(*groups):
    return Cost.findings(rows := frame(*groups), Cost.tables(rows))


def test_a_point_with_most_of_its_runs_missing_neither_wins_nor_ties():
    rng = np.random.default_rng(0)
    sparse = runs("sparse", rng, noise=0.01, replicates=6)
    for row in sparse:
        row["status"] = "ok" if row["replicate"] < 2 else "skipped"
    table = findings_of(reference(), sparse, runs("whole", rng)).verdict[-1]
    assert {(row[1], row[-1]) for row in table.rows} == {("whole", "no other method got there")}


def test_a_diverged_method_has_its_cross_in_the_figure_of_b2():
    lost = runs("lost", np.random.default_rng(0), status="diverged", baseline="lost")
    (series,) = findings_of(reference(), lost).sections[0].items[0].panels[0].series
    assert [mark.x for mark in series.marks] == [1000, 10_000, 100_000]


@pytest.mark.parametrize("labels", [{}, {"baseline": "m"}])
def test_a_target_that_does_not_vary_is_named(labels):
    found = findings_of(reference(reference_variance=[0.0, 0.0]), runs("m", np.random.default_rng(0), **labels))
    assert found.warnings == ["toy: the target does not vary under the reference, so no error of it can be judged."]


def test_a_wide_verdict_is_cut_into_pieces_that_lose_no_cell():
    rng, names = np.random.default_rng(0), [f"Target {k}" for k in range(14)]
    groups = [reference(name) + runs("m", rng, problem=name, baseline="m", replicates=2) for name in names]
    cut = list(pieces(findings_of(*groups).verdict[1]))
    assert len(cut) > 1
    assert all("Method" in piece.columns for piece in cut)
    assert [column for piece in cut for column in piece.columns if column in names] == names


@pytest.mark.parametrize(
    ("problems", "names", "words"),
    [
        (["Funnel", "Far mixture"], ["Funnel", "Far mixture"], ""),
        ([f"skew_logistic(a=1, b=8), n={n}, p=2" for n in (3, 9)], ["n=3", "n=9"], "skew_logistic(a=1, b=8), p=2. "),
        ([f"normal(p=100, condition={k})" for k in (3, 9)], ["P1", "P2"], "P2: normal(p=100, condition=9). "),
    ],
)
def test_long_labels_of_problems_become_short_headings_that_are_explained(problems, names, words):
    found, explained = headings(problems)
    assert list(found.values()) == names
    assert explained.endswith(words)


def test_any_swept_parameter_of_a_method_or_a_problem_has_its_figure():
    rng, groups = np.random.default_rng(0), []
    for name, k in (("A", 1), ("B", 10)):
        groups.append(reference(name, parameters=f"normal(p=2, condition={k})"))
        groups += [runs("m", rng, problem=name, scheme="m(tries=3)"), runs("m(tries=5)", rng, problem=name)]
    (section,) = [each for each in findings_of(*groups).sections if each.title == "Sweeps"]
    found = {figure.name: figure.panels[0].series[0].x for figure in section.items if getattr(figure, "panels", 0)}
    assert found == {"tries-sweep": [3, 5], "condition-sweep": [1, 10]}
