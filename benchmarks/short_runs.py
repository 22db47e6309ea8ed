"""The time for a gradient in short and in long runs, beside that of another checkout.

git worktree add ../before d738753 && python -m benchmarks.short_runs --before ../before
"""

import argparse
import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.common import best_of, one_core, publish
from langbench.plugin import Posterior, build, measure

TARGETS = {
    "Eight schools": "eight_schools",
    "Gaussian": "normal(p=100, condition=1000)",
    "Brownian motion": "brownian_motion",
    "Radon": "radon",
}
METHODS = ("nuts", "walnuts", "mclmc", "mams", "adapted(ubu)")
SHORT, LONG = 3000, 300_000
SEEDS = {SHORT: 10, LONG: 1}
method_of = cache(partial(build, "scheme"))


@cache
def posterior_of(expression: str) -> Posterior:
    density = build("density", expression)
    return Posterior(density, data=density.simulate(np.random.default_rng(1)))


def nanoseconds(density: str, expression: str, budget: int) -> float:
    """For a gradient, with everything that a run does."""
    method = method_of(expression)
    rngs = map(np.random.default_rng, range(SEEDS[budget]))
    runs = [measure(method, posterior_of(density), budget=budget, rng=rng) for rng in rngs]
    assert all(run.status == "ok" for run in runs)
    return 1e9 * sum(run.cpu_seconds for run in runs) / sum(run.gradients for run in runs)


class Checkout:
    """This script in a process that imports another checkout's langbench, and times what it is told to."""

    def __init__(self, folder: Path) -> None:
        path = os.pathsep.join(str(each.resolve()) for each in (folder, folder / "plugins"))
        command, pipe = [sys.executable, __file__, "--serve"], subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=os.environ | {"PYTHONPATH": path}, text=True
        )

    def nanoseconds(self, density: str, expression: str, budget: int) -> float:
        print(density, expression, budget, sep=";", file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


def serve() -> None:
    for line in sys.stdin:
        density, expression, budget = line.split(";")
        print(nanoseconds(density, expression, int(budget)), flush=True)


def rows_of(name: str, before: Checkout, rounds: int) -> list[list[str]]:
    contenders = {}
    for method in METHODS:
        for budget in SEEDS:
            contenders["now", method, budget] = partial(nanoseconds, TARGETS[name], method, budget)
            if method != "walnuts":  # The release before it had none.
                contenders["before", method, budget] = partial(before.nanoseconds, TARGETS[name], method, budget)
    best, rows = best_of(contenders, rounds), []
    for method in METHODS:
        short, long = best["now", method, SHORT], best["now", method, LONG]
        cells = [f"{long:,.0f}", f"{long / best['now', 'nuts', LONG]:.2f}", f"{short / long:.1f}"]
        for budget in SEEDS:
            old = best.get(("before", method, budget))
            cells.append(f"{best['now', method, budget] / old:.2f}" if old else "")
        rows.append([name, f"`{method}`", *cells])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, default=Path(), help="a checkout to compare with")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    arguments = parser.parse_args()
    one_core()
    if arguments.serve:
        return serve()
    before = Checkout(arguments.before)
    rows = [row for name in TARGETS for row in rows_of(name, before, arguments.rounds)]
    before.process.communicate()
    header = [
        "Target",
        "Method",
        "Long run, ns",
        "Over `nuts`",
        "Short over long",
        "Short over before",
        "Long over before",
    ]
    return publish("short runs", header, rows, arguments.write)


if __name__ == "__main__":
    main()
