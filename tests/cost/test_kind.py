"""Whole studies, from the study's keys to the commands' output."""

import json

import pytest

import langbench
from langbench import InputError
from langbench.cli.app import main
from langbench.cluster.backlog import Backlog
from langbench.parts.base import nested
from langbench.registry import Registry
from langbench.studies.plan import plan_study

SKEW = {"model": "skew_logistic(a=1, b=8)", "prior": "gaussian(scale=3)", "data": [[0.0], [0.5]]}
MEAN, VARIANCE, MODE, EULER_BIAS = 2.39929040914, 0.568023160029, 2.2209167096, 0.041768437
STUDY = {"seed": 1, "replicates": 32, "budgets": [2e3, 5e4], "problems": [SKEW]}

PLANTED = """
import numpy as np
from langbench.plugin import Outcome, Sampler, hookimpl

class Planted(Sampler):
    name = "planted"

    def run(self, run):
        return Outcome(mean=2.39929040914 + {bias} + 0.01 * run.rng.normal(size=1), variance=np.ones(1))

@hookimpl
def langbench_parts():
    return [Planted]
"""


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code or 0, *capsys.readouterr()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    study = STUDY | {"schemes": ["Euler(step={0.20, 3})", "romberg(mala)"], "samplers": ["mode"]}
    return langbench.run(study, out=tmp_path_factory.mktemp("skew"), workers=0)


def test_a_study_recovers_eulers_exact_bias_and_the_modes_error(results):
    last = results.summary.query("budget == 50_000").set_index("method")
    assert last["status"].to_dict() == {
        "euler(step=0.2)": "ok",
        "euler(step=3)": "diverged",
        "romberg(mala)": "skipped",
        "mode": "ok",
    }
    euler = last.loc["euler(step=0.2)"]
    assert euler["bias"] == pytest.approx(EULER_BIAS, abs=4 * 0.83 / (32 * 50_000 * 0.2) ** 0.5)
    assert euler["scale"] ** 2 == pytest.approx(VARIANCE)
    assert 1.1 < euler["spread"] < 1.4
    assert last.loc["mode", "rmse"] == pytest.approx(MEAN - MODE)
    assert last.loc["mode", ["spread", "estimator"]].isna().all()
    assert results.rates["exponent"].isna().all()


def test_the_statistical_accuracy_is_that_of_the_noises_poincare_constant(tmp_path):
    study = {"replicates": 1, "budgets": 100, "samplers": "mode", "problems": [{"model": "logistic", "n": 100, "p": 3}]}
    summary = langbench.run(study, out=tmp_path, workers=0).summary
    assert summary["statistical_accuracy"].item() == pytest.approx((3 * 4 * 4.605170186 / 100) ** 0.5)


def methods(**keys):
    cases = [job.case for job in plan_study(STUDY | keys).jobs if job.case.task == "run"]
    return list(dict.fromkeys((case.labels["method"], case.labels["scheme"]) for case in cases))


def test_schemes_are_crossed_with_estimators_unless_they_name_their_own():
    schemes = ["romberg", "romberg(euler)", "euler(step=1e+0)+cesaro(burn_in=0.5)"]
    assert methods(schemes=schemes, estimators=["cesaro", "last"]) == [
        ("romberg(euler)", "romberg"),
        ("romberg(euler) + last", "romberg"),
        ("euler(step=1) + cesaro(burn_in=0.5)", "euler(step=1e+0)"),
    ]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"budgets": [0]}, "budgets"),
        ({"budgets": []}, "budgets"),
        ({"start": [1.0, 2.0]}, "2 values.*p = 1"),
        ({"start": "cold"}, "start"),
        ({"target": "median"}, "target"),
        ({"schemes": ["euler + lats"]}, "last"),
    ],
)
def test_bad_keys_are_refused(keys, words):
    with pytest.raises(InputError, match=words):
        methods(**{"schemes": ["euler"]} | keys)


def test_export_writes_each_format(results, capsys, tmp_path):
    code, out, _ = command(capsys, "export", results.folder, "--table", "runs", "--format", "json")
    assert code == 0
    assert [run["estimate"] for run in json.loads(out)] == results.runs["estimate"].tolist()
    assert command(capsys, "export", results.folder)[1].startswith("problem,model,prior,n,p,method,scheme,estimator,")
    for name, start in (("a.parquet", b"PAR1"), ("a.TEX", b"% "), ("a.md", b"euler(step=0.2)")):
        assert command(capsys, "export", results.folder, "--output", tmp_path / name)[0] == 0
        assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--table", "rate"], "rates"),
        (["--table", "runs", "--format", "latex"], "ranking"),
        (["-o", "no/such/a"], "no/such"),
        (["-o", "no/such/a.XLSX"], "cannot write .xlsx"),
    ],
)
def test_export_refuses_bad_options(results, capsys, options, words):
    code, out, err = command(capsys, "export", results.folder, *options)
    assert (code, out) == (2, "")
    assert words in err


def test_compare_fails_on_a_planted_bias_and_passes_on_the_same_results(capsys, tmp_path):
    for name, bias in (("old", 0), ("new", 0.05)):
        (tmp_path / f"{name}.py").write_text(PLANTED.format(bias=bias))
        study = STUDY | {"samplers": ["planted"], "plugins": [str(tmp_path / f"{name}.py")]}
        langbench.run(study, out=tmp_path / name, workers=0)
    code, out, _ = command(capsys, "compare", tmp_path / "old", tmp_path / "new", "--json")
    assert code == 1
    assert all("less accurate" in point["change"] for point in json.loads(out)["points"])
    code, out, _ = command(capsys, "compare", tmp_path / "old", tmp_path / "old")
    assert code == 0
    assert "No regression" in out


def test_a_files_name_stays_text_in_the_terminal_and_the_exports(capsys, tmp_path):
    data = tmp_path / "=1+1 a_b & 50% [b]<img src=x>.csv"
    data.write_text("x\n0\n0.5\n")
    study = STUDY | {"samplers": "mode", "replicates": 2, "problems": [SKEW | {"data": str(data)}]}
    folder = langbench.run(study, out=tmp_path / "out", workers=0).folder
    assert data.stem in command(capsys, "report", folder)[1]
    assert "<img" not in (folder / "report.html").read_text(encoding="utf-8").partition("<script>")[0]
    assert f"'{data.stem}" in command(capsys, "export", folder)[1]
    assert r"a\_b \& 50\%" in command(capsys, "export", folder, "--format", "latex")[1]


def test_the_leaderboard_has_every_built_in_scheme():
    parts = [part for job in plan_study("leaderboard").jobs for top in job.case.parts.values() for part in nested(top)]
    built_in = {part.name for part in Registry.load().parts if part.__module__.startswith("langbench_standard.schemes")}
    assert built_in - {part.name for part in parts} == {"tempered"}  # Its posteriors have one mode. The suite has it.


@pytest.mark.slow
def test_the_quickstart_shows_the_exponents_of_theory(tmp_path):
    exponents = langbench.run("quickstart", out=tmp_path, workers=0).rates.set_index("method")["exponent"]
    assert exponents["euler"] == pytest.approx(3, abs=0.6)
    assert exponents["romberg(euler)"] == pytest.approx(2.5, abs=0.45)
    assert exponents[["multilevel(euler)", "mala"]].tolist() == pytest.approx([2, 2], abs=0.3)
    assert exponents[["euler(step=0.2)", "mode"]].isna().all()


def test_references_run_before_longer_runs():
    plan = plan_study({"budgets": [1e9], "schemes": ["euler"], "problems": [{"model": "logistic", "n": [3, 4]}]})
    backlog, tasks = Backlog(plan.jobs, {}), []
    while len(tasks) < 3:
        tasks += [plan.jobs[ticket.job].case.task for ticket in backlog.take(1)]
    assert tasks == ["reference", "reference", "run"]


def test_figures_from_before_the_latest_runs_are_named(tmp_path, recwarn):
    study = {"budgets": [100], "replicates": 2, "schemes": ["euler"], "problems": [{"model": "logistic", "n": 3}]}
    results = langbench.run(study, tmp_path, workers=0)
    with pytest.raises(langbench.InputError, match="pdf, svg, png"):
        results.report("gif")
    results.report("svg")
    langbench.run(study, tmp_path, workers=0)
    assert not recwarn
    with pytest.warns(UserWarning, match="svg files .* are older than the runs"):
        results = langbench.run(study | {"schemes": [], "samplers": ["mode"]}, tmp_path, workers=0)
    assert (tmp_path / "figures" / "spread.svg").exists()
    results.report("svg")
    assert not recwarn
    assert not (tmp_path / "figures" / "spread.svg").exists()
