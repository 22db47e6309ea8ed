"""Gradients, steps, combinators and estimators. Each is compiled in `setup`, and timed in CPU seconds."""

import time
from typing import ClassVar

import numpy as np

from langbench.plugin import Posterior, exact

from .parts import MODELS, SCHEMES
from .problems import registry, require, runner, simulated


class _Timed:
    timer = staticmethod(time.process_time)
    repeat, number, warmup_time, rounds = 7, 1, 0.0, 2
    timeout = 300


class Gradient(_Timed):
    params: ClassVar = [MODELS, ["10x2", "1000x25"]]
    param_names: ClassVar = ["model", "size"]

    def setup(self, model: str, size: str) -> None:
        require(model)
        n, p = map(int, size.split("x"))
        self.posterior, self.points = simulated(model, n, p), np.zeros((2000 if n > 100 else 200_000, p))
        self.posterior.gradients(self.points[:1])

    def time_gradients(self, model: str, size: str) -> None:
        self.posterior.gradients(self.points)


class Scheme(_Timed):
    params: ClassVar = [*SCHEMES, "euler + control_variate", "preconditioned(multilevel(ubu))"]
    param_names: ClassVar = ["method"]

    def setup(self, method: str) -> None:
        require(method)
        self.run = runner(method, simulated("logistic", 100, 10))
        self.run(1e3)

    def time_run(self, method: str) -> None:
        self.run(2e4 if "sgld" in method else 1e5)


class Table(_Timed):
    def setup(self) -> None:
        self.run = runner("euler", simulated("tabulated(logistic)", 10_000, 20))
        self.run(1e3)

    def time_run(self) -> None:
        self.run(2e5)


class ShortRun(_Timed):
    """The mode search, the tuning and the Python around a run."""

    def setup(self) -> None:
        self.run = runner("euler", simulated("logistic", 100, 10))
        self.run(100)

    def time_hundred_runs(self) -> None:
        for seed in range(100):
            self.run(100, seed)


class ShortWarmUp(_Timed):
    """Runs of 3,000 gradients on a density, which are mostly warm-up."""

    params: ClassVar = ["nuts", "mclmc", "adapted(ubu)"]
    param_names: ClassVar = ["method"]

    def setup(self, method: str) -> None:
        require(method)
        self.run = runner(method, Posterior(registry().one("density", "eight_schools")))
        self.run(3000)

    def time_twenty_runs(self, method: str) -> None:
        for seed in range(20):
            self.run(3000, seed)


class Reference(_Timed):
    params: ClassVar = ["gaussian 1000 100", "logistic 1000 10", "laplace 1000 2", "radial 50 2", "radial 50 5"]
    param_names: ClassVar = ["problem"]
    repeat = 3

    def setup(self, problem: str) -> None:
        model, n, p = problem.split()
        self.posterior = simulated(model, int(n), int(p))
        exact(self.posterior)

    def time_exact(self, problem: str) -> None:
        exact(self.posterior)


class Memory:
    params: ClassVar = [10**4, 10**7]
    param_names: ClassVar = ["steps"]
    timeout = 300

    def setup_cache(self) -> None:
        """Compile in another process, since compilation has a peak of its own."""
        self.peakmem_euler(100)

    def peakmem_euler(self, steps: int) -> None:
        runner("euler", simulated("gaussian", 10, 100))(steps)
