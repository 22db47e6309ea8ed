"""`draws` on a small Stan model, beside another checkout: python -m benchmarks.start_up --before PATH"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import best_of, one_core
from benchmarks.tracked.bridges import STAN_COUNTS

COMMAND = [sys.executable, "-m", "langbench", "draws", "--density", "stan('counts.stan')", "--output", "draws.csv"]


def cpu_seconds(checkout: Path, folder: Path) -> float:
    """Of the whole process, whose kernel cache is in this folder."""
    folder.mkdir(exist_ok=True)
    (folder / "counts.stan").write_text(STAN_COUNTS)
    paths = {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'plugins'}", "NUMBA_CACHE_DIR": str(folder)}
    before = os.times()
    subprocess.run(COMMAND, cwd=folder, env=os.environ | paths, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--before", type=Path, required=True)
    checkouts = {"before": parser.parse_args().before.resolve(), "now": Path(__file__).resolve().parent.parent}
    one_core()
    with tempfile.TemporaryDirectory() as scratch:
        contenders = {name: partial(cpu_seconds, path, Path(scratch, name)) for name, path in checkouts.items()}
        for cache, rounds in (("cold", 1), ("warm", 4)):
            before, now = best_of(contenders, rounds).values()
            print(f"{cache}: {now:.2f} s, for {before:.2f} s before: {now / before:.2f} of it", flush=True)
