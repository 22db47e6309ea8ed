"""Benchmark langbench beside its peers on one core. It needs gcc and the langbench-blackjax plugin."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import one_core, publish
from benchmarks.peers import accuracy, steps
from benchmarks.tracked.problems import credit, simulated

TABLES = ("steps", "schemes", "accuracy")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--models", nargs="+", choices=list(steps.SIZES), default=list(steps.SIZES))
    parser.add_argument("--credit", type=Path, help="the German credit data as a CSV file; else simulated data")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/performance.md")
    options = parser.parse_args()
    one_core()
    if "steps" in options.tables:
        with tempfile.TemporaryDirectory() as folder:
            rows = steps.step_rows(steps.build_c(Path(folder)), options.models)
            publish("steps", steps.STEP_HEADER, rows, options.write)
    if "schemes" in options.tables:
        publish("schemes", ["Scheme", "ns a gradient", "Beside Euler"], steps.scheme_rows(), options.write)
    if "accuracy" in options.tables:
        problems = {f"`logistic` ({n}, {p})": simulated("logistic", n, p) for n, p in [(100, 10), (1000, 100)]}
        if options.credit:
            problems["German credit"] = credit(options.credit)
        else:
            problems["`logistic_regression` (1000, 25)"] = simulated("logistic_regression", 1000, 25)
        publish("accuracy", accuracy.HEADER, accuracy.rows(problems), options.write)


if __name__ == "__main__":
    main()
