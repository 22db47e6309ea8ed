"""Clusters whose workers come and go, pause, or have another Python; and batches on large clusters."""

import threading
import time
from contextlib import contextmanager

import pytest
from distributed import Client, LocalCluster

import langbench
from langbench.cluster.backlog import Backlog
from langbench.store.rows import Record
from langbench.studies.plan import plan_study
from toy_studies import Processes, estimates, finish, stored, toy, until, write_study

OTHER_PYTHON = """
import os
import distributed.versions

host = distributed.versions.get_system_info()
distributed.versions.get_system_info = lambda: host | {"python": "3.99.0.final.0"}

def dask_setup(node):
    # Another Python crashes on the client's bytecode, which cloudpickle rebuilds with this function.
    import cloudpickle.cloudpickle
    if hasattr(node, "executors"):
        cloudpickle.cloudpickle._make_function = lambda *_: os._exit(11)
"""


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@contextmanager
def local_cluster(workers):
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, memory_limit=0, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield cluster, client


@contextmanager
def repeating(action, seconds):
    stop = threading.Event()

    def repeat():
        while not stop.wait(seconds):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.mark.slow
def test_an_adaptive_cluster_grows_from_nothing_finishes_and_shrinks(tmp_path):
    sizes = []
    with local_cluster(0) as (cluster, client):
        cluster.adapt(minimum=0, maximum=3, interval="250ms")
        with repeating(lambda: sizes.append(len(cluster.scheduler.workers)), 0.1):
            results = langbench.run(toy(replicates=100, pause=0.1), tmp_path, client=client)
        assert (sizes[0], max(sizes)) == (0, 3)
        assert len(estimates(results)) == 200 and not results.failures
        until(lambda: not cluster.scheduler.workers and not cluster.scheduler.tasks, 30)


def test_the_scheduler_sees_a_bounded_backlog(tmp_path):
    seen = []
    with local_cluster(0) as (cluster, client):
        scheduler = cluster.scheduler
        with (
            repeating(lambda: seen.append(len(scheduler.tasks)), 0.1),
            pytest.raises(langbench.Stopped, match="no workers"),
        ):
            langbench.run(toy(acts=["long"], replicates=10**6), tmp_path, client=client, wait=1.5)
        assert max(seen) == 1000
        until(lambda: not scheduler.tasks, 30)


@pytest.mark.slow
def test_a_run_is_not_blamed_for_workers_that_retire(tmp_path, monkeypatch):
    gate = tmp_path / "gate"
    monkeypatch.setenv("TOY_GATE", str(gate))
    retired = []
    with local_cluster(1) as (cluster, client):

        def retire_the_busy_worker():
            if len(retired) == 5:
                gate.touch()
            elif gate.with_suffix(".reached").exists():
                gate.with_suffix(".reached").unlink()
                (old,) = cluster.scheduler.workers
                cluster.scale(len(cluster.worker_spec) + 1)
                client.wait_for_workers(2)
                retired.append(client.retire_workers([old], close_workers=True))

        with repeating(retire_the_busy_worker, 0.1):
            rows = langbench.run(toy(acts=["gate"], replicates=1), tmp_path / "out", client=client).rows
    assert len(retired) == 5 and list(rows.status) == ["ok"]


@pytest.mark.slow
def test_a_paused_worker_is_named_and_gets_no_work(processes, tmp_path):
    processes.scheduler()
    paused = processes.worker("--memory-limit", "20MB")
    until(lambda: "Pausing worker" in (tmp_path / "process1" / "log").read_text())
    command = ["run", write_study(tmp_path / "s.toml", toy()), "--out", tmp_path / "out"]
    command += ["--scheduler", processes.address]
    status, errors = finish(processes.langbench(*command, "--wait", 5))
    assert status == 1 and "Dask has paused the worker tcp://" in errors and "--memory-limit" in errors
    processes.worker()
    assert finish(processes.langbench(*command, "--wait", 120))[0] == 0
    assert stored(tmp_path / "out") == 6 and not paused.children()


@pytest.mark.slow
def test_a_worker_that_pauses_finishes_its_run_and_gives_back_the_rest(tmp_path, monkeypatch):
    from distributed.core import Status

    gate = tmp_path / "gate"
    monkeypatch.setenv("TOY_GATE", str(gate))
    with local_cluster(1) as (cluster, client):
        (first,) = cluster.workers.values()

        def pause_during_the_run():
            if gate.with_suffix(".reached").exists() and not gate.exists():
                cluster.loop.add_callback(setattr, first, "status", Status.paused)
                time.sleep(2)
                cluster.scale(2)
                gate.touch()

        with repeating(pause_during_the_run, 0.1):
            results = langbench.run(toy(acts=["gate"], replicates=4), tmp_path / "out", client=client)
        assert first.status == Status.paused and first.state.executed_count == 2  # The study's input, and one batch.
    assert list(results.rows.status) == ["ok"] * 4


@pytest.mark.slow
def test_another_python_is_named_before_it_is_sent_code(processes, tmp_path):
    (tmp_path / "other.py").write_text(OTHER_PYTHON)
    other = ["--preload", tmp_path / "other.py"]
    command = ["run", write_study(tmp_path / "s.toml", toy()), "--out", tmp_path / "out", "--scheduler"]
    processes.scheduler(*other)
    status, errors = finish(processes.langbench(*command, processes.address))
    assert status == 1 and f"The scheduler {processes.address} has Python 3.99, and the client has 3." in errors

    processes.scheduler()
    stranger = processes.worker(*other)
    status, errors = finish(processes.langbench(*command, processes.address, "--wait", 120))
    assert status == 1 and "has Python 3.99, and the client has 3." in errors and "No worker can run" in errors
    processes.worker()
    with Client(processes.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
    assert finish(processes.langbench(*command, processes.address))[0] == 0
    assert stored(tmp_path / "out") == 6 and stranger.poll() is None


@pytest.mark.parametrize(("slots", "runs", "largest"), [(1, 50, 1), (2, 50, 1), (16, 5000, 15), (1000, 200_000, 40)])
def test_batches_grow_with_the_cluster(slots, runs, largest):
    plan = plan_study(toy(acts=["a"], replicates=runs + 1))
    backlog, sizes, under_way = Backlog(plan.jobs, {plan.jobs[0].key: {runs: 0.499}}), [], []
    while backlog.waiting:
        under_way.append(backlog.take(slots))
        sizes.append(len(under_way[-1]))
        if len(under_way) == slots:
            backlog.done([(run, Record("ok", 0.499, "")) for run in under_way.pop(0)])
    assert sum(sizes) == runs and max(sizes) == largest
    assert runs / len(sizes) >= largest / 2 and sizes[-1] <= max(largest / 4, 1)


def test_a_small_study_still_reaches_every_worker_of_a_large_cluster():
    plan = plan_study(toy(acts=["a"], replicates=1001))
    backlog = Backlog(plan.jobs, {plan.jobs[0].key: {1000: 0.5}})
    assert {len(backlog.take(1000)) for _ in range(1000)} == {1}
