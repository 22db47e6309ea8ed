"""What a user waits for around the kernels: start-up, and the runner's own work."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import ClassVar

import langbench

from .bridges import STAN_COUNTS

_COMMANDS = {
    "help": ["--help"],
    "reference": ["reference", "data.csv", "--model", "logistic"],
    "dry-run": ["run", "study.toml", "--workers", "0", "--dry-run"],
}
_STUDY = 'replicates = 4\nbudgets = [1e3]\nschemes = ["euler"]\n[[problems]]\nmodel = "logistic"\ndata = "data.csv"\n'


class StartUp:
    params: ClassVar = list(_COMMANDS)
    param_names: ClassVar = ["command"]
    repeat, number, warmup_time, rounds = 3, 1, 0.0, 2
    timeout = 300

    def setup(self, command: str) -> None:
        self.folder = tempfile.TemporaryDirectory()
        Path(self.folder.name, "data.csv").write_text("x\n0.5\n1.25\n-0.75\n")
        Path(self.folder.name, "study.toml").write_text(_STUDY)
        self.time_command(command)

    def teardown(self, command: str) -> None:
        self.folder.cleanup()

    def time_command(self, command: str) -> None:
        line = [sys.executable, "-m", "langbench", *_COMMANDS[command]]
        subprocess.run(line, cwd=self.folder.name, check=True, capture_output=True)


class StanDraws:
    """`draws` on a small Stan model, with the kernels in the cache and without."""

    params: ClassVar = ["warm", "cold"]
    param_names: ClassVar = ["cache"]
    repeat, number, warmup_time, rounds = 1, 1, 0.0, 2
    timeout = 300

    def setup(self, cache: str) -> None:
        if not importlib.util.find_spec("stanli"):
            raise NotImplementedError("the extra `stan` is not installed")
        self.folder = tempfile.TemporaryDirectory()
        Path(self.folder.name, "counts.stan").write_text(STAN_COUNTS)
        if cache == "warm":
            self.time_draws(cache)

    def teardown(self, cache: str) -> None:
        self.folder.cleanup()

    def time_draws(self, cache: str) -> None:
        line = [sys.executable, "-m", "langbench", "draws", "--density", "stan('counts.stan')", "--output", "draws.csv"]
        empty = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=self.folder.name)} if cache == "cold" else {}
        subprocess.run(line, cwd=self.folder.name, env=os.environ | empty, check=True, capture_output=True)


class Runner:
    timer = staticmethod(time.process_time)
    repeat, number, warmup_time, rounds = 3, 1, 0.0, 2
    timeout = 300

    def setup(self) -> None:
        self._study(2)

    def time_thousand_short_runs(self) -> None:
        self._study(1000)

    def _study(self, replicates: int) -> None:
        problem = {"model": "logistic", "n": 10, "p": 2}
        with tempfile.TemporaryDirectory() as folder:
            study = {"replicates": replicates, "budgets": [100], "schemes": ["euler"], "problems": [problem]}
            langbench.run(study, out=folder, workers=0)
