"""Is each scheme's own tuning fair? Its RMSE over that of the best step in a sweep, chosen in hindsight.

Run it as `python -m benchmarks.tuning`. It takes about ten minutes, and times nothing.
"""

import argparse
import math
from pathlib import Path

import numpy as np

from benchmarks.common import publish
from benchmarks.tracked.problems import credit, names, registry, runner, simulated, skewed
from langbench.plugin import Posterior, Run, Scheme, exact

BUDGETS = (1e4, 1e5)


def rmse(method: str, posterior: Posterior, mean: np.ndarray, budget: float) -> float:
    """To about 10%; infinite if a run diverges."""
    run = runner(method, posterior)
    runs = [run(budget, [seed, int(budget)]) for seed in range(max(4, 64 // posterior.p))]
    if any(found.status != "ok" for found in runs):
        return math.inf
    return math.sqrt(np.mean([((found.estimate - mean) ** 2).sum() for found in runs]))


def largest_step(inner: str, posterior: Posterior, whitened: bool) -> float:
    """Half the stability limit; for a scheme that has none, four times its natural step."""
    run = Run(posterior.metered(), np.random.default_rng(0), registry().one("estimator", "cesaro"))
    hessian, scheme = posterior.mode()[1], registry().one("scheme", inner).tuned(run)
    curvature = 1.0 if whitened else hessian.max() if hessian.ndim == 1 else np.linalg.eigvalsh(hessian)[-1]
    return scheme.stability(curvature) / 2 if scheme.stability(curvature) < math.inf else 4 * scheme.natural_step(run)


def ratio(name: str, posterior: Posterior, mean: np.ndarray, budget: float) -> float:
    single = issubclass(registry().find("scheme", name), Scheme)
    step, found = largest_step(name if single else "euler", posterior, name == "preconditioned"), []
    while len(found) < 12 and (len(found) < 3 or min(found[-2:]) <= min(found)):
        method = f"{name}(step={step})" if single else f"{name}(euler(step={step}))"
        found.append(rmse(method, posterior, mean, budget))
        step /= 2
    return rmse(name, posterior, mean, budget) / min(found)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("schemes", nargs="*", default=names("scheme"))
    parser.add_argument("--credit", type=Path, help="the German credit data as a CSV file; else simulated data")
    options = parser.parse_args()
    problems = {"skewed": skewed(), "`logistic` (100, 10)": simulated("logistic", 100, 10)}
    if options.credit:
        problems["German credit"] = credit(options.credit)
    else:
        problems["`logistic_regression` (1000, 25)"] = simulated("logistic_regression", 1000, 25)
    means = [(posterior, exact(posterior).mean) for posterior in problems.values()]
    rows = (
        [f"`{name}`", *(", ".join(f"{ratio(name, *known, budget):.2f}" for budget in BUDGETS) for known in means)]
        for name in options.schemes
    )
    publish("tuning", ["Scheme", *problems], rows, False)


if __name__ == "__main__":
    main()
