"""What being a plugin costs, how long `check` takes from a cold cache, and how fast a long CSV file is read.

python benchmarks/plugin_cost.py speed|check|read
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from langbench.api.new import KINDS, new
from langbench.plugin import Posterior, measure
from langbench.registry import Registry

PSEUDO_HUBER = """
from langbench.plugin import LocationModel, Positive, hookimpl, rsqrt

class Own(LocationModel):
    name = "own"
    delta: Positive = 1.0

    @staticmethod
    def u(z, shape):
        return shape[0] / rsqrt(shape[0] ** 2 + z * z)

    @staticmethod
    def du(z, shape):
        return shape[0] * z * rsqrt(shape[0] ** 2 + z * z)

@hookimpl
def langbench_parts():
    return [Own]
"""
CONTENDERS = {"built in": ("euler", "pseudo_huber"), "scheme": ("mine", "pseudo_huber"), "model": ("euler", "own")}


def speed() -> None:
    """The scaffold's scheme and a model from scalar u and u', beside the built-in parts with the same algebra."""
    Path("own.py").write_text(PSEUDO_HUBER)
    registry = Registry.load([new("scheme", "mine"), "own.py"])
    for n, p in (10, 2), (100, 10), (1000, 100):
        data = np.random.default_rng(0).logistic(size=(n, p))
        best = dict.fromkeys(CONTENDERS, np.inf)
        for _ in range(9):
            for label, (scheme, model) in CONTENDERS.items():
                posterior = Posterior(registry.one("model", model), registry.one("prior", "gaussian"), data)
                method, budget = registry.one("scheme", scheme), 1e8 / (n * p + 100)
                found = measure(method, posterior, budget=budget, rng=np.random.default_rng(1))
                best[label] = min(best[label], found.seconds / found.gradients)
        built_in = best.pop("built in")
        ratios = ", ".join(f"plugin {label} {seconds / built_in:.2f} times" for label, seconds in best.items())
        print(f"(n, p) = ({n}, {p}): built in {built_in * 1e9:,.0f} ns a step, {ratios}")


def check() -> None:
    for kind in KINDS:
        print(f"check, {kind}: {_seconds('check', str(new(kind, f'my_{kind}')), cache=kind):.1f} s from a cold cache")


def read() -> None:
    rows = np.random.default_rng(0).standard_normal((1000, 10)).tolist()
    Path("long.csv").write_text(
        "a,b,c,d,e,f,g,h,i,j\n" + "".join(",".join(map(repr, row)) + "\n" for row in rows) * 1000
    )
    seconds = [_seconds("reference", "long.csv", "--model", "gaussian", cache="read") for _ in range(2)]
    print(f"reference on a million rows by ten columns, start to finish: {min(seconds):.1f} s")


def _seconds(*arguments: str, cache: str) -> float:
    began = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache", cache).resolve())}
    subprocess.run([sys.executable, "-m", "langbench", *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or ["speed", "check", "read"]:
            {"speed": speed, "check": check, "read": read}[name]()
