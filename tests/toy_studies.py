"""Studies of the toy kind, and real Dask and client processes on 127.0.0.1 to run them."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from langbench.store import database
from support import FIXTURES

TOY = FIXTURES / "toy_plugin.py"
PROBLEM = {"model": "noise", "prior": "vague", "n": 5, "p": 2}
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def toy(**keys):
    return {"kind": "toy", "plugins": [str(TOY)], "replicates": 3, "problems": [PROBLEM]} | keys


def write_study(path, study):
    lines = [f"{key} = {json.dumps(value)}" for key, value in study.items() if key != "problems"]
    for problem in study["problems"]:
        lines += ["[[problems]]", *(f"{key} = {json.dumps(value)}" for key, value in problem.items())]
    path.write_text("\n".join(lines) + "\n")
    return path


def estimates(results):
    """By run, and refusing a duplicate."""
    rows = results.rows[results.rows.task == "run"]
    keys = list(zip(rows.problem, rows.method, rows.dataset, rows.get("budget", rows.n), rows.replicate, strict=True))
    assert len(set(keys)) == len(keys)
    return dict(zip(keys, rows.estimate, strict=True))


def stored(folder):
    return sum(map(len, database.finished(folder).values()))


def until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.05)
    return value


def living(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


class Processes:
    """Starts processes, each in a folder of its own, and kills those that are left on exit."""

    def __init__(self, folder):
        self.folder, self.started = folder, []
        self.scheduler_file = folder / "scheduler.json"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            self.kill(process)

    def start(self, *arguments, env=None, **options):
        home = self.folder / f"process{len(self.started)}"
        home.mkdir(parents=True)
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(home)} | (env or {})
        with (home / "log").open("w") as log:
            options = {"stdout": log, "stderr": log} | options
            process = psutil.Popen([sys.executable, *map(str, arguments)], cwd=home, env=environment, **options)
        self.started.append(process)
        return process

    def kill(self, process):
        for member in living([*(process.children(recursive=True) if living([process]) else ()), process]):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.communicate()

    def scheduler(self, *arguments, **options):
        self.scheduler_file.unlink(missing_ok=True)
        listen = [*LOOPBACK, "--port", 0, "--scheduler-file", self.scheduler_file]
        process = self.start("-m", "dask", "scheduler", *listen, *arguments, **options)
        until(lambda: self.scheduler_file.exists() and self.scheduler_file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self.scheduler_file.read_text())["address"]
        return process

    def worker(self, *arguments, nanny=False, **options):
        flags = [*LOOPBACK, "--nthreads", 1, "--nanny" if nanny else "--no-nanny"]
        return self.start("-m", "dask", "worker", self.address, *flags, *arguments, **options)

    def langbench(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return self.start("-m", "langbench", *arguments, **pipes | options)


def finish(process):
    """The exit status and standard error."""
    _, errors = process.communicate(timeout=180)
    assert "Traceback" not in errors, errors
    return process.returncode, errors
