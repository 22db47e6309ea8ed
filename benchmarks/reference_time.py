"""The time of large references as n or p grows, and how far `estimate` overruns `max_seconds`.

python -m benchmarks.reference_time [laplace] [logistic] [radial] [deadline]
"""

import argparse
import warnings
from contextlib import suppress

import numpy as np

import langbench
from langbench.kernels import clock
from langbench.plugin import Array, build

SIZES = {
    "laplace": ("laplace", [(10_000, 1), (100_000, 1), (1_000_000, 1)]),
    "logistic": ("logistic_regression", [(4_000, 10), (40_000, 10), (1_000_000, 10)]),
    "radial": ("radial", [(10, 300), (100, 300), (1_000, 300)]),
}


def simulated(model: str, n: int, p: int) -> Array:
    return build("model", model).simulate(np.random.default_rng(0), np.full(p, 0.3 / p**0.5), n)


def references(model: str, sizes: list[tuple[int, int]]) -> None:
    for n, p in sizes:
        rows, began = simulated(model, n, p), clock.now()[1]
        found = langbench.reference(rows, model)
        error = (found.error / np.sqrt(found.variance)).max()
        print(f"{model}, {n:,} x {p}: {clock.now()[1] - began:.1f} s, {found.method}, error {error:.1g} sd", flush=True)


def deadline() -> None:
    rows = simulated("logistic_regression", 6000, 1000)
    for seconds in (1, 3, 6):
        began = clock.now()[0]
        with suppress(langbench.NoAnswer):
            langbench.estimate(rows, "logistic_regression", max_seconds=seconds)
        print(f"estimate, 6,000 x 1,000, max_seconds={seconds}: {clock.now()[0] - began:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SIZES, "deadline"])
    warnings.simplefilter("ignore")
    for part in parser.parse_args().parts:
        deadline() if part == "deadline" else references(*SIZES[part])


if __name__ == "__main__":
    main()
