"""Runs that go wrong, and studies that are stopped."""

import signal
import sys

import psutil
import pytest

import langbench
from langbench.cluster.connection import Cluster
from toy_studies import TOY, Processes, estimates, finish, living, stored, toy, until, write_study

if sys.platform == "win32":
    pytest.skip("these faults are planted with POSIX signals and limits", allow_module_level=True)


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


def verdicts(results):
    rows = results.rows.fillna({"message": ""})
    assert rows.groupby("method").status.nunique().max() == 1
    return {row.method: (row.status, row.message) for row in rows.itertuples()}


def check_faults(processes, tmp_path, expected, replicates, *options):
    study = write_study(tmp_path / "s.toml", toy(acts=["a", *expected, "b"], replicates=replicates, timeout=2))
    status, _ = finish(processes.langbench("run", study, "--out", tmp_path / "out", *options))
    assert status == 1 and (tmp_path / "out" / "report.html").exists()
    results = langbench.load(tmp_path / "out")
    assert len(results.rows) == replicates * (len(expected) + 2)
    found = verdicts(results)
    assert found.pop("a") == found.pop("b") == ("ok", "")
    for act, (status, message) in expected.items():
        assert found[act][0] == status and message in found[act][1]


GENTLE = {
    "raise": ("failed", "ZeroDivisionError: division by zero (toy_plugin.py, line"),
    "exit": ("failed", "SystemExit: 3"),
    "opaque": ("failed", "the row cannot be stored"),
    "loop": ("timeout", "timeout of 2 s"),
    "unfit": ("skipped", "no fit"),
    "misfit": ("skipped", "never fits"),
    "diverge": ("diverged", "too far"),
    "print": ("ok", ""),
}
VIOLENT = {
    "segfault": ("failed", "Segmentation fault"),
    "vanish": ("failed", "exited with status 7"),
    "killed": ("failed", "was killed"),
    "hold": ("timeout", "timeout of 2 s"),
    "compile": ("ok", ""),
}


@pytest.mark.slow
def test_a_faulty_plugin_costs_only_its_own_runs(processes, tmp_path):
    check_faults(processes, tmp_path, GENTLE | {"segfault": VIOLENT["segfault"]}, 1, "--workers", 1)


@pytest.mark.slow
def test_every_violent_end(processes, tmp_path):
    check_faults(processes, tmp_path, VIOLENT, 2, "--workers", 2)


@pytest.mark.slow
def test_faults_without_workers(processes, tmp_path):
    check_faults(processes, tmp_path, GENTLE | {"compile": ("ok", "")}, 1, "--workers", 0)


def test_running_again_retries_failures_alone(tmp_path, monkeypatch):
    study = toy(acts=["flaky", "a", "diverge"])
    first = langbench.run(study, tmp_path, 0)
    assert first.failures == 3 and "TOY_MENDED" in first.rows.traceback[0]
    monkeypatch.setenv("TOY_MENDED", "1")
    second = langbench.run(study, tmp_path, 0)
    assert second.failures == 0 and len(second.rows) == 9
    assert list(second.rows.seconds[3:]) == list(first.rows.seconds[3:])


@pytest.mark.parametrize(
    ("number", "workers"),
    [
        (signal.SIGKILL, 2),
        (signal.SIGTERM, 1),
        pytest.param(signal.SIGINT, 2, marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, 0, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_stopped_client_leaves_its_results_and_no_process(processes, tmp_path, monkeypatch, number, workers):
    out, gate = tmp_path / "out", tmp_path / "gate"
    monkeypatch.setenv("TOY_GATE", str(gate))
    study = write_study(tmp_path / "s.toml", toy(acts=["a", "gate"], replicates=6, pause=0.2))
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    client = processes.langbench("run", study, "--out", out, "--workers", workers, **restore)
    until(lambda: gate.with_suffix(".reached").exists() and stored(out))

    with pytest.raises(langbench.InputError, match="another run is writing"):
        langbench.run(study, out, 0)
    with pytest.warns(UserWarning, match="unfinished"):
        early = langbench.load(out, plugins=[TOY])
    assert 0 < len(early.rows) <= 6 and "unfinished" in early.verdict
    children = client.children(recursive=True)
    listening = [c.laddr.ip for p in (client, *children) for c in p.net_connections() if c.status == "LISTEN"]
    assert set(listening) == ({"127.0.0.1"} if workers else set())

    client.send_signal(number)
    status, errors = finish(client)
    until(lambda: not living(children), 10)
    if number != signal.SIGKILL:
        assert status == 130 and f"{stored(out)} of 12 runs are stored in {out}. Run the same command" in errors
    gate.touch()
    resumed = langbench.run(study, out, 0)
    assert set(early.rows.stamp) < set(resumed.rows.stamp)
    assert estimates(resumed) == estimates(langbench.run(study, tmp_path / "calm", 0))


def test_a_full_disk_stops_the_study_and_keeps_what_was_stored(processes, tmp_path):
    import resource

    def fill_at_1_mb():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    study, out = write_study(tmp_path / "s.toml", toy(replicates=2500)), tmp_path / "out"
    status, errors = finish(processes.langbench("run", study, "--out", out, "--workers", 0, preexec_fn=fill_at_1_mb))
    assert status == 1 and "disk space" in errors and f"{stored(out):,} of 5,000 runs are stored" in errors
    assert 0 < stored(out) < 5000
    assert len(estimates(langbench.run(study, out, 0))) == 5000


def test_the_local_cluster_looks_up_no_outside_address_and_leaves_no_process(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("distributed.utils._get_ip", lambda host, *_, **__: asked.append(host) or "127.0.0.1")
    before = set(psutil.Process().children())
    assert langbench.run(toy(), tmp_path, 1).failures == 0
    assert set(asked) <= {"127.0.0.1"} and set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": -1}, "whole number from 0"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "only one of workers and scheduler"),
        ({"client": "tcp://127.0.0.1:1"}, "distributed.Client"),
        ({"wait": -1}, "number of seconds"),
    ],
)
def test_bad_cluster_options(options, message):
    with pytest.raises(langbench.InputError, match=message):
        Cluster(**options)
