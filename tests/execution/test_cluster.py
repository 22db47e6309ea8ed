"""Real `dask scheduler` and `dask worker` processes, each in a folder of its own."""

import os
import shutil
import subprocess

import pytest
from distributed import Client

import langbench
from langbench.errors import Stopped
from support import ROOT
from toy_studies import PROBLEM, TOY, Processes, estimates, finish, living, stored, toy, until, write_study


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


def test_files_are_shipped_and_edits_reach_a_long_lived_cluster(processes, tmp_path):
    processes.scheduler()
    worker = processes.worker()
    home = tmp_path / "client"
    home.mkdir()
    (home / "d.csv").write_text("x,y\n0.1,2\n0.7,5\n")
    (home / "toy.py").write_text(TOY.read_text().replace("trial.data.sum()", "total(trial)") + "from helper import *")
    (home / "helper.py").write_text("def total(trial): return __file__")
    problems = [PROBLEM, {"model": "noise", "prior": "vague", "data": "d.csv"}]
    study = write_study(home / "s.toml", toy(plugins=["toy.py"], problems=problems))

    remote = langbench.run(study, home / "out", scheduler_file=processes.scheduler_file)
    assert estimates(remote) == estimates(langbench.run(study, home / "serial", 0))
    assert all(path.startswith(worker.cwd()) for path in remote.rows.total)

    (home / "helper.py").write_text("def total(trial): return 42")
    with Client(processes.address, set_as_default=False) as client:
        assert set(langbench.run(study, home / "out", client=client).rows.total) == {42}
        until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    assert not worker.children()


@pytest.mark.slow
def test_losing_workers_and_then_the_scheduler(processes, tmp_path):
    out = tmp_path / "out"
    problems = [{"model": "noise", "prior": "vague", "data": [[1.0], [2.5]]}]
    study = write_study(tmp_path / "s.toml", toy(replicates=40, pause=0.1, problems=problems))

    def start(*options):
        return processes.langbench("run", study, "--out", out, "--scheduler", processes.address, *options)

    def progress():
        before = stored(out)
        until(lambda: stored(out) > before)

    scheduler, worker, client = processes.scheduler(), processes.worker(), start("--wait", 120)
    progress()
    children = worker.children()
    worker.kill()
    until(lambda: not living(children), 10)
    late = processes.worker()
    until(late.children)
    progress()

    children = late.children()
    scheduler.kill()
    status, errors = finish(client)
    assert status == 1 and f"The scheduler was lost. {stored(out)} of 80 runs are stored" in errors
    until(lambda: not living(children), 60)

    processes.scheduler()
    status, errors = finish(start("--wait", 1))
    assert status == 1 and "no workers for 1 s" in errors and "Run the same command again" in errors
    processes.worker("--nthreads", 2)
    status, errors = finish(start("--wait", 120))
    assert status == 0 and "multi-threaded workers" in errors and "wall time was over" in errors
    assert estimates(langbench.load(out)) == estimates(langbench.run(study, tmp_path / "calm", 2))


@pytest.mark.slow
def test_a_killed_client_frees_a_worker_from_an_endless_run(processes, tmp_path):
    processes.scheduler()
    worker = processes.worker(env={"TOY_GATE": str(tmp_path / "gate")})
    study = write_study(tmp_path / "s.toml", toy(acts=["gate"]))
    client = processes.langbench("run", study, "--scheduler", processes.address, "--wait", 120)
    until((tmp_path / "gate.reached").exists)
    client.kill()
    until(lambda: not worker.children(), 60)
    assert langbench.run(toy(), tmp_path / "out", scheduler=processes.address).failures == 0


@pytest.mark.slow
def test_a_run_that_takes_its_worker_down_is_given_up(processes, tmp_path):
    processes.scheduler()
    processes.worker(nanny=True)
    study = toy(acts=["a", "kill_worker", "b"], replicates=1)
    rows = langbench.run(study, tmp_path / "out", scheduler=processes.address, wait=120).rows
    assert list(rows.status) == ["ok", "failed", "ok"] and "workers in turn were lost" in rows.message[1]


def first_on_path(folder):
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def install_toy(folder, text):
    (folder / "toy-1.dist-info").mkdir(parents=True)
    (folder / "toy-1.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    (folder / "toy-1.dist-info" / "entry_points.txt").write_text("[langbench]\ntoy = installed_toy\n")
    (folder / "installed_toy.py").write_text(text)
    return first_on_path(folder)


@pytest.mark.slow
def test_workers_that_differ_are_named_and_left_out(processes, tmp_path):
    right = install_toy(tmp_path / "right", TOY.read_text())
    other = install_toy(tmp_path / "other", TOY.read_text().replace("trial.data.sum()", "-1"))
    shutil.copytree(ROOT / "langbench", tmp_path / "older" / "langbench")
    (tmp_path / "older" / "langbench" / "harness" / "more.py").touch()
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / "langbench.py").write_text("raise ImportError('not installed')")
    causes = {
        "lacks the plugin that gives the study toy": {},
        "has another version of the study toy": other,
        "has langbench ": first_on_path(tmp_path / "older"),
        "cannot import langbench": first_on_path(tmp_path / "bare"),
    }
    processes.scheduler(env=causes["cannot import langbench"])
    for index, environment in enumerate(causes.values()):
        processes.worker("--name", index, env=environment)
    study = write_study(tmp_path / "s.toml", toy(plugins=[], replicates=8))
    command = ["run", study, "--out", tmp_path / "out", "--scheduler", processes.address]
    with Client(processes.address, set_as_default=False) as client:
        client.wait_for_workers(4, timeout=120)
        addresses = {str(worker["name"]): address for address, worker in client.scheduler_info()["workers"].items()}
        status, errors = finish(processes.langbench(*command, env=right))
        assert status == 1 and "No worker can run this study" in errors and not stored(tmp_path / "out")
        for index, cause in enumerate(causes):
            assert f"the worker {addresses[str(index)]} {cause}" in errors
        processes.worker(env=right)
        client.wait_for_workers(5, timeout=120)
    assert finish(processes.langbench(*command, env=right))[0] == 0
    totals = langbench.load(tmp_path / "out").rows.total
    assert len(totals) == 16 and totals.nunique() == 1 and totals[0] != -1


def tls_settings(folder):
    folder.mkdir()
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=cluster", "-days", "1"]
    subprocess.run(["openssl", *request, "-keyout", "key.pem", "-out", "cert.pem"], cwd=folder, check=True)
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": str(folder / "cert.pem")}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__CERT": str(folder / "cert.pem"), f"TLS__{role}__KEY": str(folder / "key.pem")}
    return {f"DASK_DISTRIBUTED__COMM__{key}": value for key, value in settings.items()}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make certificates")
def test_tls_from_the_configuration_of_dask(processes, tmp_path):
    ours, theirs = tls_settings(tmp_path / "ours"), tls_settings(tmp_path / "theirs")
    processes.scheduler("--protocol", "tls", env=ours)
    processes.worker("--protocol", "tls", env=ours)
    assert processes.address.startswith("tls://127.0.0.1")
    command = ["run", write_study(tmp_path / "s.toml", toy()), "--scheduler", processes.address, "--wait", 120]
    status, errors = finish(processes.langbench(*command, env=theirs))
    assert status == 1 and "Cannot reach the scheduler" in errors and "certificate" in errors.lower()
    assert finish(processes.langbench(*command, env=ours))[0] == 0
    assert finish(processes.langbench(*command[:2], "--workers", 1, env=ours))[0] == 0


def test_a_scheduler_that_is_not_there_leaves_the_stored_study_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("langbench.cluster.connection._CONNECT_SECONDS", 0.3)
    with Processes(tmp_path) as processes:
        processes.scheduler()
    langbench.run(toy(), tmp_path, 0)
    before = (tmp_path / "results.sqlite").read_bytes()
    with pytest.raises(Stopped, match=r"Cannot reach the scheduler .* 6 of 8 runs are stored"):
        langbench.run(toy(replicates=4), tmp_path, scheduler=processes.address)
    with pytest.raises(langbench.InputError, match="cannot read the scheduler file"):
        langbench.run(toy(replicates=4), tmp_path, scheduler_file=tmp_path / "absent.json", wait=0)
    with pytest.raises(langbench.InputError, match="cannot connect"):
        langbench.run(toy(replicates=4), tmp_path, scheduler="tcp://127.0.0.1:port")
    assert (tmp_path / "results.sqlite").read_bytes() == before
