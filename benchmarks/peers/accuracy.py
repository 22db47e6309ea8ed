"""Seconds to a given RMSE: the best Langevin method beside BlackJAX's NUTS at its best warm-up."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from benchmarks.common import best_of
from benchmarks.tracked.problems import runner
from langbench.plugin import Measurement, Posterior, Truth, exact

HEADER = ["Problem", "RMSE / sd", "NUTS", "ms", "Best Langevin", "ms", "Ratio", "Best plain average", "ms", "Ratio"]
Runner = Callable[..., Measurement]
GOALS = (0.1, 0.01)
SCHEMES = ["preconditioned(leimkuhler_matthews)", "preconditioned(ubu)", "leimkuhler_matthews", "ubu"]
NUTS = [f"nuts(warmup={count})" for count in (50, 150, 20, 10)]


def budget_for(run: Runner, truth: Truth, goal: float, patience: float) -> tuple[float, float] | None:
    """The least budget, within 10%, at which seeded runs have an RMSE under the goal, and about how long one takes.

    None if a run would take longer than `patience` seconds.
    """
    replicates = max(2, 100 // truth.mean.size)  # about 7% on an RMSE
    low, high, budget, found = 0.0, math.inf, 10.0, None
    while high > 1.1 * low + 1:
        runs = [run(budget, [seed, int(budget)]) for seed in range(replicates)]
        took, excess = float(np.median([one.seconds for one in runs])), 1.5
        if all(one.estimate is not None for one in runs):
            excess = (
                np.mean([((one.estimate - truth.mean) ** 2).sum() for one in runs]) / truth.variance.sum() / goal**2
            )
        if excess <= 1:
            high, found = budget, (budget, took)
        else:
            low = budget
        if not low or 0.9 < excess <= 1 or (not found and took * min(excess, 4) > patience):
            break
        # The mean square error falls about as 1 / budget, which beats bisection until the goal is bracketed.
        budget = math.ceil(math.sqrt(low * high) if found else budget * min(max(excess, 1.15), 6))
    return found


def timers(methods: list[str], posterior: Posterior, truth: Truth, goal: float) -> dict[str, Callable[[], float]]:
    """For each method that comes within twice the time of the best so far."""
    found, patience = {}, 30.0
    for method in methods:
        run = runner(method, posterior)
        run(1000)
        if reached := budget_for(run, truth, goal, patience):
            patience = min(patience, 2 * reached[1])
            found[method] = partial(_median_seconds, run, reached[0], 15 if reached[1] < 0.02 else 1)
    return found


def _median_seconds(run: Runner, budget: float, count: int) -> float:
    return float(np.median([run(budget, seed).seconds for seed in range(count)]))


def rows(problems: Mapping[str, Posterior]) -> Iterator[list[str]]:
    controlled = [f"{scheme} + control_variate" for scheme in SCHEMES]
    for label, posterior in problems.items():
        truth = exact(posterior)
        for goal in GOALS:
            groups = [timers(group, posterior, truth, goal) for group in (NUTS, controlled, SCHEMES)]
            best = best_of(groups[0] | groups[1] | groups[2], 2)
            nuts, langevin, plain = (
                min(group, key=best.get) for group in (groups[0], groups[1] | groups[2], groups[2])
            )
            cells = [f"`{nuts}`", f"{best[nuts] * 1e3:.3g}"]
            for method in (langevin, plain):
                cells += [f"`{method}`", f"{best[method] * 1e3:.3g}", f"{best[nuts] / best[method]:.0f}"]
            yield [label, f"{goal:.0%}", *cells]
