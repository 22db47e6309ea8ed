"""Whether `reference`, `estimate` and `stream` are right, or say that they are unsure, on generated hard posteriors.

    python -m benchmarks.hard_posteriors [reference] [estimate] [stream] [--count 320]

Exits with 1 if an answer given as reliable is wrong, under 90% of intervals cover, or over a tenth of the convex
posteriors are declined.
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import langbench
from benchmarks.hard.families import Hard, generate
from langbench import NoAnswer


@dataclass(frozen=True)
class Judgement:
    """Of one answer."""

    declined: bool
    excess: float = 0.0
    """The error over the most that is allowed: above 1, the answer is wrong."""
    covered: tuple[bool, ...] = ()


def reference(case: Hard, seed: int) -> Judgement:
    try:
        found = langbench.reference(case.rows, case.model, case.prior)
    except NoAnswer:
        return Judgement(declined=True)
    misses = np.abs(found.mean - case.mean)
    # The last term is for the quadrature's own error.
    covered = misses <= 2 * found.error + 1e-7 * case.sd
    return Judgement(False, float((misses / (5 * found.error + 1e-6 * case.sd)).max()), tuple(covered))


def estimate(case: Hard, seed: int) -> Judgement:
    try:
        found = langbench.estimate(case.rows, case.model, case.prior, seed=seed, max_seconds=10)
    except NoAnswer:
        return Judgement(declined=True)
    error, covered = (found.high - found.low) / 4, (found.low <= case.mean) & (case.mean <= found.high)
    excess = np.abs(found.mean - case.mean) / (5 * error + 1e-6 * case.sd)
    return Judgement(False, float(excess.max()), tuple(covered))


def stream(case: Hard, seed: int) -> Judgement:
    state = langbench.stream(case.model, case.prior, seed=seed)
    state.update(case.rows)
    if not state.reliable or state.mean is None or state.sd is None:
        return Judgement(declined=True)
    excess = np.maximum(np.abs(state.mean - case.mean) / case.sd / 0.1, np.abs(state.sd / case.sd - 1) / 0.2)
    return Judgement(False, float(excess.max()))


COMMANDS: dict[str, Callable[[Hard, int], Judgement]] = {"reference": reference, "estimate": estimate, "stream": stream}


def judge(command: str, case: Hard, seed: int) -> Judgement:
    with warnings.catch_warnings(action="ignore"):
        return COMMANDS[command](case, seed)


def report(command: str, cases: dict[int, Hard]) -> bool:
    began, found = time.process_time(), {index: judge(command, case, index) for index, case in cases.items()}
    wrong = [index for index, each in found.items() if not each.excess <= 1]
    declined = [index for index, each in found.items() if each.declined]
    convex = [index for index, case in cases.items() if case.convex]
    covered = [covers for each in found.values() for covers in each.covered]
    lost = sorted(set(declined) & set(convex))
    print(f"{command}: {len(wrong)} of {len(cases)} wrong, in {time.process_time() - began:.0f} s")
    print(f"  the largest error is {max(each.excess for each in found.values()):.2g} of what is allowed")
    print(f"  declined: {len(lost)} of {len(convex)} convex {lost}; {dict(Counter(cases[i].family for i in declined))}")
    if covered:
        print(f"  {np.mean(covered):.1%} of {len(covered)} intervals cover")
    for index in wrong:
        case = cases[index]
        print(f"  wrong: {index} ({case.family}, {case.model}, {case.prior}), by {found[index].excess:.3g} times")
    return not wrong and len(lost) <= len(convex) / 10 and sum(covered) >= 0.9 * len(covered)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=list(COMMANDS))
    parser.add_argument("--count", type=int, default=320)
    parser.add_argument("--first", type=int, default=0, help="The index of the first posterior, which is its seed.")
    given = parser.parse_args()
    cases = {index: generate(index) for index in range(given.first, given.first + given.count)}
    met = [report(command, cases) for command in given.commands]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
