"""The table of methods by problems, on rows whose errors are known, and the study that is built on it."""

import numpy as np
import pytest

from cost_rows import frame, reference, runs
from langbench.errors import InputError
from langbench.studies.plan import plan_study
from langbench_standard.studies.cost.kind import Cost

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
