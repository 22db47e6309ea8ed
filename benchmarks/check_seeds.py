"""Whether every built-in part passes `check` on many seeds: python -m benchmarks.check_seeds --seeds 20"""

import argparse
import time
from collections import Counter

import langbench
from langbench.plugin import FileDensity
from langbench.registry import Registry

ARGUMENTS = {"tabulated": "skew_logistic", "adapted": "mala", "unbiased": "ubu"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="Such as scheme:euler. Default: every registered part.")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="The first seed.")
    given = parser.parse_args()
    registered = (part for part in Registry.load().parts if part.kind != "study" and not issubclass(part, FileDensity))
    names = given.parts or [f"{part.kind}:{part.name}({ARGUMENTS.get(part.name, '')})" for part in registered]
    failed = 0
    for name in names:
        began, counts = time.process_time(), Counter[str]()
        for seed in range(given.first, given.first + given.seeds):
            report = langbench.check(name, seed=seed)
            counts.update(f"{r.status}: {r.check}" for r in report.results if r.status in ("failed", "not tested"))
            for failure in report.failures:
                print(f"{name}, seed {seed}\n{failure}")
            failed += not report
        found = ", ".join(f"{text} ({count})" for text, count in counts.items()) or "all passed"
        print(f"{name:<40} {time.process_time() - began:5.0f} s  {found}", flush=True)
    print(f"{failed} of {len(names) * given.seeds} checks of a part failed")
    raise SystemExit(failed > 0)


if __name__ == "__main__":
    main()
