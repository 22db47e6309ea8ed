"""Gradients to b² = 0.01 on the second moments, beside the figures of Robnik, Cohn-Gordon and Seljak.

    python -m benchmarks.published FOLDER [--target NAME] [--method NAME] [--chains N] [--acceptance RATE]
                                          [--their-tuning] [--write]

FOLDER holds `references.json`, which gives each target's `data_file` and its moments. docs/published.md has the method.
"""

import argparse
import json
import math
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from benchmarks.common import publish
from langbench import plugin
from langbench.data.options import DataOptions
from langbench.plugin import Array, Density, Estimator, Method, Posterior, Run, build, exact, measure
from langbench.studies.densities import density_data
from langbench.warmup import windows
from langbench.warmup.metric_fit import fit_diagonal

METHODS = ("nuts", "malt", "mams", "mclmc")
WARMUP, GOAL = 20_000, 0.01
RUN_LENGTH = 3
"""After its warm-up, each chain runs for this many times the published figure."""


class Target(NamedTuple):
    density: str
    key: str | None
    """Its entry in references.json, if it has data."""
    chains: int
    published: tuple[int, ...]
    duration: float
    """Of the published MALT's trajectories."""


TARGETS = {
    "Gaussian": Target("normal(p=100, condition=1000)", None, 32, (2193, 454, 326, 248), 0.5576),
    "Banana": Target("banana", None, 128, (51372, 11339, 13083, 5054), 0.9828),
    "Rosenbrock": Target("rosenbrock", None, 32, (29123, 55920, 19846, 11146), 1.024),
    "Brownian motion": Target("brownian_motion", "brownian_motion", 64, (7535, 6275, 3247, 1574), 1.217),
    "Sparse German credit": Target("sparse_logistic", "german_credit_sparse", 16, (13830, 13433, 7145, 4116), 1.568),
    "Item response": Target("item_response", "item_response", 32, (7264, 14151, 6782, 1576), 0.8189),
}


class RunningError(Estimator):
    """The plain average. It also keeps the mean b² of the running average after each step."""

    name: ClassVar[str] = "running_error"
    truth: Any
    variance: Any
    curve: Any

    def begin(self, run: Run) -> tuple[Any, int]:
        return 0.0, 0

    def fold(self, total: tuple[Any, int], path: plugin.Path) -> tuple[Any, int]:
        sums = total[0] + np.cumsum(path.positions[1:] - self.truth, axis=0)
        counts = total[1] + np.arange(1, len(sums) + 1)
        self.curve.append((sums**2 / self.variance).mean(axis=1) / counts**2)
        return sums[-1], int(counts[-1])

    def finish(self, total: tuple[Any, int], time: float) -> Array:
        return np.zeros((2, self.truth.size))


def problem(target: Target, folder: Path) -> tuple[Posterior, Array, Array]:
    """The posterior, and the mean and the variance of each value's square."""
    density = build("density", target.density)
    assert isinstance(density, Density)
    if target.key is None:
        truth = exact(posterior := Posterior(density), build("observable", "second_moment"))
        return posterior, truth.mean, truth.variance
    entry = json.loads((folder / "references.json").read_text())[target.key]
    source = entry["sources"].get("exact") or entry["sources"]["sampler_benchmarks"]
    data = density_data(density, folder / entry["data_file"], DataOptions()).values
    return Posterior(density, data=data), np.array(source["mean_square"]), np.array(source["var_square"])


def sampler(method: str, target: Target, acceptance: float, their_tuning: bool) -> Method:
    """Only the adjusted samplers have a rate of acceptance to aim at."""
    settings = f"warmup={WARMUP}" + f", {acceptance=}" * (method != "mclmc")
    settings += f", duration={target.duration}" * (their_tuning and method == "malt")
    return build("scheme", f"{method}({settings})")


def marginal_scales(draws: Array, gradients: Array, previous: Array, found: Array) -> None:
    """The published metric, which is each coordinate's sd, once there are enough draws for it. This is a kernel."""
    fit_diagonal(draws, gradients, previous, found)
    if len(draws) > 200:
        found[4] = found[1]


def curves(method: Method, posterior: Posterior, truth: Array, variance: Array, grid: Array, chains: int) -> Array:
    """For each chain, the mean b² at each number of gradients since its warm-up."""
    found, square = [], build("observable", "second_moment")
    for seed in range(chains):
        estimator = RunningError(truth=truth, variance=variance, curve=[])
        budget, rng = WARMUP + 1.05 * grid[-1], np.random.default_rng(seed)
        run = measure(method, posterior, budget=budget, rng=rng, estimator=estimator, target=square)
        if run.warmup_gradients is None:
            found.append(np.full(grid.size, np.inf))
            continue
        curve = np.concatenate(estimator.curve)
        spent = np.arange(1, curve.size + 1) * (run.gradients - run.warmup_gradients) / curve.size
        found.append(np.interp(grid, spent, curve))
    return np.array(found)


def crossing(errors: Array, grid: Array) -> float:
    """The gradients after which the median over chains stays under the goal; infinite if it ends above it."""
    above = np.flatnonzero(np.median(errors, axis=0) > GOAL)
    return float(np.append(grid, math.inf)[above[-1] + 1 if above.size else 0])


def cell(errors: Array, grid: Array, published: int) -> str:
    """Ours with its relative bootstrap sd over chains, theirs, and the ratio."""
    if (ours := crossing(errors, grid)) == math.inf:
        return f"over {grid[-1]:,.0f} / {published:,}"
    picks = np.random.default_rng(0).integers(len(errors), size=(200, len(errors)))
    low, high = np.quantile([min(crossing(errors[pick], grid), grid[-1]) for pick in picks], [0.16, 0.84])
    return f"{ours:,.0f} ± {(high - low) / (2 * ours):.0%} / {published:,} = **{ours / published:.2f}**"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", action="append", choices=TARGETS)
    parser.add_argument("--method", action="append", choices=METHODS)
    parser.add_argument("--chains", type=int)
    parser.add_argument("--acceptance", type=float, default=0.9, help="the default is the published rate")
    parser.add_argument("--their-tuning", action="store_true", help="use the published metric, and MALT's duration")
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    if options.their_tuning:
        windows.fit_diagonal = marginal_scales
    methods, rows = options.method or METHODS, []
    for name in options.target or TARGETS:
        target = TARGETS[name]
        moments, chains, cells = problem(target, options.folder), options.chains or target.chains, []
        for method in methods:
            published = target.published[METHODS.index(method)]
            grid = np.geomspace(published / 20, RUN_LENGTH * published, 400)
            errors = curves(sampler(method, target, options.acceptance, options.their_tuning), *moments, grid, chains)
            cells.append(cell(errors, grid, published))
        rows.append([name, str(chains), *cells])
        print(*rows[-1], sep="  |  ", flush=True)
    table = "published with their tuning" if options.their_tuning else "published"
    publish(table, ["Target", "Chains", *(f"`{method}`" for method in methods)], rows, options.write)


if __name__ == "__main__":
    main()
