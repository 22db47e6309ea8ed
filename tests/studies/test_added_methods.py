"""`run --scheme` adds a method to a study, and to the text that is stored with its results."""

import tomllib

import pytest

import langbench
from langbench.errors import InputError
from langbench.studies.plan import plan_study

PROBLEM = '\n[[problems]]\nmodel = "logistic"  # a remark\nn = 5\n'


@pytest.mark.parametrize(
    ("own", "schemes"),
    [
        ('schemes = ["euler"]', ["euler", "mala"]),
        ('schemes = "euler"', ["euler", "mala"]),
        ('schemes = [  # [sic]\r\n  "euler",\r\n  "mala",\r\n]\r\nseed = 3', ["euler", "mala"]),
        ('schemes = [\n  "euler",\n]\n[labels]\nmala = "MALA"', ["euler", "mala"]),
        ("", ["mala"]),
    ],
)
def test_the_text_has_the_added_methods_and_plans_the_same_runs(tmp_path, own, schemes):
    (path := tmp_path / "study.toml").write_bytes(f"budgets = [100]\n{own}{PROBLEM}".encode())
    plan = plan_study(path, added=["mala", "mode", "mala"])
    keys = tomllib.loads(plan.text)
    assert (keys["schemes"], keys["samplers"]) == (schemes, ["mode"])
    assert plan.text.endswith(PROBLEM)
    path.write_bytes(plan.text.encode())
    assert [job.key for job in plan_study(path).jobs] == [job.key for job in plan.jobs]


def test_stored_runs_are_reused(tmp_path, capsys):
    study = {"budgets": [300], "schemes": ["euler"], "replicates": 2, "problems": [{"model": "logistic", "n": 5}]}
    before = langbench.run(study, tmp_path, workers=0).runs
    after = langbench.run(study, tmp_path, workers=0, schemes="euler(step=0.1)").runs
    assert "5 runs: 3 stored, 2 to do" in capsys.readouterr().err
    assert after["seconds"][:2].tolist() == before["seconds"].tolist()
    assert after["method"][2:].tolist() == ["euler(step=0.1)"] * 2


@pytest.mark.parametrize(
    ("study", "method", "cause"),
    [("quickstart", "eulr", "unknown scheme eulr. Did you mean euler"), ("poincare", "euler", "has no `schemes`")],
)
def test_a_method_that_cannot_be_added_is_refused(study, method, cause):
    with pytest.raises(InputError, match=cause):
        plan_study(study, added=[method])
