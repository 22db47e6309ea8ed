"""A results folder is run again from what it stores."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import langbench
from langbench import InputError
from langbench.report.recipe import recipe
from langbench.store.rerun import results_folder
from langbench.store.sessions import latest_sessions
from support import FIXTURES, ROOT

STUDY = """
plugins = ["../code/mine.py"]
samplers = ["mine"]
replicates = 2
budgets = [300]

[[problems]]
"""
PLUGIN = """
from helper import WIDTH
from langbench.plugin import Sampler, hookimpl

class Mine(Sampler):
    name = "mine"

    def run(self, run):
        points = WIDTH * run.rng.standard_normal((100, run.p))
        return run.outcome_from(points, (points**2).sum(axis=1) / (2 * WIDTH**2) - run.posterior.potentials(points))

@hookimpl
def langbench_parts():
    return [Mine]
"""
TABLE = 'model = "logistic"\ndata = "tables/rows.csv"\n'


@pytest.fixture(autouse=True)
def _no_page(monkeypatch, tmp_path):
    monkeypatch.setattr("langbench.report.files.write_page", lambda report, path: report.facts)
    monkeypatch.chdir(tmp_path)


def sent(files):
    """Run the study among these files, then keep only its folder, as `copy`. Returns the estimates."""
    for name, text in {**files, "code/helper.py": "WIDTH = 3.0\n", "code/mine.py": PLUGIN}.items():
        Path("author", name).parent.mkdir(parents=True, exist_ok=True)
        Path("author", name).write_text(text)
    estimates = langbench.run("author/paper/study.toml", "author/out", workers=0).runs.estimate.tolist()
    shutil.move("author/out", "copy")
    shutil.rmtree("author")
    assert np.isfinite(estimates).all()
    return estimates


@pytest.fixture
def estimates():
    return sent({"paper/study.toml": STUDY + TABLE, "paper/tables/rows.csv": "x\n0.1\n0.7\n"})


@pytest.mark.slow
def test_a_folder_with_a_plugin_and_a_stan_model_repeats_bit_for_bit(capsys):
    pytest.importorskip("stanli", reason="the extra `stan` is not installed")
    files = {
        "paper/study.toml": f'schemes = ["nuts"]{STUDY}density = "stan(\'models/m.stan\')"\ndata = "y.json"\n'
        'reference = {names = ["x"], mean = [3], sd = [1.81]}',
        "paper/models/m.stan": "data { real y; } parameters { real x; }\n#include model.stan\n",
        "paper/models/model.stan": "model { y ~ logistic(x, 1); }",
        "paper/y.json": '{"y": 3}',
    }
    first = sent(files)
    Path("y.json").write_text(files["paper/y.json"])
    for folder, out in (("copy", "again"), ("again", "third")):
        assert langbench.run(folder, out, workers=0).runs.estimate.tolist() == first
    assert "runs the code that is stored in copy: mine.py, models/m.stan" in capsys.readouterr().err
    page = recipe(latest_sessions(Path("third"))[0])
    assert "logistic(x, 1)" in page.files["models/m.stan"]
    assert page.wanted == ["y.json"]


@pytest.mark.filterwarnings("error")
def test_a_missing_file_is_named_and_then_found_wherever_it_is_put(estimates):
    with pytest.raises(InputError, match=r"needs tables/rows\.csv, which the folder does not hold"):
        langbench.run("copy", "again", workers=0)
    assert not Path("again").exists()
    for number, place in enumerate(map(Path, ["rows.csv", "copy/rows.csv", "tables/rows.csv", "copy/tables/rows.csv"])):
        place.parent.mkdir(exist_ok=True)
        place.write_text("x\n0.1\n0.7\n")
        assert langbench.run("copy", f"again{number}", workers=0).runs.estimate.tolist() == estimates
        place.unlink()


def test_other_data_and_other_versions_are_said_to_differ(estimates):
    Path("rows.csv").write_text("x\n0.1\n0.8\n")
    with closing(sqlite3.connect("copy/results.sqlite")) as db, db:
        db.execute("UPDATE sessions SET provenance = json_set(provenance, '$.packages.numpy', '1.0')")
    with pytest.warns(UserWarning, match="not the data that copy"), pytest.warns(UserWarning, match="with numpy 1.0$"):
        langbench.run("copy", "again", workers=0)


@pytest.mark.parametrize("name", ["../outside.py", "a\\..\\..\\outside.py", "C:outside.py"])
def test_stored_files_are_written_only_within_their_own_folder(estimates, name):
    Path("rows.csv").write_text("x\n0.1\n0.7\n")
    with closing(sqlite3.connect("copy/results.sqlite")) as db, db:
        db.execute("UPDATE sessions SET plugins = ?", [json.dumps({"mine.py": {name: ""}})])
    with pytest.raises(InputError, match="damaged"):
        langbench.run("copy", "again", workers=0)


def test_what_cannot_be_run_again_is_refused_with_its_cause():
    study = {"samplers": ["mode"], "replicates": 2, "budgets": [100]}
    for out, problem in {"a": {"n": 3}, "b": {"n": 4}, "array": {"data": np.array([0.1, 0.7])}}.items():
        langbench.run(study | {"problems": [{"model": "gaussian", **problem}]}, out, workers=0)
    langbench.merge(["a", "b"], "merged")
    for folder, out, cause in (("a", None, "--out"), ("array", "new", "data in Python"), ("merged", "new", "merged")):
        with pytest.raises(InputError, match=cause):
            langbench.run(folder, out, workers=0)


def test_a_built_in_study_wins_over_a_folder_of_its_name():
    shutil.copytree(FIXTURES / "format1-cost", "quickstart")
    assert results_folder("quickstart", []) is None
    assert results_folder("./quickstart", []) == Path("quickstart")


def test_the_provenance_has_the_commit(estimates):
    if not (ROOT / ".git").exists() or ROOT not in Path(langbench.__file__).parents:
        pytest.skip("langbench is not running from a clone")
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True).stdout.strip()
    assert re.fullmatch(f"{head}(-dirty)?", langbench.load("copy").provenance["commit"])
