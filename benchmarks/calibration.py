"""Exact draws against the law's score, for docs/leaderboard.md: python -m benchmarks.calibration [TARGET]..."""

import argparse
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.stats import cauchy, norm

from langbench.plugin import Array, Posterior, Quantiles, exact
from langbench.studies.plan import plan_study
from langbench_standard.studies.cost.law.diagnosis import diagnosis
from langbench_standard.studies.cost.law.score import Scores, TrueLaw
from langbench_standard.studies.cost.law.sketch import Sketch

COUNTS, REPLICATES = (30, 300, 3000), 16
Draw = Callable[[np.random.Generator, int], Array]


def targets(wanted: Sequence[str]) -> Iterator[tuple[str, Draw, Quantiles]]:
    """Each of the suite's targets that has exact draws, with a study's reference; then two more laws."""
    plan = plan_study("suite")
    for label, problem in {job.case.problem.label: job.case.problem for job in plan.jobs}.items():
        if wanted and label not in wanted:
            continue
        posterior = Posterior(problem.model, data=plan.data.get(problem.data_digest))
        if problem.model.draw(np.random.default_rng(0), 1, posterior.data) is not None:

            def draw(rng: np.random.Generator, count: int, posterior: Posterior = posterior) -> Array:
                return posterior.values(posterior.model.draw(rng, count, posterior.data))

            yield label, draw, exact(posterior, quantiles=True).quantiles
    for label, law, values in (("Cauchy", cauchy, 1), ("250 normals", norm, 250)):
        if label in wanted or not wanted:
            points = np.tile(law.ppf(Quantiles.levels)[:, None], values)
            yield label, lambda rng, n, law=law, p=values: law.rvs(size=(n, p), random_state=rng), Quantiles.of(points)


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
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("targets", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    holding = [f"holds 1/{count:,}" for count in COUNTS]
    print("target", "values", *holding, "N law_b2_avg", "N law_b2_max", "found at fault", sep="\t")
    for label, draw, true in targets(arguments.targets):
        places = np.arange(true.points.shape[1])
        law = TrueLaw(list(map(str, places)), places, true.levels, true.points, true.probabilities, true.error)
        streams = [[np.random.default_rng([seed, count]) for seed in range(arguments.seeds)] for count in COUNTS]
        found = np.array([[trial(draw, law, n, rng) for rng in rngs] for n, rngs in zip(COUNTS, streams, strict=True)])
        holds, average, largest, faulted = np.moveaxis(found, -1, 0)
        coverage = [f"{share:.0%}" for share in holds.mean(axis=1)]
        means = [f"{each.mean():.2f}" for each in (average, largest)]
        print(label, places.size, *coverage, *means, f"{faulted.sum():.0f} of {faulted.size}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
