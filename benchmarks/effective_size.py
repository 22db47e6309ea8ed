"""`ess_per_gradient` beside ArviZ's ESS of the mean, on a Gaussian: python -m benchmarks.effective_size"""

import argparse
import tempfile
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

import langbench
from benchmarks.common import publish
from langbench.plugin import Array, Estimator, Path, Posterior, build, measure

DENSITY, BUDGET, REPLICATES, CHAINS = "normal(p=20, condition=4)", 20_000, 100, 4
TOLERANCE = 0.25


def arviz_per_gradient(scheme: str) -> float:
    """From the autocorrelations of a few chains, with no reference: the harmonic mean over the coordinates."""
    stretches: list[Array] = []

    class Recording(Estimator):
        name = "recording"

        def fold(self, total: Any, path: Path) -> Any:
            stretches.append(path.positions[:-1].copy())
            return total + path.integrals

    posterior, costs = Posterior(build("density", DENSITY)), []
    for seed in range(CHAINS):
        stretches.clear()
        rng = np.random.default_rng(seed)
        run = measure(build("scheme", scheme), posterior, budget=BUDGET, rng=rng, estimator=Recording())
        costs.append(run.gradients / array_stats.ess(np.vstack(stretches)[None], 0, 1, method="mean"))
    return 1 / float(np.mean(costs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    write = parser.parse_args().write
    study = {
        "budgets": BUDGET,
        "schemes": ["nuts", "mala"],
        "replicates": REPLICATES,
        "problems": [{"density": DENSITY}],
    }
    with tempfile.TemporaryDirectory() as folder:
        ours = langbench.run(study, folder, workers=0).summary.set_index("method")["ess_per_gradient"]
    theirs = ours.index.to_series().map(arviz_per_gradient)
    rows = [
        [f"`{key}`", f"{ours[key]:.3g}", f"{theirs[key]:.3g}", f"{ours[key] / theirs[key]:.2f}"] for key in ours.index
    ]
    publish("effective size", ["Method", "`ess_per_gradient`", "ArviZ's, per gradient", "Ratio"], rows, write)
    raise SystemExit(0 if (abs(ours / theirs - 1) < TOLERANCE).all() else f"they differ by more than {TOLERANCE:.0%}")


if __name__ == "__main__":
    main()
