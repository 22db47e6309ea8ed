"""The problems on which samplers race, and each sampler as a function from a seed to one run."""

import importlib.util
import inspect
import runpy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.tracked.problems import credit, simulated
from langbench.plugin import Array, Posterior, build, measure

MODELS = Path(__file__).with_name("models")
SCHOOLS = Path(__file__).parent.parent / "posteriordb" / "models" / "eight_schools_noncentered"
PROBLEMS = ("schools", "credit", "gaussian", "banana", "rosenbrock", "brownian")
METRICS = ("diagonal", "low_rank")
DRAWS = 1000


class Result(NamedTuple):
    mean: Array
    gradients: float
    seconds: float
    """Of CPU time, with the warm-up and without compilation."""


Contender = Callable[[int], Result]


@dataclass(frozen=True)
class Problem:
    """One posterior, built in and as model files."""

    label: str
    built_in: Posterior
    stem: Path
    """Of its files for PyMC and perhaps for Stan."""
    data: dict[str, Any]
    variables: list[str]
    """Those of the files that are judged, in the order of the built-in values."""
    runs: int
    """In each round. Cheap problems with few values get more, since their errors are the noisiest."""

    def bridged(self, language: str) -> Posterior:
        file = self.stem.with_suffix(".py" if language == "pymc" else ".stan")
        fields = {key: np.asarray(value).tolist() for key, value in self.data.items()}
        return Posterior(build("density", f"{language}({str(file)!r})"), None, fields)


def problem(name: str, credit_file: Path | None) -> Problem:
    if name == "credit":
        found = credit(credit_file) if credit_file else simulated("logistic_regression", 1000, 25)
        design, y = np.ascontiguousarray(found.data[:, :-1]), found.data[:, -1].astype(int)
        label = "German credit" if credit_file else "`logistic_regression` (1000, 25)"
        return Problem(label, found, MODELS / name, {"n": found.n, "p": found.p, "design": design, "y": y}, ["x"], 1)
    if name == "schools":
        found = Posterior(build("density", "eight_schools"))
        data = {"J": 8, "y": found.prepared.y, "sigma": found.prepared.precision**-0.5}
        return Problem("Eight schools", found, SCHOOLS, data, ["theta", "mu", "tau"], 12)
    if name == "gaussian":
        found = Posterior(build("density", "normal(p=100, condition=1e4, rotate=True)"))
        return Problem(
            "Rotated Gaussian", found, MODELS / name, {"p": 100, "precision": found.prepared.matrix}, ["x"], 1
        )
    if name == "brownian":
        density = build("density", "brownian_motion")
        found = Posterior(density, None, density.simulate(np.random.default_rng(0)))
        seen = np.flatnonzero(found.prepared.seen)
        data = {"times": found.p - 2, "seen": seen, "y": found.prepared.y[seen]}
        return Problem("Brownian motion", found, MODELS / name, data, ["a", "b", "locs"], 2)
    variables, runs = (["first", "second"], 8) if name == "banana" else (["x", "y"], 1)
    return Problem(name.capitalize(), Posterior(build("density", name)), MODELS / name, {}, variables, runs)


def ours(method: str, posterior: Posterior, budget: float, variables: list[str] | None = None) -> Contender:
    """`method` is "scheme", "scheme + estimator" or "sampler:name". It has compiled by the time that this returns."""
    name, _, estimator = method.partition(" + ")
    part = build("sampler" if name.startswith("sampler:") else "scheme", name)
    folding, bases = build("estimator", estimator or "cesaro"), [name.partition("[")[0] for name in posterior.names]
    judged = [k for variable in variables or () for k, base in enumerate(bases) if base == variable] or slice(None)

    def run(seed: int, budget: float = budget) -> Result:
        found = measure(part, posterior, budget=int(budget), rng=np.random.default_rng(seed), estimator=folding)
        if found.estimate is None:
            raise RuntimeError(f"{method} gave no estimate on {posterior}: {found.message}")
        return Result(found.estimate[judged], found.gradients, found.cpu_seconds)

    run(0, min(budget, 5000))
    return run


def nutpie_contenders(task: Problem, draws: int = DRAWS) -> dict[str, Contender]:
    """With its defaults, for each metric. Building ArviZ's objects is not timed."""
    import nutpie
    import pyarrow as pa

    compiled = nutpie.compile_pymc_model(runpy.run_path(str(task.stem.with_suffix(".py")))["model"](task.data))
    newer = "adaptation" in inspect.signature(nutpie.sample).parameters
    settings = {"chains": 1, "cores": 1, "draws": draws, "progress_bar": False, "return_raw_trace": True}

    def contender(options: dict[str, Any]) -> Contender:
        def run(seed: int) -> Result:
            began = time.process_time()
            raw = nutpie.sample(compiled, seed=seed, **settings, **options)
            seconds = time.process_time() - began
            values, statistics = (pa.record_batch(batches[0]) for batches in raw.get_arrow_trace())
            mean = np.hstack([np.mean(values[name].to_pylist()[-draws:], axis=0) for name in task.variables])
            return Result(mean, sum(statistics["n_steps"].to_pylist()), seconds)

        return run

    low_rank = {"adaptation": "low_rank"} if newer else {"low_rank_modified_mass_matrix": True}
    return {"diagonal": contender({}), "low_rank": contender(low_rank)}


def cmdstan_contender(task: Problem) -> Contender | None:
    """With its defaults, and timed by its own clock. None unless cmdstanpy finds CmdStan."""
    file = task.stem.with_suffix(".stan")
    if not (file.exists() and importlib.util.find_spec("cmdstanpy")):
        return None
    import cmdstanpy

    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        return None
    model = cmdstanpy.CmdStanModel(stan_file=file)

    def run(seed: int) -> Result:
        fit = model.sample(task.data, chains=1, iter_sampling=DRAWS, seed=seed, save_warmup=True, show_progress=False)
        mean = np.hstack([fit.stan_variable(name).mean(axis=0) for name in task.variables])
        return Result(mean, fit.draws_pd(inc_warmup=True)["n_leapfrog__"].sum(), fit.time[0]["total"])

    return run
