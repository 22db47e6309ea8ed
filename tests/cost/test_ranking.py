"""The table of methods by problems, on rows whose errors are known, and the study that is built on it."""

import math

import numpy as np
import pytest

from cost_rows import frame, reference, runs
from langbench.errors import InputError
from langbench.report.text import pieces
from langbench.studies.plan import plan_study
from langbench_standard.studies.cost.kind import Cost
from langbench_standard.studies.cost.ranking import Amount, tied

BUDGETS = (100, 1_000, 10_000)


def verdict(*problems):
    """Each problem maps a method to the keywords of its runs. b² is bias² + noise² / budget, in 20 dimensions."""
    rng, groups = np.random.default_rng(3), []
    for name, methods in zip("AB", problems, strict=False):
        groups.append(reference(name, p=20))
        shared = {"problem": name, "p": 20, "budgets": BUDGETS, "baseline": "base"}
        groups += [runs(method, rng, **shared | keywords) for method, keywords in methods.items()]
    rows = frame(*groups)
    _, table, *sentences = Cost.findings(rows, Cost.tables(rows)).verdict
    return {row[1]: dict(zip(table.columns, row, strict=True)) for row in table.rows}, sentences


def numbers(cell):
    return [float(word.strip("()*")) for word in cell.split() if word[0] not in "/<≤"]


def test_cells_are_relative_costs_and_equals_are_tied():
    methods = {"base": {"noise": 6}, "fast": {"noise": 3, "pace": 8e-6}, "twin": {"noise": 3}}
    rows, sentences = verdict(methods, methods)
    gradients, seconds, b2_max = numbers(rows["fast"]["A"])
    assert (gradients, seconds) == pytest.approx((0.25, 2), rel=0.2)
    assert 0.01 < b2_max < 0.02
    assert [rows[method]["Rank"] for method in ("fast", "twin", "base")] == ["1=", "1=", "3"]
    assert [rows[method]["B"].endswith("*") for method in ("fast", "twin", "base")] == [True, True, False]
    assert float(rows["(base: gradients / time)"]["A"].split()[0].replace(",", "")) == pytest.approx(3600, rel=0.15)
    assert not sentences


def test_a_biased_method_shows_its_floor_and_ranks_below_those_that_get_there():
    rows, sentences = verdict(
        {"base": {"noise": 6}, "biased": {"noise": 1.5}}, {"base": {"noise": 6}, "biased": {"noise": 1, "bias": 0.2}}
    )
    assert rows["biased"]["B"] == "never (floor 0.04)"
    assert (rows["biased"]["Rank"], rows["biased"]["Reached"], rows["base"]["Rank"]) == ("2", "1 of 2", "1")
    assert sentences == ["B: b² = 0.01 is never reached within 10,000 gradients by biased."]


def test_a_goal_that_other_seeds_might_miss_is_in_doubt():
    rows, _ = verdict({"base": {"noise": 3}, "narrow": {"noise": 9.6}})
    assert (rows["base"]["Reached"], rows["narrow"]["Reached"]) == ("1 of 1", "1 of 1 (1 in doubt)")


def test_a_baseline_that_never_gets_there_gives_a_bound():
    rows, _ = verdict({"base": {"noise": 30}, "good": {"noise": 3}})
    assert rows["good"]["A"].startswith("< ")
    assert numbers(rows["good"]["A"])[0] == pytest.approx(0.09, rel=0.15)
    assert rows["(base: gradients / time)"]["A"].startswith("> 10,000")


def test_a_plunge_to_rounding_error_does_not_flatter_and_luck_is_marked():
    plunge, lucky = {"noise": 0.2 * 100**10, "power": 10}, {"noise": 3, "total_variance": 0.1}
    rows, sentences = verdict({"base": {"noise": 3}, "plunge": plunge, "lucky": lucky})
    assert numbers(rows["plunge"]["A"])[0] == pytest.approx(100 * 10 ** (np.log(4) / np.log(40)) / 900, rel=0.2)
    assert rows["lucky"]["A"].endswith("[spread 0.1]")
    assert (rows["lucky"]["Rank"], rows["lucky"]["Reached"]) == ("3", "0 of 1")
    assert sentences[0].startswith("A: the chains of lucky reach")


STUDY = {"budgets": [100, 400], "schemes": ["euler"], "problems": [{"name": "Small", "model": "logistic", "n": 3}]}


def test_a_problem_can_scale_the_budgets():
    jobs = plan_study(STUDY | {"budget_factors": {"Small": 2.5}, "baseline": "euler()"}).jobs[1:]
    assert [(job.case.settings["budget"], job.case.labels["baseline"]) for job in jobs] == [
        (250, "euler"),
        (1000, "euler"),
    ]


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
    assert [rows[method]["A"].split()[0] for method in ("base", "near", "easy")] == ["1", "≥", "≤≥"]
    assert rows["near"]["Gradients"].startswith("≥ ")
    assert [(rows[method]["Rank"], rows[method]["A"][-1]) for method in ("base", "near")] == [("1=", "*"), ("3", ")")]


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
    table = findings_of(reference(), sparse, runs("whole", rng)).verdict[1]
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


def test_any_swept_parameter_of_a_method_or_a_problem_has_its_figure():
    rng, groups = np.random.default_rng(0), []
    for name, k in (("A", 1), ("B", 10)):
        groups.append(reference(name, parameters=f"normal(p=2, condition={k})"))
        groups += [runs("m", rng, problem=name, scheme="m(tries=3)"), runs("m(tries=5)", rng, problem=name)]
    (section,) = [each for each in findings_of(*groups).sections if each.title == "Sweeps"]
    found = {figure.name: figure.panels[0].series[0].x for figure in section.items if figure.panels}
    assert found == {"tries-sweep": [3, 5], "condition-sweep": [1, 10]}
