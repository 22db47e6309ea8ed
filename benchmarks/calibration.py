"""Exact draws against the law's score, for docs/leaderboard.md: python -m benchmarks.calibration"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
from scipy.stats import cauchy

from benchmarks.common import publish
from langbench.plugin import Array, Posterior, Quantiles, exact
from langbench.studies.plan import plan_study
from langbench_standard.studies.cost.law.diagnosis import diagnosis
from langbench_standard.studies.cost.law.score import Scores, TrueLaw
from langbench_standard.studies.cost.law.sketch import Sketch

COUNTS, REPLICATES = (30, 300, 3000), 16
Draw = Callable[[np.random.Generator, int], Array]


def targets() -> Iterator[tuple[str, Draw, Quantiles]]:
    """Each of the suite's targets that has exact draws, with the reference that a study would use; and Cauchy's law."""
    plan = plan_study("suite")
    for label, problem in {job.case.problem.label: job.case.problem for job in plan.jobs}.items():
        posterior = Posterior(problem.model, data=plan.data.get(problem.data_digest))
        if problem.model.draw(np.random.default_rng(0), 1, posterior.data) is not None:

            def draw(rng: np.random.Generator, count: int, posterior: Posterior = posterior) -> Array:
                return posterior.values(posterior.model.draw(rng, count, posterior.data))

            yield label, draw, exact(posterior, quantiles=True).quantiles
    yield "Cauchy", lambda rng, n: rng.standard_cauchy((n, 1)), Quantiles.of(cauchy.ppf(Quantiles.levels)[:, None])


def trial(draw: Draw, law: TrueLaw, count: int, rng: np.random.Generator) -> tuple[bool, float, float, bool]:
    """Whether the interval holds 1/N, N times the mean and the largest score, and whether a fault is found."""
    runs = np.split(draw(rng, REPLICATES * count), REPLICATES)
    scores = Scores.of([Sketch.of(run, None).stored() for run in runs], [law] * REPLICATES)
    found = scores.columns(np.zeros(REPLICATES))
    holds = found["law_b2_avg_low"] <= 1 / count <= found["law_b2_avg_high"]
    faulted = not diagnosis(scores).startswith("too few")
    return holds, count * found["law_b2_avg"], count * found["law_b2_max"], faulted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    arguments, rows = parser.parse_args(), []
    for label, draw, true in targets():
        places = np.arange(true.points.shape[1])
        law = TrueLaw(list(map(str, places)), places, true.levels, true.points, true.probabilities, true.error)
        streams = [[np.random.default_rng([seed, count]) for seed in range(arguments.seeds)] for count in COUNTS]
        found = np.array([[trial(draw, law, n, rng) for rng in rngs] for n, rngs in zip(COUNTS, streams, strict=True)])
        holds, average, largest, faulted = np.moveaxis(found, -1, 0)
        coverage = [f"{share:.0%}" for share in holds.mean(axis=1)]
        means = [f"{each.mean():.2f}" for each in (average, largest)]
        rows.append([label, str(places.size), *coverage, *means, f"{faulted.sum():.0f} of {faulted.size}"])
        print(*rows[-1], flush=True)
    holding = [f"Holds 1/{count:,}" for count in COUNTS]
    header = ["Target", "Values", *holding, "N `law_b2_avg`", "N `law_b2_max`", "Found at fault"]
    publish("calibration", header, rows, arguments.write)


if __name__ == "__main__":
    main()
