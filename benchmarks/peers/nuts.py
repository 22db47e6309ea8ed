"""The gradients that nuts and nutpie each need for an effective draw, with the warm-up counted.

nutpie runs with its defaults and 1,000 draws. nuts then gets the same number of gradients, and its own defaults.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats

from benchmarks.common import one_core, publish
from benchmarks.tracked.problems import credit, simulated
from langbench.plugin import Array, Estimator, Posterior, build, measure
from langbench.plugin import Path as Stretch

HEADER = ["Problem", "Metric", "nutpie", "`nuts`", "Ratio"]


class Kept(Estimator):
    """The plain average, which also keeps the draws."""

    name = "kept"
    draws: list[Array]
    model_config = Estimator.model_config | {"arbitrary_types_allowed": True}

    def fold(self, total: Array, path: Stretch) -> Array:
        self.draws.append(path.positions[:-1].copy())
        return total + path.integrals


def least_ess(draws: Array) -> float:
    return float(array_stats.ess(draws.T[:, None, :]).min())


def peer(python: str, problem: str, data: Array, seeds: int, folder: Path) -> dict[str, Array]:
    """Its results are kept in the folder, and are read from there if they are already present."""
    if not (out := folder / f"{problem}-{seeds}.npz").exists():
        np.save(folder / "data.npy", data)
        script = Path(__file__).with_name("nutpie_runs.py")
        subprocess.run([python, "-P", script, problem, folder / "data.npy", str(seeds), out], check=True)
    return dict(np.load(out))


def rows(python: str, regression: Posterior, title: str, seeds: int, folder: Path) -> list[list[str]]:
    schools = Posterior(build("density", "eight_schools"))
    gaussian = Posterior(build("density", "normal(p=100, condition=1e4, rotate=True)"))
    problems = [
        (
            "Eight schools",
            "schools",
            schools,
            np.column_stack([schools.prepared.y, schools.prepared.precision**-0.5]),
            8,
        ),
        (title, "credit", regression, regression.data, 1),
        ("Rotated Gaussian", "gaussian", gaussian, gaussian.prepared.matrix, 1),
    ]
    table = []
    for label, problem, posterior, data, repeats in problems:
        theirs = peer(python, problem, data, seeds * repeats, folder)
        for metric in ("diagonal", "low_rank"):
            budget, sizes = theirs[f"{metric}_costs"][:, 0].mean(), []
            for seed in range(2 * seeds * repeats):
                kept, method = Kept(draws=[]), build("scheme", f"adapted(nuts, metric='{metric}')")
                measure(method, posterior, budget=int(budget), rng=np.random.default_rng(seed), estimator=kept)
                sizes.append(least_ess(np.vstack(kept.draws)))
            ours, wanted = budget / np.mean(sizes), budget / np.mean(list(map(least_ess, theirs[f"{metric}_draws"])))
            table.append([label, metric.replace("_", " "), f"{wanted:.3g}", f"{ours:.3g}", f"{ours / wanted:.2f}"])
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers.nuts", description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has PyMC and nutpie")
    parser.add_argument("--credit", type=Path, help="the German credit data as a CSV file; else simulated data")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--keep", type=Path, help="a folder in which nutpie's results are kept between calls")
    parser.add_argument("--write", action="store_true", help="put the table in docs/performance.md")
    options = parser.parse_args()
    one_core()
    regression = credit(options.credit) if options.credit else simulated("logistic_regression", 1000, 25)
    title = "German credit" if options.credit else "`logistic_regression` (1000, 25)"
    with tempfile.TemporaryDirectory() as folder:
        table = rows(options.python, regression, title, options.seeds, options.keep or Path(folder))
    publish("nuts", HEADER, table, options.write)


if __name__ == "__main__":
    main()
