"""The densities' means on the Inference Gym's data, against its published ones: python -m benchmarks.targets DIR

DIR has references.json, and the data files that it names. The project ships neither.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

import langbench
from benchmarks.common import publish

MOST_ERRORS = 5
TARGETS: dict[str, dict[str, Any]] = {
    "brownian_motion": {"density": "brownian_motion"},
    "radon_minnesota_halfnormal": {"density": "radon"},
    "radon_indiana_halfnormal": {"density": "radon"},
    "german_credit_probit": {"model": "probit_regression", "prior": "gaussian", "standardize": True, "intercept": True},
    "german_credit_sparse": {"density": "sparse_logistic"},
    "volatility_log_sp500": {"density": "volatility", "tolerance": 0.05},
    "item_response": {"density": "item_response", "tolerance": 0.03},
}


def compare(folder: Path, target: str, entry: dict[str, Any]) -> tuple[list[str], bool]:
    """A row of the table, and whether every mean agrees."""
    began, source = time.process_time(), entry["sources"][entry["use"]]
    data, keywords = folder / entry["data_file"], TARGETS[target]
    if "tolerance" in keywords:
        answer = langbench.estimate(data, **keywords)
        found, error, method = (
            answer.mean,
            (answer.high - answer.low) / 4,
            f"`estimate` by `{answer.method.split(',')[0]}`",
        )
    else:
        truth = langbench.reference(data, **keywords)
        found, error, method = truth.mean, truth.error, f"`reference` by {truth.method.split(',')[0]}"
    mean, sd = np.array(source["mean"]), np.array(source["sd"])
    # The source's exact means come from a grid of its own, and state no error.
    z = (found - mean) / np.hypot(error, source.get("se_mean", 1e-6 * sd))
    numbers = (np.max(error / sd), np.max(np.abs(found - mean) / sd), np.abs(z).max(), np.mean(z**2) ** 0.5)
    row = [f"`{target}`", f"{mean.size:,}", method, *(f"{number:.2g}" for number in numbers)]
    print(*row, f"in {time.process_time() - began:.0f} CPU seconds", flush=True)
    return row, bool(np.abs(z).max() < MOST_ERRORS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", choices=TARGETS)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    arguments = parser.parse_args()
    entries = json.loads((arguments.folder / "references.json").read_text(encoding="utf-8"))
    rows, agreed = zip(
        *(compare(arguments.folder, key, entries[key]) for key in arguments.only or TARGETS), strict=True
    )
    header = ["Target", "Values", "Ours", "Its largest error / sd", "Largest gap / sd", "Largest z", "RMS z"]
    publish("targets", header, rows, arguments.write)
    raise SystemExit(0 if all(agreed) else f"a mean is more than {MOST_ERRORS} combined standard errors away")


if __name__ == "__main__":
    main()
