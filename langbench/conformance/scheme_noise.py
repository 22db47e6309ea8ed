"""Merged noise must have the law of fresh noise, or the coarse chain of a coupled pair is another scheme."""

import numpy as np

from langbench.conformance.testbed import Testbed, mean_and_error
from langbench.conformance.verdict import SIGMAS, Fault, Skip
from langbench.parts.base import Array
from langbench.parts.scheme import Scheme

DRAWS = 100_000
MOST_COLUMNS = 10


def merges(testbed: Testbed, scheme: Scheme) -> str:
    run = testbed.run(testbed.skewed)
    scheme = scheme.tuned(run)
    if reason := scheme.uncoupled():
        raise Skip(f"it {reason}")
    noise, rng = scheme.noise(), run.rng

    def draw() -> Array:
        return noise.shape(rng.standard_normal((DRAWS, noise.width(run.p))), rng)

    for step in scheme.natural_step(run) * np.array([0.5, 0.01]):
        fresh, merged = draw(), noise.merge(draw(), draw(), step, rng)
        declared = "two merged steps have the noise of one step twice as long"
        if merged.shape != fresh.shape:
            raise Fault(declared, f"shape {merged.shape} for {fresh.shape}", "`merge` must keep the noise's width")
        centre, sd = fresh.mean(axis=0), fresh.std(axis=0)
        sd[sd == 0] = 1.0
        (wanted, first), (found, second) = (mean_and_error(_features((x - centre) / sd)) for x in (fresh, merged))
        if not (np.abs(found - wanted) <= (SIGMAS + 0.5) * np.hypot(first, second) + 1e-12).all():
            ratios = np.where(np.ptp(fresh, axis=0) > 0, merged.var(axis=0) / sd**2, 1.0)
            worst = int(np.abs(ratios - 1).argmax())
            if not abs(ratios[worst] - 1) <= 0.03:
                raise Fault(
                    declared,
                    f"column {worst} of the merged noise has {ratios[worst]:.3g} times the variance of fresh noise",
                    "`merge` lacks its normalisation: two standard normals merge as (first + second) / sqrt(2)",
                )
            raise Fault(
                declared,
                "the variances agree, but the means, correlations or tails do not",
                "`merge` mixes columns wrongly, or treats a uniform as a normal",
            )
    return f"{len(wanted)} moments agree with those of fresh noise"


def _features(z: Array) -> Array:
    """Powers of each column up to the fourth, and products of pairs."""
    z = z[:, :MOST_COLUMNS]
    rows, columns = np.triu_indices(z.shape[1])
    square = z * z
    return np.hstack([z, z[:, rows] * z[:, columns], square * z, square * square])
