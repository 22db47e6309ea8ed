"""`--cluster`, against stand-ins for each batch system's commands. test_slurm.py uses a real SLURM."""

import os
import shlex
import signal
import sys

import dask.config
import pytest

import langbench
from langbench.cluster.connection import Cluster
from langbench.cluster.jobs import _options, _output
from toy_studies import Processes, finish, toy, until, write_study

pytest.importorskip("dask_jobqueue")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")

COMMANDS = {
    "slurm": ("sbatch", "squeue", "scancel", "$id", "$id"),
    "pbs": ("qsub", "qstat", "qdel", "$id.server", "$id.server dask-worker me 0 Q batch"),
    "sge": ("qsub", "qstat", "qdel", "Your job $id has been submitted", "    $id 0.5 dask-worke me qw"),
    "lsf": ("bsub", "bjobs", "bkill", "Job <$id> is submitted", "$id me PEND normal"),
}


class Queue:
    """A batch system whose jobs never start. Each is a file that holds its script."""

    def __init__(self, folder, system, monkeypatch):
        self.folder, self.jobs = folder / "bin", folder / "jobs"
        self.folder.mkdir()
        self.jobs.mkdir()
        self.submit, listing, cancel, receipt, line = COMMANDS[system]
        count = "echo >> ../count; id=$(wc -l < ../count | tr -d ' ')"
        self.write(self.submit, f'[ "$1" = -V ] && echo 10.1 && exit; {count}; cat "$@" > $id; echo "{receipt}"')
        self.write(listing, f'for id in $(ls); do echo "{line}"; done')
        self.write(cancel, 'rm "$@"')
        monkeypatch.setenv("PATH", f"{self.folder}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv(f"DASK_JOBQUEUE__{system.upper()}__SCHEDULER_OPTIONS", "{'host': '127.0.0.1'}")
        monkeypatch.chdir(folder)

    def write(self, command, text):
        (self.folder / command).write_text(f"#!/bin/sh\ncd '{self.jobs}'\n{text}\n")
        (self.folder / command).chmod(0o755)

    def ids(self):
        return sorted(int(job.name) for job in self.jobs.iterdir() if job.stat().st_size)


def settings(system, **keys):
    return dask.config.set({f"jobqueue.{system}.{key}": value for key, value in (LOOPBACK | keys).items()})


LOOPBACK = {"scheduler-options": {"host": "127.0.0.1"}}


@pytest.mark.parametrize("system", ["slurm", *(pytest.param(s, marks=pytest.mark.slow) for s in ("pbs", "sge", "lsf"))])
def test_jobs_are_submitted_shown_replaced_and_cancelled(system, tmp_path, monkeypatch, capsys):
    (folder := tmp_path / "my (first) study").mkdir()
    queue = Queue(folder, system, monkeypatch)
    with settings(system, cores=4, queue="short"), Cluster(cluster=system.upper(), jobs=9, wait=0).connect(7) as pool:

        def queued():
            pool.update()
            pool.check()
            return f"{system} jobs: 0 running, 2 waiting in the queue" in capsys.readouterr().err

        until(queued, 30)
        script = (queue.jobs / "1").read_text()
        assert all(part in script for part in ("tls://127.0.0.1", "--nthreads 1", "--nworkers 4", "short"))
        words = shlex.split(script.strip().splitlines()[-1])
        assert all(os.path.isfile(words[words.index(f"--tls-{key}") + 1]) for key in ("ca-file", "cert", "key"))
        (queue.jobs / "1").unlink()
        until(lambda: queue.ids() == [2, 3], 30)
    assert queue.ids() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("submit", "message"),
    [
        ("echo 'invalid partition specified' >&2; exit 1", "slurm rejected a job: invalid partition specified."),
        ("echo 17", "end before their workers connect to tls://127.0.0.1.* The log of job 17"),
    ],
)
def test_jobs_that_cannot_start_stop_the_study_with_the_cause(submit, message, tmp_path, monkeypatch):
    Queue(tmp_path, "slurm", monkeypatch).write("sbatch", submit)
    with settings("slurm"), pytest.raises(langbench.Stopped, match=message):
        langbench.run(toy(), tmp_path / "out", cluster="slurm", jobs=3)


@pytest.mark.slow
def test_lsf_gives_its_reason_for_a_refusal(tmp_path, monkeypatch):
    refusal = '[ "$1" = -V ] && echo 10.1 && exit; echo "short: No such queue." >&2; exit 255'
    Queue(tmp_path, "lsf", monkeypatch).write("bsub", refusal)
    with settings("lsf"), pytest.raises(langbench.Stopped, match="lsf rejected a job: short: No such queue"):
        langbench.run(toy(), tmp_path / "out", cluster="lsf", jobs=3)


@pytest.mark.parametrize(("answer", "listing"), [("No unfinished job found", ""), ("LSF is down", None)])
def test_a_bjobs_that_fails_for_want_of_jobs_lists_none(answer, listing, tmp_path, monkeypatch):
    Queue(tmp_path, "lsf", monkeypatch).write("bjobs", f"echo {answer} >&2; exit 255")
    assert _output(["bjobs"]) == listing


@pytest.mark.parametrize(
    ("keys", "warned"),
    [
        ({}, []),
        ({"cores": 4, "memory": "8GB"}, ["cores", "memory"]),
        ({"cores": 4, "memory": "8GB", "job-extra-directives": ["-pe smp 4"], "resource-spec": "mem=2G"}, []),
    ],
)
def test_sge_warns_of_cores_and_memory_that_are_not_reserved(keys, warned, capsys):
    with settings("sge", **keys):
        _options("sge")
    said = capsys.readouterr().err
    assert [key for key in ("cores", "memory") if f"`{key}` reserves nothing" in said] == warned


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_jobs_are_cancelled_however_the_client_ends(name, tmp_path, monkeypatch):
    queue = Queue(tmp_path, "slurm", monkeypatch)
    with Processes(tmp_path) as processes:
        client = processes.langbench("run", write_study(tmp_path / "s.toml", toy()), "--cluster", "slurm", "--jobs", 3)
        assert any("3 waiting in the queue" in line for line in client.stderr) and queue.ids() == [1, 2, 3]
        client.send_signal(getattr(signal, name))
        finish(client)
        until(lambda: not list(queue.jobs.iterdir()), 30)


def test_a_machine_without_the_batch_system_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(langbench.InputError, match="no `sbatch` on this machine"):
        langbench.run(toy(), tmp_path, cluster="slurm")
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    with pytest.raises(langbench.InputError, match=r"needs dask-jobqueue.*\[cluster\]"):
        langbench.run(toy(), tmp_path, cluster="slurm")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "slrum"}, "one of slurm, pbs, sge, lsf"),
        ({"cluster": "slurm", "workers": 2}, "only one of workers and cluster"),
        ({"cluster": "slurm", "jobs": 0}, "whole number from 1"),
        ({"jobs": 2}, "add --cluster"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(langbench.InputError, match=message):
        Cluster(**options)
