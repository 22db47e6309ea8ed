import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import langbench
from langbench.api.new import KINDS, new
from langbench.registry import Registry
from support import ROOT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("kind", "most"), [("scheme", 25), ("model", 20)])
def test_the_formula_is_nearly_all_there_is_to_write(kind, most):
    code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", new(kind, "mine").read_text())
    assert len([line for line in code.splitlines() if line.strip()]) <= most


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["My_Part2", "positive", None])
def test_any_name_gives_a_plugin_that_loads(kind, name):
    registry = Registry.load([new(kind, name or kind)])
    assert str(registry.one(kind, name or kind)) == (name or kind)


@pytest.mark.slow
def test_a_new_study_kind_runs_as_its_docstring_says_on_a_scheme_from_another_plugin():
    text = langbench.new("study", "my_kind").read_text()
    study = tomllib.loads(re.search(r"(?s)Use it:(.*?)`report`", text)[1])
    study["plugins"].append(langbench.new("scheme", "mine"))
    results = langbench.run(study | {"schemes": ["mine"], "replicates": 24}, out="results", workers=0)
    coarse, fine = results.summary.scatter
    assert set(results.summary.method) == {"mine"}
    assert 1.3 < coarse / fine < 5  # ten times the budget, at a rate between 1/3 and 1/2
    assert "mine" in results.verdict
    kind = Registry.load(["my_kind.py"]).find("study", "my_kind")
    assert kind.findings(results.rows[:0], kind.tables(results.rows[:0])).verdict


@pytest.mark.slow
def test_a_new_scheme_gets_romberg_multilevel_and_the_cluster():
    problem = {"model": "skew_logistic(a=1, b=8)", "prior": "gaussian(scale=3)", "n": 2, "p": 1}
    schemes = ["mine", "romberg(mine)", "multilevel(mine)"]
    study = {"replicates": 4, "budgets": [1e5], "schemes": schemes, "problems": [problem]}
    results = langbench.run(study, out="results", workers=1, plugins=[new("scheme", "mine")])
    assert set(results.runs.status) == {"ok"}
    assert sorted(results.summary.scheme) == sorted(schemes)
    assert results.summary.rmse.max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("example", [False, True])
def test_a_package_passes_its_own_tests_through_its_entry_point(example):
    package = ROOT / "plugins" / "langbench-example" if example else new("prior", "my_prior", package=True).resolve()
    # What an installer would write, without the network that building a wheel needs.
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    record = Path("site", f"{project['name'].replace('-', '_')}-0.1.0.dist-info")
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0.1.0\n")
    points = [f"{name} = {module}" for name, module in project["entry-points"]["langbench"].items()]
    (record / "entry_points.txt").write_text("\n".join(["[langbench]", *points]))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(record.parent), str(package)])}
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", str(package / "tests")]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
