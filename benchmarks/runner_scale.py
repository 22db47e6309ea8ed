"""What the runner costs: python -m benchmarks.runner_scale [PART ...]

The parts are scale, one_worker, speedup, saturation, small_saturation and memory.
Run it on an idle machine with two cores or more. It exits with 1 if a target is missed.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
from distributed import Client

import langbench
from benchmarks import sleeping_workers
from benchmarks.sleeping_workers import SECONDS
from langbench.cluster.connection import Cluster
from langbench.cluster.runner import execute
from langbench.store import database
from langbench.studies.plan import plan_study

WORKERS = 2
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
STUDY = """
replicates = {replicates}
budgets = [{budget}]
schemes = ["euler(step={{0.002, 0.004, 0.008, 0.016}})"]
[[problems]]
model = "logistic"
n = 100
p = 10
"""
GUESS = """
from langbench.plugin import Outcome, Sampler, hookimpl

class Guess(Sampler):
    name = "guess"
    sd: float = 1.0

    def run(self, run):
        mean, variance = self.sd * run.rng.random((2, run.p))
        return Outcome(mean, variance, variance.sum(), self.sd, 1000, 300, plain_variance=variance)

@hookimpl
def langbench_parts():
    return [Guess]
"""
missed = []


def show(what: str, value: float, low: float = 0, high: float = float("inf")) -> None:
    target = f"at least {low:g}" if low else f"at most {high:g}" if high < float("inf") else ""
    print(f"{what:<72}{value:>10.4g}  {target}", flush=True)
    if not low <= value <= high:
        missed.append(what)


def peak_mb(who: int) -> float:
    return resource.getrusage(who).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def timed_study(folder: Path, runs: int, budget: int, workers: int) -> tuple[Path, float]:
    """The study file, and the seconds from starting the cluster to closing it."""
    out = Path(tempfile.mkdtemp(dir=folder))
    study = out / "study.toml"
    study.write_text(STUDY.format(replicates=runs // 4, budget=budget))
    plan, start = plan_study(study), time.perf_counter()
    execute(plan, out, Cluster(workers))
    return study, time.perf_counter() - start


def budget_for(folder: Path, seconds: float) -> int:
    """Also warms the kernel cache."""
    budget = 4000
    for _ in range(2):
        study, _ = timed_study(folder, 8 if seconds > 0.01 else 400, budget, 1)
        budget = round(budget * seconds / langbench.load(study.parent).runs.cpu_seconds.median())
    return budget


def command_seconds(*arguments: Any) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "langbench", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def scale(folder: Path) -> None:
    budget = budget_for(folder, 1e-3)
    _, small = timed_study(folder, 10_000, budget, WORKERS)
    study, wall = timed_study(folder, 100_000, budget, WORKERS)
    results = langbench.load(study.parent)
    results.report()
    assert (results.rows.status == "ok").all() and not results.missing
    on_clock = results.rows.seconds.sum()
    in_runs = sum(sum(case.values()) for case in database.finished(study.parent).values())
    show("100,000 runs: milliseconds a run, on the method's clock", on_clock / 100)
    show("  share of the workers' time in runs", in_runs / (WORKERS * wall), low=0.8)
    show("  share on the methods' clocks, without a run's own checks", on_clock / (WORKERS * wall), low=0.8)
    show("  time a run, over that at 10,000 runs", wall / (10 * small), high=1.2)
    show("  peak MB of the client, with the scheduler and the report", peak_mb(resource.RUSAGE_SELF), high=500)
    show("  seconds to report", command_seconds("report", study.parent), high=20)
    show("  seconds to resume, with the report", command_seconds("run", study, "--out", study.parent), high=20)


def one_worker(folder: Path) -> None:
    """As on a cluster, the client and the scheduler here take nothing from the worker's core."""
    budget, before = budget_for(folder, 1e-3), os.times()
    study, wall = timed_study(folder, 50_000, budget, 1)
    client, worker = (sum(os.times()[k : k + 2]) - sum(before[k : k + 2]) for k in (0, 2))
    runs = langbench.load(study.parent).runs
    show("50,000 runs on one worker: CPU milliseconds a run, on the method's clock", 1e3 * runs.cpu_seconds.mean())
    show("  share of the worker's time on the methods' clocks", runs.seconds.sum() / wall, low=0.8)
    show("  share of its CPU time, which a busy machine changes less", runs.cpu_seconds.sum() / worker)
    show("  share of that and the client's and the scheduler's", runs.cpu_seconds.sum() / (worker + client))


def speedup(folder: Path) -> None:
    budget = budget_for(folder, 0.1)
    walls = []
    for workers in (1, 2):
        study, wall = timed_study(folder, 400, budget, workers)
        rows = langbench.load(study.parent).rows
        show(f"workers: {workers}, seconds", wall)
        show("  seconds in runs", rows.seconds.sum())
        show("  CPU seconds in runs, fewer if the machine is busy", rows.cpu_seconds.sum())
        walls.append(wall)
    show("400 runs of 0.1 s: two workers over one", walls[0] / walls[1], low=1.7)


def memory(folder: Path) -> None:
    """The whole command, with its report. The runs do next to nothing, but their rows are as large as Euler's."""
    study = folder / "million.toml"
    (folder / "guess.py").write_text(GUESS)
    text = STUDY.format(replicates=250_000, budget=100).replace("schemes", "samplers").replace("euler(step", "guess(sd")
    study.write_text(f'plugins = ["guess.py"]{text}')
    start = time.perf_counter()
    command = [sys.executable, "-m", "langbench", "run", study, "--out", folder / "million", "--workers", str(WORKERS)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    show("1,000,000 runs: seconds", time.perf_counter() - start)
    show("  peak MB of the client, with the scheduler and the report", peak_mb(resource.RUSAGE_CHILDREN), high=1500)


def saturation(folder: Path, workers: int = 1000, seconds: float = 60) -> None:
    """The client and the scheduler each work on one core, so each saturates at the inverse of its time a run."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 20 * 1024)] * 2)
    file, runs = folder / f"scheduler-{workers}.json", round(workers * seconds / SECONDS)
    study = {"schemes": ["euler"], "budgets": [1e6], "replicates": runs, "problems": [{"model": "logistic", "n": 100}]}
    quiet: dict[str, Any] = {"stderr": subprocess.DEVNULL, "cwd": Path(__file__).parent.parent}
    listen = [*LOOPBACK, "--port", "0", "--scheduler-file", file]
    processes = [scheduler := psutil.Popen([sys.executable, "-m", "dask", "scheduler", *listen], **quiet)]
    try:
        while not file.exists() or not file.read_text().rstrip().endswith("}"):
            time.sleep(0.2)
        address = json.loads(file.read_text())["address"]
        processes.append(
            psutil.Popen([sys.executable, "-m", sleeping_workers.__name__, address, str(workers), folder], **quiet)
        )
        with Client(address) as client:
            while len(client.nthreads()) < workers:
                time.sleep(1)
            plan, start = plan_study(study), time.perf_counter()
            before = time.process_time(), sum(scheduler.cpu_times()[:2])
            execute(plan, Path(tempfile.mkdtemp(dir=folder)), Cluster(client=client))
            spent = time.process_time() - before[0], sum(scheduler.cpu_times()[:2]) - before[1]
            wall = time.perf_counter() - start
        show(f"{runs:,} runs of {SECONDS:g} s on {workers:,} workers: share of their time in runs", seconds / wall)
        show("  CPU milliseconds a run, of the client", 1e3 * spent[0] / runs)
        show("  of the scheduler", 1e3 * spent[1] / runs)
        show("  workers that would fill one core with both", SECONDS * runs / sum(spent), low=min(workers, 1000))
    finally:
        for process in processes:
            process.kill()
            process.wait()


def small_saturation(folder: Path) -> None:
    saturation(folder, workers=16, seconds=60)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scale, one_worker, speedup, saturation, small_saturation, memory)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)
