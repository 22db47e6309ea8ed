"""The manual's recipes under a real SLURM, which .ci/with-slurm starts in namespaces of its own."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import langbench
from support import ROOT
from toy_studies import estimates, write_study

pytestmark = pytest.mark.slow

WITH_SLURM = ["bash", ROOT / ".ci" / "with-slurm"]
MANUAL = (ROOT / "docs" / "clusters.md").read_text(encoding="utf-8")
SLOW_IN_FIRST_JOBS = """
import os
import time

from langbench.plugin import Outcome, Sampler, hookimpl

class Dawdle(Sampler):
    name = "dawdle"

    def run(self, run):
        if os.environ.get("SLURM_JOB_ID") in os.environ.get("SLOW_JOBS", "").split():
            time.sleep(1)
        return Outcome(run.mode + run.rng.standard_normal(run.p))

@hookimpl
def langbench_parts():
    return [Dawdle]
"""


@functools.cache
def obstacle():
    if sys.platform != "linux" or os.geteuid():
        return "SLURM needs root on Linux"
    for command in ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "openssl"):
        if not shutil.which(command, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"):
            return f"{command} is not installed"
    trial = subprocess.run([*WITH_SLURM, "true"], capture_output=True, text=True, timeout=120)
    return f"SLURM cannot start here: {trial.stderr}" if trial.returncode else None


@pytest.fixture
def study(tmp_path):
    if obstacle():
        pytest.skip(obstacle())
    (tmp_path / "dawdle.py").write_text(SLOW_IN_FIRST_JOBS)
    keys = {"plugins": ["dawdle.py"], "schemes": ["euler"], "samplers": ["dawdle"], "budgets": [1000]}
    problems = [{"model": "logistic", "n": 10, "p": 2}]
    return write_study(tmp_path / "study.toml", keys | {"replicates": 300, "problems": problems})


def from_the_manual(title):
    return re.search(rf'^```\w* title="{title}"\n(.*?)^```$', MANUAL, re.DOTALL | re.MULTILINE)[1]


def under_slurm(folder, script, **variables):
    """The output of a script that is run in `folder`, with Dask's configuration in its subfolder `dask`."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "DASK_CONFIG": str(folder / "dask")} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run([*WITH_SLURM, "bash", "-ec", script], cwd=folder, env=environment, timeout=420, **pipes)
    assert done.returncode == 0, done.stdout + logs(folder)
    return done.stdout


def logs(folder):
    return "".join(log.read_text() for log in sorted(folder.glob("slurm-*.out")))


def configure(folder, **files):
    (folder / "dask").mkdir()
    for name, text in files.items():
        (folder / "dask" / f"{name}.yaml").write_text(text)


def test_the_manuals_sbatch_script_and_cluster_option_with_its_tls_settings(study, tmp_path):
    pytest.importorskip("dask_jobqueue")
    local = estimates(langbench.run(study, tmp_path / "local", 0))
    jobqueue = from_the_manual("jobqueue.yaml").replace("cores: 8", "cores: 2").replace("ib0", "a0")
    configure(tmp_path, tls=from_the_manual("tls.yaml").replace("/home/me/tls", str(tmp_path)), jobqueue=jobqueue)
    (tmp_path / "study.sbatch").write_text(from_the_manual("study.sbatch"))
    certificate = re.search(r"^\$ (openssl .*)$", MANUAL, re.MULTILINE)[1]
    script = (
        f"{certificate}\nsbatch --wait --ntasks=3 study.sbatch\nlangbench run study.toml --cluster slurm --out jobs"
    )
    under_slurm(tmp_path, script)
    assert all("Registered to:" in log.read_text() for log in tmp_path.glob("slurm-*.out"))
    assert "tls://" in logs(tmp_path) and "tcp://" not in logs(tmp_path)
    assert estimates(langbench.load(tmp_path / "results" / "study")) == local
    assert estimates(langbench.load(tmp_path / "jobs")) == local


def test_a_study_outlasts_jobs_that_are_killed_at_their_wall_time(study, tmp_path):
    pytest.importorskip("dask_jobqueue")
    local = estimates(langbench.run(study, tmp_path / "local", 0))
    configure(tmp_path, jobqueue='jobqueue: {slurm: {walltime: "00:01:00", interface: a0}}')
    script = "langbench run study.toml --cluster slurm --jobs 2 --wait 1; echo left: $(squeue -h -t PD,R -o %i)."
    output = under_slurm(tmp_path, script, SLOW_JOBS="1 2")
    assert "2 waiting in the queue" in output and "left: ." in output
    assert logs(tmp_path).count("DUE TO TIME LIMIT") == 2
    results = langbench.load(tmp_path / "results" / "study")
    assert results.failures == 0 and estimates(results) == local
    assert 20 < (results.runs.seconds > 1).sum() < 300
