"""What the theory's study kinds share: tables, verdicts, and reasons where a model lacks something."""

import math
import re

import pandas as pd
import pytest

import langbench
from langbench.plugin import InputError
from langbench.studies.plan import plan_study
from langbench_standard.studies.theory import verdicts
from langbench_standard.studies.theory.judging import Statement, judge
from support import ROOT

KINDS = {
    "risk": {},
    "contraction": {"simulations": 4},
    "ergodic": {},
    "poincare": {},
    "horizon": {"times": [0.5]},
    "total_cost": {"schemes": ["euler"]},
}
COLUMNS = {"model", "n", "p", "quantity", "at", "measured", "low", "high", "bound", "expected"}
PROBLEMS = {
    "regression": {"model": "linear_regression", "n": 12, "p": 2},
    "data": {"model": "logistic", "data": [[0.2]]},
    "radial": {"model": "radial", "prior": "gaussian", "n": 9, "p": 2},
}
REASONS = {
    ("risk", "regression"): "Poincaré constant, which linear_regression does not declare",
    ("risk", "data"): "needs the true parameter",
    ("contraction", "regression"): "needs a proper prior",
    ("contraction", "data"): "needs the true parameter",
    ("contraction", "radial"): "radial is not separable",
    ("ergodic", "regression"): "p = 1 only",
    ("ergodic", "radial"): "p = 1 only",
    ("ergodic", "data"): "n of at least 2",
    ("poincare", "radial"): "C_W is skipped",
    ("horizon", "regression"): "does not declare",
    ("horizon", "data"): "n of at least 2",
    ("horizon", "radial"): "not a product",
    ("total_cost", "data"): "n of at least 2",
    ("total_cost", "regression"): 'Use accuracy = "sd"',
}


def run(kind, problem, folder, **keys):
    study = {"kind": kind, "replicates": 3, "problems": [problem], **KINDS[kind], **keys}
    return langbench.run(study, out=folder, workers=0)


def assert_every_claim_is_answered(findings):
    items = [*findings.verdict, *(item for section in findings.sections for item in section.items)]
    for table in (item for item in items if "Holds?" in getattr(item, "columns", ())):
        assert {row[table.columns.index("Holds?")] for row in table.rows} <= {
            "yes",
            "no",
            "does not apply",
            "undecided",
        }
        assert all(cell for row in table.rows for cell in row), table
        assert not any(re.search("[a-z]{2}_[a-z]{2}|n_C_W", row[0]) for row in table.rows), table


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_any_problem_is_measured_or_skipped_with_the_reason(kind, problem, tmp_path):
    results = run(kind, PROBLEMS[problem], tmp_path)
    assert set(results.rows["status"]) <= {"ok", "skipped"}, set(results.rows["message"])
    assert set(results.summary) >= COLUMNS
    assert len(results.summary) or "skipped" in results.verdict
    if reason := REASONS.get((kind, problem)):
        assert reason in results.verdict
    else:
        assert set(results.rows["status"]) == {"ok"}, set(results.rows["message"])
        assert results.summary["measured"].notna().any()
    assert_every_claim_is_answered(results.findings)
    made = plan_study({"kind": kind, "problems": [PROBLEMS[problem]], **KINDS[kind]}).kind
    for rows in (results.rows[:0], results.rows[:1], results.rows[1:]):
        assert made.findings(rows, made.tables(rows)).title


@pytest.mark.parametrize(
    ("kind", "keys", "reason"),
    [
        ("ergodic", {"start_mean": 1e3}, "Move `start_mean` nearer"),
        ("horizon", {"start_sd": 1e-9}, "narrower than the grid"),
        ("horizon", {"start_mean": [1, 2]}, "has 2 values, but p is 1"),
        ("horizon", {"times": [1e12]}, "Give smaller `times`"),
        ("ergodic", {"cold_start": 1e6}, "sd from the mode"),
        ("total_cost", {"fractions": [1e-20]}, "the reference cannot judge"),
        ("total_cost", {"most_gradients": 2, "starts": ["mode"]}, "cannot pay"),
        ("total_cost", {"schemes": ["euler(step=9)"]}, "stability limit"),
    ],
)
def test_a_setting_out_of_reach_is_named(kind, keys, reason, tmp_path):
    results = run(kind, {"model": "logistic", "n": 20}, tmp_path, **keys)
    assert not results.failures
    assert reason in results.verdict


@pytest.mark.parametrize(
    ("kind", "keys", "cause"),
    [("contraction", {"shifts": [0, 1]}, "may not hold 0"), ("total_cost", {"replicates": 1}, "at least 2")],
)
def test_a_bad_key_is_refused(kind, keys, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        run(kind, PROBLEMS["radial"], tmp_path, **keys)


def test_named_problems_make_one_curve(tmp_path):
    results = run("risk", {"name": "mine", "model": "gaussian", "n": [4, 8]}, tmp_path)
    assert results.rates.query("quantity == 'risk'")[["family", "against"]].to_numpy().tolist() == [["mine", "n"]]


@pytest.mark.parametrize(
    ("quantity", "bounds", "verdict"),
    [
        ("error", [0.5, 0.4], "holds"),
        ("error", [0.5, 0.05], "fails at 1 of 2 points"),
        ("error", [0.5, 0.15], "holds at 1 of 2 points, undecided at the rest"),
        ("error", [math.nan, math.nan], ""),
        ("chance", [1.0, 1.0], "the bound is empty"),
        ("ratio", [0.5, 0.4], "constant unspecified"),
    ],
)
def test_verdicts(quantity, bounds, verdict):
    point = {"family": "f", "quantity": quantity, "measured": 0.2, "low": 0.1, "high": 0.3, "expected": math.nan}
    statement = Statement("it is small", unspecified=quantity == "ratio", probability=quantity == "chance")
    summary = pd.DataFrame(point | {"bound": bounds, "problem": ["first", "second"]})
    sentence, table = verdicts.verdict(summary, {quantity: statement}, "")
    assert table.rows[0][:2] == ["it is small", verdict]
    assert ("“it is small” fails on “second”" in sentence) == verdict.startswith("fails")
    assert sentence.startswith("No bound fails") == verdict.startswith("holds")


@pytest.mark.parametrize(
    ("statement", "measured", "answer"),
    [
        (Statement("", unspecified=True), [5, 5.5, 5.6], "yes"),
        (Statement("", unspecified=True), [1, 3, 10], "no"),
        (Statement("", unspecified=True), [7], "does not apply"),
        (Statement("", about="limit"), [2, 1.3, 1.02], "yes"),
        (Statement("", about="limit"), [3, 2, 1.4], "yes"),
        (Statement("", about="limit"), [0.8, 0.7, 0.6], "no"),
        (Statement("", about="limit"), [2, 2, 2], "no"),
        (Statement("", about="limit"), [2], "undecided"),
        (Statement("", about="floor"), [0.3, 0.25, 0.25], "yes"),
        (Statement("", about="floor"), [0.3, 0, 0], "no"),
    ],
)
def test_a_claim_without_a_stated_constant_is_judged_by_its_trend(statement, measured, answer):
    n = [10, 100, 1000][: len(measured)]
    points = pd.DataFrame(
        {"family": "f", "problem": n, "n": n, "p": 1, "measured": measured, "bound": 1, "expected": 1}
    )
    judgement = judge(points.assign(low=0.95 * points.measured, high=1.05 * points.measured), statement)
    assert (judgement.answer, judgement.failing) == (answer, (1000,) * (answer == "no"))


def test_the_bounds_power_stands_beside_the_measured_one(tmp_path):
    results = run("risk", {"model": "gaussian", "n": [16, 256]}, tmp_path)
    table = results.findings.verdict[-1]
    assert table.columns[1:] == ["Power of n (95%)", "The bound's power of n"]
    assert table.rows[0][2] == "-0.75"  # log n / n falls by a factor of 8 while n grows by 16


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_a_built_in_study_and_a_large_example(kind):
    assert plan_study(kind).kind.name == kind
    problems = [job.case.problem for job in plan_study(ROOT / "examples" / f"{kind}.toml").jobs]
    assert max(problem.n for problem in problems) >= 100_000
    assert max(problem.p for problem in problems) >= (1 if kind == "ergodic" else 100)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_built_in_study_runs(kind, tmp_path):
    results = langbench.run(kind, out=tmp_path, workers=0)
    assert set(results.rows["status"]) == {"ok"}
    tables = [item for item in results.findings.verdict if getattr(item, "title", None) == "Claims"]
    failing = [row[0] for table in tables for row in table.rows if row[1].startswith("fails")]
    assert failing == (["MSE ≤ ε_n² from the time C_W √M_4 / ε_n² on"] if kind == "horizon" else [])
    assert_every_claim_is_answered(results.findings)
    answers = [row[2] for table in tables for row in table.rows]
    assert answers.count("no") == {"contraction": 2, "horizon": 1, "total_cost": 2}.get(kind, 0)
    assert "undecided" not in answers
