"""Parallel tempering beside published and exact figures: python -m benchmarks.tempering"""

import math

import numpy as np
from scipy.special import beta

from langbench.plugin import Posterior, build, measure

SEEDS = 8
FAR_LOG_Z = math.log(2) + 5 * math.log(2 * math.pi)
CASES = [
    ("tempered(chains=8, loc=-6, scale=1)", "normal(p=1)", 2e5, "barrier", 3.15),
    (f"tempered(chains=30, loc=0, scale={10**0.5})", "normal(p=10)", 3e5, "barrier", math.log(10) / 2**9 / beta(5, 5)),
    (f"tempered(loc=0, scale={10**0.5})", "normal(p=10)", 3e5, "barrier", math.log(10) / 2**9 / beta(5, 5)),
    ("tempered", "mixture(p=10, gap=4, weight=0.3)", 1e6, "log_z", FAR_LOG_Z),
]


def main() -> None:
    for scheme, density, budget, extra, wanted in CASES:
        method, posterior = build("scheme", scheme), Posterior(build("density", density))
        runs = [measure(method, posterior, budget=budget, rng=np.random.default_rng(seed)) for seed in range(SEEDS)]
        found = np.array([run.extras[extra] for run in runs])
        spread = f"{found.min():.3f} to {found.max():.3f}"
        print(f"{scheme} on {density}: {extra} {found.mean():.3f} ({spread}), for {wanted:.3f}")


if __name__ == "__main__":
    main()
