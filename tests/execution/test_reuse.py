"""What runs again, and what a run's numbers depend on."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import langbench
from langbench.cluster.backlog import Backlog
from langbench.studies.plan import plan_study
from toy_studies import PROBLEM, TOY, estimates, toy


def stamps(results):
    return set(results.rows.stamp)


def test_workers_do_not_change_the_estimates(tmp_path):
    study = toy(problems=[PROBLEM | {"datasets": 2}, {"model": "noise", "prior": "vague", "data": [[1, 2], [3, 5]]}])
    serial, one, two = (estimates(langbench.run(study, tmp_path / str(n), n)) for n in (0, 1, 2))
    assert serial == one == two
    assert len({tuple(estimate) for estimate in serial.values()}) == 18


def test_only_what_is_new_runs(tmp_path):
    first = langbench.run(toy(replicates=20), tmp_path, 0)
    before = (tmp_path / "results.sqlite").read_bytes()
    langbench.run(toy(replicates=20), tmp_path)
    assert (tmp_path / "results.sqlite").read_bytes() == before

    more = langbench.run(toy(replicates=40, acts=["b", "a"]), tmp_path, 0)
    assert stamps(first) < stamps(more) and len(more.rows) == 80
    assert list(more.rows.method.unique()) == ["b", "a"]
    assert estimates(more) == estimates(langbench.run(toy(replicates=40), tmp_path / "fresh", 0))

    fewer = langbench.run(toy(replicates=2, acts=["a"]), tmp_path, 0)
    assert len(fewer.rows) == 2 and stamps(fewer) < stamps(first)
    reseeded = langbench.run(toy(replicates=2, acts=["a"], seed=5), tmp_path, 0)
    assert estimates(reseeded) != estimates(fewer)
    assert stamps(langbench.run(toy(replicates=40), tmp_path, 0)) == stamps(more)


def test_methods_and_priors_share_simulated_data(tmp_path):
    study = toy(problems=[PROBLEM | {"prior": "vague(loc={0, 1})", "datasets": 3, "n": 10_000, "theta": [1, 2]}])
    totals = langbench.run(study, tmp_path, 0).rows.groupby("dataset").total
    assert list(totals.nunique()) == [1, 1, 1] and totals.first().nunique() == 3
    assert np.allclose(totals.first(), 30_000, atol=4 * np.sqrt(20_000))


def test_a_data_file_counts_by_content_and_keeps_its_new_name(tmp_path, capsys):
    def run(name, text):
        (tmp_path / name).write_text(text)
        problem = {"model": "noise", "prior": "vague", "data": tmp_path / name}
        return langbench.run(toy(problems=[problem]), tmp_path / "out", 0)

    first = run("a.csv", "x\n1\n2\n")
    assert "a.csv: 2 rows, 1 column (x)" in capsys.readouterr().err
    assert run("a.csv", "y\n1\n2\n").rows.names[0] == ["y"]
    assert run("a.csv", "x\n1\n2\n").rows.names[0] == ["x"]
    moved = run("b.csv", "x\n1.0\n2.0\n")
    assert stamps(moved) == stamps(first) and moved.rows.problem[0].startswith("b.csv")
    assert set(run("b.csv", "x\n1\n3\n").rows.total) == {4}


MODEL = """
import numpy as np
from helper import LEVEL
from langbench.plugin import Model, hookimpl

class Level(Model):
    name = "level"
    def simulate(self, rng, theta, n):
        return np.full((n, len(theta)), LEVEL * 1.0)

@hookimpl
def langbench_parts():
    return [Level]
"""


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_editing_a_plugin_or_its_helper_reruns_its_runs_alone(tmp_path, workers):
    study = toy(problems=[PROBLEM, PROBLEM | {"model": "level"}])
    seen = []
    for helper, model in [("LEVEL = 1", MODEL), ("LEVEL = 2", MODEL), ("LEVEL = 2", MODEL.replace("1.0", "3.0"))]:
        (tmp_path / "helper.py").write_text(helper)
        (tmp_path / "level.py").write_text(model)
        rows = langbench.run(study, tmp_path / "out", workers, plugins=tmp_path / "level.py").rows
        seen.append((set(rows.total[rows.model == "level"]), set(rows.stamp[rows.model == "noise"])))
    assert seen == [({total}, seen[0][1]) for total in (10, 20, 60)]


SCRIPT = """
import numpy as np
import helper
import langbench
from langbench.plugin import Model

print("the script starts")
shift = "a global that shares its name with an attribute"
for factor in (1.0, 3.0):
    @langbench.register
    class Level(Model):
        name = "level"
        shift: float = 0.0
        def simulate(self, rng, theta, n):
            return np.full((n, len(theta)), helper.level() * factor + self.shift)

    problem = {"model": Level(shift=1.0), "prior": "vague", "n": 5}
    study = {"kind": "toy", "plugins": ["toy_plugin.py"], "replicates": 1, "problems": [problem]}
    print(set(langbench.run(study, workers=1).rows.total))
    open("helper.py", "w").write("def level(): return 'edited, but never imported again'")
"""


@pytest.mark.slow
def test_registered_parts_reach_workers_from_a_script_without_a_main_guard(tmp_path):
    shutil.copy(TOY, tmp_path)
    (tmp_path / "helper.py").write_text("def level(): return 2")
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=180)
    assert done.stdout == "the script starts\n{15.0}\n{35.0}\n", done.stderr
    assert (tmp_path / "results" / "study" / "report.html").exists()


def test_long_runs_go_first_and_methods_take_turns():
    plan = plan_study(toy(acts=["a", "b", "long"], replicates=400))
    backlog, batches = Backlog(plan.jobs, {}), []
    while backlog.waiting:
        batches.append([plan.jobs[run.job].case.settings["method"] for run in backlog.take(slots=2)])
    order = [method for batch in batches for method in batch]
    assert order[:400] == ["long"] * 400
    assert all(sorted(order[i : i + 2]) == ["a", "b"] for i in range(400, 1200, 2))
    assert len(batches[0]) < 5 and max(map(len, batches)) > 100 and len(batches[-1]) == 1
