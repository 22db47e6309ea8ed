"""Effective draws a second beside nutpie, by studies. It needs PyMC, and langbench-rivals with nutpie.

A run's effective draws are 1 / law_b2_avg. Each method gets the gradients that nutpie spends with its defaults.
"""

import argparse
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

import langbench
from benchmarks.common import one_core, publish
from benchmarks.peers.problems import DRAWS, compiled_by_nutpie, nutpie_alone, problems
from langbench.plugin import Outcome, Run, Sampler

METHODS = ("mclmc", "mams", "adapted(mams, metric='low_rank')")
"""The best by geometric mean, which was chosen on other seeds, and then the best of those that have no bias."""
USUAL_WARMUP = {"diagonal": 400, "low_rank": 800}
REPLICATES = {"schools": 32, "credit": 4, "gaussian": 4, "banana": 96, "rosenbrock": 16, "brownian": 16}
"""Cheap problems with few values get more, since their scores are the noisiest."""


@langbench.register
class OnPymc(Sampler):
    """nutpie as its users run it: on the PyMC model of the problem, with its defaults, whatever the budget."""

    name = "on_pymc"
    expected_budget: ClassVar[bool] = True
    metric: str

    def run(self, run: Run) -> Outcome:
        with run.compiling():
            model, variables = compiled_by_nutpie(run.posterior)
        raw = nutpie_alone(model, self.metric, int(run.rng.integers(2**63)))
        with run.compiling(), run.uncapped():  # Only nutpie's own call is timed.
            values, statistics = (pa.record_batch(batches[0]) for batches in raw.get_arrow_trace())
            run.charge(statistics["n_steps"].to_numpy().sum())
            return run.outcome_from(np.column_stack([values[name].to_pylist()[-DRAWS:] for name in variables]))


def speeds(study: dict[str, Any], out: Path, clock: str = "cpu_seconds") -> pd.DataFrame:
    """Run a study of one problem and one budget. Its methods' rows gain `speed`, and the standard error of its log."""
    results = langbench.run({"judge": "law", **study}, out=out, workers=0)
    rows = results.summary.set_index("method")
    rows[clock] = results.runs.groupby("method")[clock].mean()
    rows["speed"] = 1 / (rows["law_b2_avg"] * rows[clock])
    rows["noise"] = np.log(rows["law_b2_avg_high"] / rows["law_b2_avg_low"]) / 4
    return rows


def figure(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}"


def ratio(ours: pd.Series, peer: pd.Series) -> str:
    """Of speeds, with the factor by which two standard errors would change it."""
    return f"{figure(ours.speed / peer.speed)} ×/ {math.exp(2 * math.hypot(ours.noise, peer.noise)):.1f}"


def contest(problem: dict[str, Any], replicates: int, methods: Sequence[str], seed: int, out: Path) -> pd.DataFrame:
    """For each of nutpie's modes, a row of it on PyMC, one of it with our gradient, and one of each of ours."""
    found = {}
    for metric, warmup in USUAL_WARMUP.items():
        own, lent = f"on_pymc(metric='{metric}')", f"nutpie(metric='{metric}', warmup={warmup})"
        study = {"problems": [problem], "seed": seed}
        first = speeds(study | {"samplers": [own], "budgets": [1], "replicates": 1 + replicates // 8}, out)
        study |= {"budgets": [int(first["gradients"].iloc[0])], "replicates": replicates}
        rows = speeds(study | {"samplers": [own, lent], "schemes": list(methods)}, out)
        found[metric] = rows.rename(lambda name: {"on_pymc": "pymc", "nutpie": "lent"}.get(name.split("(")[0], name))
    return pd.concat(found)


def table(contests: dict[str, pd.DataFrame], methods: Sequence[str]) -> Iterator[list[str]]:
    factors = []
    for label, rows in contests.items():
        metric, lent = (rows["speed"].xs(key, level=1).idxmax() for key in ("pymc", "lent"))
        peer, (best, *others) = rows.loc[metric, "pymc"], (rows.loc[metric, method] for method in methods)
        pairs = [(best, peer), (rows.loc[lent, methods[0]], rows.loc[lent, "lent"]), *((row, peer) for row in others)]
        rate = best.gradients / best.cpu_seconds / (peer.gradients / peer.cpu_seconds)
        factors.append([rate, *(ours.speed / theirs.speed for ours, theirs in pairs)])
        better = f"{figure(peer.speed)} ({metric.replace('_', ' ')})"
        yield [label, better, figure(rate), *(ratio(*pair) for pair in pairs)]
    yield ["Geometric mean", "", *map(figure, np.exp(np.log(factors).mean(axis=0)))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers.speed", description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=REPLICATES, default=REPLICATES)
    parser.add_argument("--credit", type=Path, help="the German credit data as a CSV file; else simulated data")
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the studies' results, whose runs are then reused")
    parser.add_argument("--write", action="store_true", help="put the table in docs/performance.md")
    given = parser.parse_args()
    one_core()
    contests = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.problems:
            problem, out = problems(given.credit)[name], Path(given.keep or scratch, name)
            contests[problem["name"]] = rows = contest(problem, REPLICATES[name], given.methods, given.seed, out)
            print(rows[["gradients", "cpu_seconds", "law_b2_avg", "speed", "divergences"]].to_string(), flush=True)
    best, *others = (f"`{method}`" for method in given.methods)
    header = ["Problem", "nutpie's better mode", "Gradients a second", best, "If nutpie has our gradient", *others]
    publish("best method", header, table(contests, given.methods), given.write)


if __name__ == "__main__":
    main()
