import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import langbench
from langbench.cli.app import main
from support import FIXTURES

SIMULATED = {"name": "toy", "model": "skew_logistic", "n": 4, "p": 1}
GIVEN = {"name": "toy", "model": "skew_logistic", "data": [[0.0], [0.5]]}
STUDY = {"seed": 3, "replicates": 4, "budgets": [300], "schemes": ["euler"], "problems": [SIMULATED]}
MEASURED = ["problem", "method", "dataset", "budget", "replicate", "status", "estimate", "squared_error", "gradients"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("langbench.report.files.write_page", lambda report, path: report.recipes)


def run(out, **keys):
    return langbench.run(STUDY | keys, out, workers=0)


def edit(folder, statement, *values):
    with closing(sqlite3.connect(Path(folder, "results.sqlite"))) as db, db:
        db.execute(statement, values)


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in Path(folder).iterdir()}


def test_two_folders_that_overlap_equal_the_study_run_whole():
    both = {"budgets": [300, 1000], "problems": [SIMULATED | {"datasets": 2}, GIVEN | {"name": "given"}]}
    whole = run("whole", **both, schemes=["euler", "mala", "ubu"])
    run("a", **both, schemes=["euler", "mala"], labels={"Euler()": "ULA"})
    run("b", **both, schemes=["MALA", "ubu"], labels={"ubu": "UBU"})
    run("c", replicates=2, schemes=["ubu"])
    before = contents("a", "b", "c")
    with pytest.raises(SystemExit, match="0"):
        main(["merge", "c", "a", "b", "--out", "shuffled"])
    merged = langbench.merge(["a", "b", "c"], "merged")
    pd.testing.assert_frame_equal(merged.runs[MEASURED], whole.runs[MEASURED], check_exact=True)
    assert merged.summary.rmse.tolist() == whole.summary.rmse.tolist()
    assert sorted(langbench.load("shuffled").summary.rmse) == sorted(whole.summary.rmse)
    assert (merged.missing, len(merged.findings.warnings)) == (0, len(whole.findings.warnings))
    assert sorted(merged.findings.best) == ["UBU", "ULA", "mala"]
    assert contents("a", "b", "c") == before
    again = langbench.merge([merged, "whole"], "again")
    assert (len(again.rows), sorted(again.findings.best)) == (len(whole.rows), ["UBU", "ULA", "mala"])
    assert run("merged", **both, schemes=["euler", "mala", "ubu"]).runs.seconds.equals(merged.runs.seconds)


def test_a_result_replaces_a_failure_and_what_is_missing_is_still_counted():
    whole = run("a")
    shutil.copytree("a", "b")
    edit("a", "UPDATE runs SET status = 'failed' WHERE replicate = 1")
    edit("a", "DELETE FROM runs WHERE replicate = 3")
    edit("b", "DELETE FROM runs WHERE replicate > 1")
    merged = langbench.merge(["a", "b"], "c")
    assert merged.runs.estimate.tolist() == whole.runs.estimate.tolist()[:3]
    assert merged.missing == 1


def test_each_run_keeps_its_host_and_seconds_from_two_cpus_are_marked():
    run("a", budgets=[1000])
    run("b", budgets=[3000], schemes=["euler", "mala"])
    edit("b", "UPDATE runs SET row = json_set(replace(row, 'NaN', 'null'), '$.host', 'far', '$.cpu', 'Other')")
    merged = langbench.merge(["a", "b"], "c")
    assert (merged.runs.host == "far").tolist() == (merged.runs.budget == 3000).tolist()
    assert (merged.summary.cpu == "Other").tolist() == [False, True, True]
    assert "2 kinds of CPU" in merged.verdict.split("Cheapest")[0]
    assert "kinds of CPU" in merged.export("latex", "seconds").split(r"\label")[0]
    assert "kinds of CPU" not in merged.export("latex", "gradients").split(r"\label")[0]
    assert "2 kinds of CPU" in merged.findings.sections[0].items[0].x.title
    assert "[timed on" not in merged.select("mala").verdict


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"seed": 4, "schemes": ["mala"]}, r"seeds differ \(3 and 4\), and so do the simulated data"),
        ({"problems": [GIVEN]}, {"problems": [GIVEN], "seed": 4}, "seeds differ .* both hold runs of euler"),
        ({}, {"problems": [SIMULATED | {"n": 5}]}, "“toy” is not the same in both: `n` is 4 in one and 5"),
        ({"problems": [GIVEN]}, {"problems": [GIVEN | {"data": [[0.0], [0.6]]}]}, "data of the problem “toy” differ"),
        ({}, {"target": "variance", "problems": [GIVEN | {"name": "other"}]}, '`target` is "mean" in one'),
        ({}, {"start": "zero", "budgets": [500]}, '`start` is "mode" in one and "zero"'),
        ({"labels": {"euler": "ULA"}}, {"labels": {"euler": "LMC"}}, "euler has two labels, 'ULA' and 'LMC'"),
        ({"labels": {"euler": "A"}}, {"schemes": ["mala"], "labels": {"mala": "A"}}, "would both be called 'A'"),
    ],
)
def test_folders_that_conflict_are_refused_by_cause(first, second, cause):
    folders = run("a", **first), run("b", **second)
    with pytest.raises(langbench.InputError, match=cause):
        langbench.merge(folders, "c")
    assert not Path("c").exists()
    if "labels" in first:
        assert "Mine" in langbench.merge(folders, "c", labels={"euler": "Mine"}).findings.best


def test_other_refusals():
    run("a")
    shutil.copytree("a", "b")
    edit("b", "UPDATE sessions SET kind = 'risk'")
    shutil.copytree("a", "sampled")
    edit("sampled", "UPDATE cases SET columns = json_remove(columns, '$.estimator')")
    for folders, out, cause in [
        (["a", "sampled"], "c", "euler is a scheme in one and a sampler in the other"),
        (["a", "b"], "c", "different kinds of study, cost and risk"),
        (["a"], "c", "two or more"),
        (["a", "nowhere"], "c", "not a results folder"),
        (["a", "b"], "a", "never changes its input"),
        (["a", "a"], "b", "already holds results"),
    ]:
        with pytest.raises(langbench.InputError, match=cause):
            langbench.merge(folders, out)


@pytest.mark.slow
@pytest.mark.parametrize("other_release", [False, True])
def test_two_versions_of_a_plugin_are_never_pooled(other_release):
    plugin = langbench.new("sampler", "mine")
    keys = {"schemes": [], "samplers": ["mine"], "plugins": [plugin]}
    run("a", **keys)
    run("same", **keys, budgets=[600])
    plugin.write_text(plugin.read_text().replace("= 5.0", "= 9.0"))
    run("b", **keys, budgets=[600])
    if other_release:
        edit("a", """UPDATE sessions SET provenance = json_set(provenance, '$.sources."study:cost"', 'old')""")
    with pytest.raises(langbench.InputError, match="source code of the sampler mine differs"):
        langbench.merge(["a", "b"], "c")
    assert len(langbench.merge(["a", "same"], "c").summary) == 2


def test_one_problem_under_two_names_or_seeds_is_one():
    run("a", problems=[GIVEN])
    run("b", problems=[GIVEN | {"name": "theirs"}], schemes=["mala"], seed=9)
    merged = langbench.merge(["a", "b"], "c")
    assert merged.summary[["problem", "method"]].to_numpy().tolist() == [["toy", "euler"], ["toy", "mala"]]
    assert len(merged.rows) == 1 + 2 * 4


@pytest.mark.slow
def test_a_density_merges_beside_different_tables():
    for out, value in (("a", 0.5), ("b", 0.6)):
        run(out, problems=[{"density": "banana"}, GIVEN | {"name": out, "data": [[0.0], [value]]}])
    assert langbench.merge(["a", "b"], "c").summary.problem.tolist() == ["banana", "a", "b"]


def test_a_folder_of_the_first_release_merges_with_one_of_today():
    shutil.copytree(FIXTURES / "format1-cost", "old")
    old = langbench.load("old")
    Path("study.toml").write_text(old.study.replace('"mala"', '"ubu"'))
    new = langbench.run("study.toml", "new", workers=0)
    merged = langbench.merge([old, new], "both")
    theirs, ours, both = (each.runs.groupby("method").estimate.agg(list) for each in (old, new, merged))
    assert (both["mala"], both["ubu"]) == (theirs["mala"], ours["ubu"])
    assert both["euler"] in (theirs["euler"], ours["euler"])
    assert merged.summary.rmse.notna().all()
    assert "different releases" in merged.verdict
