"""The mass of two necks, beside the true one: python -m benchmarks.funnel [--runs N] [--budget GRADIENTS] [--write]"""

import argparse
import math

import numpy as np
from scipy import stats

from benchmarks.common import publish
from langbench.plugin import Posterior, build, measure

METHODS = ("nuts", "walnuts", "walnuts(step=0.36, tolerance=0.21, warmup=0)")
EXACT_DRAWS = 10**6


def cell(method: str, posterior: Posterior, value: str, edge: float, runs: int, budget: float) -> str:
    """The share of draws in which the value is below the edge, its standard error, and the divergences in a run."""
    scheme, below = build("scheme", method), build("observable", f"cdf(at={edge})")
    found = [measure(scheme, posterior, budget=budget, rng=np.random.default_rng(k), target=below) for k in range(runs)]
    shares = np.array([run.estimate[posterior.names.index(value)] for run in found])
    divergences = np.mean([run.divergences for run in found])
    return f"{shares.mean():.4f} ± {shares.std(ddof=1) / math.sqrt(runs):.4f} ({divergences:,.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=48)
    parser.add_argument("--budget", type=float, default=2e6)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    given = parser.parse_args()
    funnel = Posterior(build("density", "funnel(p=10)"))
    schools = Posterior(build("density", "eight_schools(centered=True)"))
    tau = schools.values(schools.model.draw(np.random.default_rng(0), EXACT_DRAWS, None))[:, -1]
    rows = [["exact", f"{stats.norm.cdf(-5 / 3):.4f}", f"{np.mean(tau < 0.25):.4f}"]]
    for method in METHODS:
        necks = ((funnel, "v", -5.0), (schools, "tau", 0.25))
        rows.append([f"`{method}`", *(cell(method, *neck, given.runs, given.budget) for neck in necks)])
    publish("funnel", ["Method", "Funnel, P(v < -5)", "Centred eight schools, P(τ < 0.25)"], rows, given.write)


if __name__ == "__main__":
    main()
