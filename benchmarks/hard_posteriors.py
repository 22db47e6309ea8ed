"""Whether `reference`, `estimate` and `stream` are right, or say that they are unsure, on generated hard posteriors.

    python -m benchmarks.hard_posteriors [reference] [estimate] [stream] [--count 320]
    python -m benchmarks.hard_posteriors --densities [--count 60]

The second form has the families of up to 200 dimensions: separate modes, label switching and funnels. It first measures
the share of starts that lead to each mode, and counts a case apart if a mode gets under a tenth.

Exits with 1 if an answer given as reliable is wrong, under 90% of intervals cover, or over a tenth of the posteriors
are declined. `stream` may decline those that are not convex.
"""

import argparse
import itertools
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import langbench
from benchmarks.hard import families, modes
from benchmarks.hard.families import Hard
from benchmarks.hard.modes import HardDensity
from langbench import NoAnswer
from langbench.chains.core_hmc import CoreHmc
from langbench.ensemble.starts import Start, may_be_correlated, offsets, warm_start
from langbench.ensemble.tuning import CHAINS
from langbench.plugin import Posterior, build

_TRIAL_STARTS, _LEAST_SHARE = 100, 0.1


@dataclass(frozen=True)
class Judgement:
    """Of one answer."""

    declined: bool
    excess: float = 0.0
    """The error over the most that is allowed: above 1, the answer is wrong."""
    covered: tuple[bool, ...] = ()


def reference(case: Hard | HardDensity, seed: int) -> Judgement:
    try:
        found = langbench.reference(**case.arguments, threads=1)
    except NoAnswer:
        return Judgement(declined=True)
    misses = np.abs(found.mean - case.mean)
    # The last term is for the quadrature's own error.
    covered = misses <= 2 * found.error + 1e-7 * case.sd
    return Judgement(False, float((misses / (5 * found.error + 1e-6 * case.sd)).max()), tuple(covered))


def estimate(case: Hard | HardDensity, seed: int) -> Judgement:
    try:
        found = langbench.estimate(**case.arguments, **case.limits, seed=seed, threads=1)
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


def least_share(command: str, case: HardDensity, seed: int) -> float:
    """The share of the command's starts that lead to the mode that fewest do. They are drawn afresh."""
    posterior, rng = Posterior(case.density, None, case.data), np.random.default_rng([seed, 1])
    sampler = CoreHmc() if command == "reference" else build("scheme", "nuts")
    with np.errstate(all="ignore"):
        starts: list[Start] = []
        for offset in itertools.islice(offsets(posterior, rng, None), _TRIAL_STARTS):
            correlated = len(starts) < CHAINS or may_be_correlated(starts[:CHAINS])
            starts += filter(None, [warm_start(posterior, sampler, rng, offset, 2e4, None, correlated)])
        counts = Counter(case.density.mode_of(start.centre, case.data) for start in starts)
    del counts[None]
    return min(counts.values()) / _TRIAL_STARTS if len(counts) == case.modes else 0.0


def report(title: str, cases: dict[int, Hard | HardDensity], found: dict[int, Judgement]) -> bool:
    wrong = [index for index, each in found.items() if not each.excess <= 1]
    declined = [index for index, each in found.items() if each.declined]
    due = [index for index in found if title != "stream" or cases[index].convex]
    answered = [each.covered for each in found.values() if each.covered]
    covered = [covers for each in answered for covers in each]
    print(f"{title}: {len(wrong)} of {len(found)} wrong {wrong}")
    print(f"  the largest error is {max(each.excess for each in found.values()):.2g} of what is allowed")
    print(f"  declined: {declined}; {dict(Counter(cases[i].family for i in declined))}")
    if covered:
        by_case = np.mean([np.mean(each) for each in answered])
        print(f"  {np.mean(covered):.1%} of {len(covered)} intervals cover, and {by_case:.1%} in the average case")
    return not wrong and len(set(declined) & set(due)) <= len(due) / 10 and sum(covered) >= 0.9 * len(covered)


def run(command: str, cases: dict[int, Hard | HardDensity]) -> bool:
    within, apart = {}, {}
    for index, case in cases.items():
        several = isinstance(case, HardDensity) and case.modes > 1
        share, began = least_share(command, case, index) if several else 1.0, time.process_time()
        (within if share >= _LEAST_SHARE else apart)[index] = found = judge(command, case, index)
        outcome = "declined" if found.declined else f"{found.excess:.2f} of what is allowed"
        seconds = time.process_time() - began
        print(f"{index} ({case.family}, least share {share:.2f}): {outcome}, in {seconds:.1f} s", file=sys.stderr)
    if apart:
        report(f"{command}, where a mode gets under a tenth of the starts", cases, apart)
    return not within or report(command, cases, within)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*")
    parser.add_argument("--densities", action="store_true")
    parser.add_argument("--count", type=int, default=320)
    parser.add_argument("--first", type=int, default=0, help="The index of the first posterior, which is its seed.")
    given = parser.parse_args()
    generate = modes.generate if given.densities else families.generate
    cases = {index: generate(index) for index in range(given.first, given.first + given.count)}
    commands = given.commands or (["reference", "estimate"] if given.densities else COMMANDS)
    met = [run(command, cases) for command in commands]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
