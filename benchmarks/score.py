"""How often `score` accuses right draws, and catches wrong ones: python -m benchmarks.score [PART...] [--trials N]"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

import langbench
from benchmarks.common import seconds
from langbench.answers.agreement import agreement
from langbench.ensemble.mixing import r_hat_and_sizes
from langbench.harness.draws import draw_chain
from langbench.plugin import Array, Density, Posterior, build
from langbench.truth.reference import exact

CHAINS = 4
STRETCHES = 25
"""Each warmed-up chain serves so many trials, one stretch after another."""
SHAPES = 1, 3
WRONG_SAMPLES = {
    "one mode of two": ("mixture(p=10, gap=4)", {"scheme": "nuts", "start": [0] * 10}),
    "Euler at a large step": ("normal(p=10)", {"scheme": "euler(step=0.3)", "thin": 5}),
    "nutpie on the funnel, 4 x 1,000": ("funnel(p=10)", {"scheme": "nutpie", "budget": 3e4}),
    "nutpie on the funnel, 4 x 10,000": ("funnel(p=10)", {"scheme": "nutpie", "budget": 3e5, "draws": 10_000}),
}


def skewed(p: int) -> Posterior:
    """A product of log-odds of beta variables, whose truth comes from quadrature."""
    model = build("model", "skew_logistic(a={}, b={})".format(*SHAPES))
    return Posterior(model, build("prior", "flat"), np.zeros((1, p)))


def exact_samples(posterior: Posterior, length: int) -> Iterator[Array]:
    rng, count = np.random.default_rng(1), CHAINS * length
    while isinstance(posterior.model, Density):
        yield posterior.values(posterior.model.draw(rng, count, posterior.data))
    while True:
        yield -posterior.model.simulate(rng, np.zeros(posterior.p), count)


def chain_samples(scheme: str, posterior: Posterior, length: int) -> Iterator[Array]:
    method, rng = build("scheme", scheme), np.random.default_rng(2)
    while True:
        chains = [draw_chain(method, posterior, each, STRETCHES * length, 1, None).values for each in rng.spawn(CHAINS)]
        for stretch in np.split(np.array(chains), STRETCHES, axis=1):
            yield stretch.reshape(CHAINS * length, -1)


def samples(source: str, posterior: Posterior, length: int, trials: int) -> Iterator[Array]:
    made = exact_samples(posterior, length) if source == "exact" else chain_samples(source, posterior, length)
    return islice(made, trials)


def false_alarms(cases: list[tuple[str, int | str, int]], trials: int) -> None:
    for source, subject, length in cases:
        posterior = skewed(subject) if isinstance(subject, int) else Posterior(build("density", subject))
        truth = exact(posterior, quantiles=True)
        alarms = sum(agreement(rows, truth).failed > 0 for rows in samples(source, posterior, length, trials))
        title = f"skewed, p = {subject}" if isinstance(subject, int) else subject
        print(f"{title}, {source}, {CHAINS} x {length:,}: {alarms} of {trials} called biased", flush=True)


def narrow(trials: int) -> None:
    false_alarms([(source, p, 1000) for p in (2, 50) for source in ("exact", "nuts")], trials)


def wide(trials: int) -> None:
    false_alarms([(source, 500, 250) for source in ("exact", "nuts")], trials)


def awkward(trials: int) -> None:
    """Heavy tails, and chains with few effective draws."""
    cases = [("exact", "funnel(p=10)", 1000), ("nuts", "eight_schools", 1000), ("random_walk", 10, 1000)]
    false_alarms([*cases, ("random_walk", 10, 100)], trials)


def power(trials: int) -> None:
    """One value of fifty is made wrong. It must be found, and named as the worst."""
    truth = exact(posterior := skewed(50), quantiles=True)
    mean, sd = truth.mean[0], truth.variance[0] ** 0.5
    faults = {"mean 0.15 sd off": (0.15, 1.0), "sd 15% too large": (0.0, 1.15), "sd 15% too small": (0.0, 0.85)}
    # The tail ESS of nuts is half its number of draws, so it needs the longer chains for 4,000.
    for source, length in (("exact", 1000), ("nuts", 1000), ("nuts", 2000)):
        caught = Counter[str]()
        for trial, rows in enumerate(samples(source, posterior, length, trials)):
            offsets = rows[:, 0] - mean
            for fault, (shift, scale) in faults.items():
                rows[:, 0] = mean + (-1) ** trial * shift * sd + scale * offsets
                found = agreement(rows, truth)
                caught[fault] += found.failed > 0 and found.worst == 0
        sizes = "bulk ESS {:,.0f}, tail ESS {:,.0f}".format(*r_hat_and_sizes(offsets.reshape(CHAINS, -1))[1:])
        print(f"{source}, {CHAINS} x {length:,} ({sizes}), of {trials}:", dict(caught), flush=True)


def wrong(trials: int) -> None:
    for title, (density, options) in WRONG_SAMPLES.items():
        try:
            fits = [langbench.draws(density=density, seed=seed, **options) for seed in range(max(trials // 100, 1))]
        except langbench.InputError as error:
            print(f"{title}: not run: {error}")
            continue
        scores = [langbench.score(fit, density=density) for fit in fits]
        print(f"{title}: {dict(Counter(each.verdict for each in scores))}. {scores[0].reason}", flush=True)


def speed(trials: int) -> None:
    """The whole command, on four files in CmdStan's layout."""
    for density in ("eight_schools", "normal(p=100)"):
        frame = langbench.draws(density=density).frame.rename(columns=lambda name: name.replace("[", ".").rstrip("]"))
        with tempfile.TemporaryDirectory() as folder:
            for chain, rows in frame.groupby("chain"):
                table = rows.iloc[:, 1:].rename(columns={"draw": "lp__"}).to_csv(index=False, float_format="%.6g")
                Path(folder, f"{chain}.csv").write_text("# method = sample\n" + table)
            command = [sys.executable, "-m", "langbench", "score", *Path(folder).iterdir(), "--density", density]
            took = min(seconds(lambda: subprocess.run(command, capture_output=True, check=True)) for _ in range(3))  # noqa: B023
        print(f"{density}: {took:.1f} s", flush=True)


PARTS = {part.__name__: part for part in (narrow, wide, awkward, power, wrong, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(PARTS)}. Default: all.")
    parser.add_argument("--trials", type=int, default=500)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.trials)
