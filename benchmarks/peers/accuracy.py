"""Seconds to a given RMSE: the best Langevin method beside BlackJAX's NUTS at its best warm-up."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.common import best_of
from benchmarks.tracked.problems import runner
from langbench.plugin import Measurement, Posterior, Truth, exact

HEADER = ["Problem", "RMSE / sd", "NUTS", "ms", "Best Langevin", "ms", "Ratio", "Best plain average", "ms", "Ratio"]
Runner = Callable[..., Measurement]
GOALS = (0.1, 0.01)
SCHEMES = ["preconditioned(leimkuhler_matthews)", "preconditioned(ubu)", "leimkuhler_matthews", "ubu"]
NUTS = [f"nuts(warmup={count})" for count in (20, 50, 150, 10)]


class Reached(NamedTuple):
    budget: float
    seconds: float
    factor: float
    """By which the seconds at this budget scale to the goal."""


def budget_for(run: Runner, truth: Truth, goal: float, patience: float, unbiased: bool) -> Reached | None:
    """The least budget, within 10%, at which seeded runs have an RMSE under the goal.

    Long runs are scaled by the law that the mean square error falls as 1 / budget: by a factor of 2 at most, or by any
    factor if the method is unbiased. None if a run would take longer than `patience` seconds.
    """
    replicates = max(1, 100 // truth.mean.size)  # about 7% on an RMSE
    low, budget, found = 0.0, 10.0, None
    while not found or found.budget > 1.1 * low + 1 > 1:
        runs = [run(budget, [seed, int(budget)]) for seed in range(replicates)]
        took, excess = float(np.median([one.seconds for one in runs])), 2.0
        if all(one.estimate is not None for one in runs):
            excess = (
                np.mean([((one.estimate - truth.mean) ** 2).sum() for one in runs]) / truth.variance.sum() / goal**2
            )
            warming = runs[0].burn_in_steps / runs[0].steps
            if took > 0.05 and warming < 0.2 and (0.5 < excess < 2 or (unbiased and excess > 1)):
                return Reached(budget, took, warming + (1 - warming) * excess)
        if excess <= 1:
            found = Reached(budget, took, 1.0)
        else:
            low = budget
        if not found and took > patience:
            break
        budget = math.ceil(math.sqrt(low * found.budget) if found else budget * min(max(excess, 1.15), 4))
    return found


def timers(methods: list[str], posterior: Posterior, truth: Truth, goal: float) -> dict[str, Callable[[], float]]:
    """For each method that comes near the time of the best so far."""
    found, patience = {}, 30.0
    for method in methods:
        run = runner(method, posterior)
        run(100)
        if reached := budget_for(run, truth, goal, patience, unbiased=method in NUTS):
            patience = min(patience, reached.seconds * reached.factor)
            found[method] = partial(_seconds, run, reached)
    return found


def _seconds(run: Runner, reached: Reached) -> float:
    count = 15 if reached.seconds < 0.02 else 1
    return reached.factor * float(np.median([run(reached.budget, seed).seconds for seed in range(count)]))


def _milliseconds(seconds: float) -> str:
    return f"{float(f'{seconds * 1e3:.3g}'):,g}"


def rows(problems: Mapping[str, Posterior]) -> Iterator[list[str]]:
    controlled = [f"{scheme} + control_variate" for scheme in SCHEMES]
    for label, posterior in problems.items():
        truth = exact(posterior)
        for goal in GOALS:
            groups = [timers(group, posterior, truth, goal) for group in (NUTS, controlled, SCHEMES)]
            best = best_of(groups[0] | groups[1] | groups[2], 1)
            nuts, langevin, plain = (
                min(group, key=best.get) for group in (groups[0], groups[1] | groups[2], groups[2])
            )
            cells = [f"`{nuts}`", _milliseconds(best[nuts])]
            for method in (langevin, plain):
                cells += [f"`{method}`", _milliseconds(best[method]), f"{best[nuts] / best[method]:,.0f}"]
            print(label, goal, *cells, file=sys.stderr)
            yield [label, f"{goal:.0%}", *cells]
