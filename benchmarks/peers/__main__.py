"""Time langbench's steps beside NumPy, BlackJAX, JAX and C, on one core. It needs gcc and BlackJAX."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import one_core, publish
from benchmarks.peers import steps

TABLES = ("steps", "schemes")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--models", nargs="+", choices=list(steps.SIZES), default=list(steps.SIZES))
    parser.add_argument("--write", action="store_true", help="put the tables in docs/performance.md")
    options = parser.parse_args()
    one_core()
    if "steps" in options.tables:
        with tempfile.TemporaryDirectory() as folder:
            rows = steps.step_rows(steps.build_c(Path(folder)), options.models)
            publish("steps", steps.STEP_HEADER, rows, options.write)
    if "schemes" in options.tables:
        publish("schemes", ["Scheme", "ns a gradient", "Beside Euler"], steps.scheme_rows(), options.write)


if __name__ == "__main__":
    main()
