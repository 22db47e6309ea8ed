"""Seconds to a given RMSE: the best Langevin method beside BlackJAX's NUTS at its best warm-up."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from benchmarks.common import best_of
from benchmarks.tracked.problems import runner
from langbench.plugin import Posterior, Truth, exact

HEADER = ["Problem", "RMSE / sd", "NUTS", "ms", "Best Langevin", "ms", "Ratio", "Best plain average", "ms", "Ratio"]
GOALS = (0.1, 0.01)
SCHEMES = ["leimkuhler_matthews", "ubu", "preconditioned(leimkuhler_matthews)", "preconditioned(ubu)"]
NUTS = [f"nuts(warmup={count})" for count in (10, 20, 50, 150)]


def budget_for(method: str, posterior: Posterior, truth: Truth, goal: float) -> float | None:
    """The least budget, within 5%, at which the RMSE over seeded runs is under the goal; None if none is found."""
    run = runner(method, posterior)
    replicates = max(3, 160 // posterior.p)  # about 6% on an RMSE

    def excess(budget: float) -> float:
        runs = [run(budget, [seed, int(budget)]) for seed in range(replicates)]
        if any(found.estimate is None for found in runs):
            return 1.5
        return (
            float(np.mean([((found.estimate - truth.mean) ** 2).sum() for found in runs]) / truth.variance.sum())
            / goal**2
        )

    low, high, budget = 0.0, math.inf, 10.0
    while high > 1.05 * low + 1 and budget < 2e6:
        ratio = excess(budget)
        low, high = (low, budget) if ratio <= 1 else (budget, high)
        if 0.95 < ratio <= 1:
            break
        # The mean square error falls about as 1 / budget, which beats bisection until the goal is bracketed.
        budget = math.ceil(math.sqrt(low * high) if low and high < math.inf else budget * min(max(ratio, 1.1), 30))
    return high if high < math.inf else None


def rows(problems: Mapping[str, Posterior]) -> Iterator[list[str]]:
    controlled = [f"{scheme} + control_variate" for scheme in SCHEMES]
    for label, posterior in problems.items():
        truth = exact(posterior)
        for goal in GOALS:
            timers = {}
            for method in (*NUTS, *SCHEMES, *controlled):
                if budget := budget_for(method, posterior, truth, goal):
                    run, count = runner(method, posterior), 3 if budget > 2000 else 15
                    timers[method] = lambda r=run, b=budget, c=count: float(
                        np.median([r(b, s).seconds for s in range(c)])
                    )
            best = best_of(timers, 2)
            nuts, langevin, plain = (
                min(best.keys() & group, key=best.__getitem__) for group in (NUTS, SCHEMES + controlled, SCHEMES)
            )
            cells = [f"`{nuts}`", f"{best[nuts] * 1e3:.3g}"]
            for method in (langevin, plain):
                cells += [f"`{method}`", f"{best[method] * 1e3:.3g}", f"{best[nuts] / best[method]:.0f}"]
            yield [label, f"{goal:.0%}", *cells]
