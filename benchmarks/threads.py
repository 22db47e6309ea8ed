"""How much faster two threads are than one, and that their answer is the same: python -m benchmarks.threads

Each job takes five to ten seconds on one core. It needs two idle cores, and the extras `stan` and `pymc`.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import langbench

_STAN = """
data { int N; int K; matrix[N, K] X; array[N] int y; }
parameters { vector[K] z; real<lower=0> tau; }
model { z ~ std_normal(); tau ~ lognormal(0, 0.3); y ~ bernoulli_logit(X * (tau * z)); }
"""
_PYMC = """
import pymc as pm

def model(data):
    with pm.Model() as found:
        beta = pm.Normal("z", shape=data["K"]) * pm.LogNormal("tau", 0, 0.3)
        pm.Bernoulli("y", logit_p=data["X"] @ beta, observed=data["y"])
    return found
"""


def jobs(folder: Path) -> dict[str, tuple[Any, dict[str, Any]]]:
    rng = np.random.default_rng(0)
    design = rng.normal(size=(300, 10))
    data = {"N": 300, "K": 10, "X": design, "y": (design[:, 0] + rng.logistic(size=300) > 0).astype(int)}
    (folder / "m.stan").write_text(_STAN)
    (folder / "m.py").write_text(_PYMC)
    stan = {"data": data, "density": f"stan({str(folder / 'm.stan')!r})"}
    pymc = {"data": data, "density": f"pymc({str(folder / 'm.py')!r})"}
    return {
        "draws, built-in": (langbench.draws, {"density": "radon", "thin": 200}),
        "draws, Stan": (langbench.draws, {**stan, "thin": 25}),
        "draws, PyMC": (langbench.draws, {**pymc, "thin": 7}),
        "estimate, built-in": (langbench.estimate, {"density": "eight_schools", "budget": 3e7}),
        "estimate, Stan": (langbench.estimate, {**stan, "budget": 7e5}),
        "reference, Stan": (langbench.reference, stan),
    }


def timed(command: Any, arguments: dict[str, Any], threads: int) -> tuple[float, bytes]:
    began = time.perf_counter()
    found = command(**arguments, threads=threads)
    seconds = time.perf_counter() - began
    return seconds, (found.frame.to_numpy() if command is langbench.draws else found.mean).tobytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="Run only the jobs whose names contain one of these.")
    only = parser.parse_args().only or [""]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, (command, arguments) in jobs(Path(folder)).items():
            if any(text in name for text in only):
                problem = {key: arguments.get(key) for key in ("data", "density")}
                if command is langbench.draws:  # The kernels are compiled beforehand.
                    command(**problem, draws=10, threads=2)
                else:
                    langbench.estimate(**problem, tolerance=0.1, threads=2)
                (two, second), (one, first) = (timed(command, arguments, threads) for threads in (2, 1))
                same = "the same answer" if first == second else "ANOTHER ANSWER"
                print(f"{name:<20} {one:5.1f} s on one, {two:5.1f} s on two: {one / two:.2f} times, {same}", flush=True)


if __name__ == "__main__":
    main()
