"""An estimator, on chains that have no bias of their own."""

import numpy as np

from langbench.conformance.testbed import Testbed, mean_and_error, numbers
from langbench.conformance.verdict import SIGMAS, Fault, Skip
from langbench.parts.base import Array
from langbench.parts.estimator import Estimator, Path

BATCHES, LENGTH = 256, 4096


def folds(testbed: Testbed, estimator: Estimator) -> str:
    """The driver cuts a path wherever its buffer ends, and then reuses the buffer."""
    run, rng = testbed.run(testbed.skewed, estimator), testbed.rng()
    positions, steps = run.mode + rng.standard_normal((61, 2)), rng.uniform(0.05, 0.1, 60)
    gradients = testbed.skewed.gradients(positions)

    def estimate(cuts: list[int]) -> Array:
        total = estimator.begin(run)
        for start, end in zip([0, *cuts], [*cuts, len(steps)], strict=True):
            stretch, sizes = positions[start : end + 1].copy(), steps[start:end].copy()
            powers = np.stack([stretch - run.centre, (stretch - run.centre) ** 2])
            integrals = sizes @ (powers[:, :-1] + powers[:, 1:]) / 2
            offered = len(sizes) * estimator.needs_gradients
            slopes = gradients[start : start + offered].copy()
            total = estimator.fold(total, Path(stretch, sizes, run.centre, integrals, stretch[:offered], slopes))
            stretch[:] = slopes[:] = np.nan
        return np.asarray(estimator.finish(total, steps.sum()))

    whole, cut = estimate([]), estimate([7, 8, 41])
    declared = "two rows of p moments, however the path is cut into stretches"
    if whole.shape != (2, run.p):
        raise Fault(declared, f"`finish` gave shape {whole.shape}", "it must return the first and second moments")
    if not np.isfinite(whole).all():
        raise Fault(declared, "the result is not finite", "`fold` keeps one of the path's arrays without copying it")
    if not np.allclose(whole, cut, rtol=1e-8, atol=1e-10):
        raise Fault(
            declared,
            f"cutting a path in four moved the result by {np.abs(whole - cut).max():.2g}",
            "`fold` counts the point that two stretches share twice, or weights stretches equally",
        )
    return "cutting the path changes nothing"


def _batches(testbed: Testbed, estimator: Estimator) -> Array:
    """The errors of the two moments, in units of sd and of variance."""
    run, truth = testbed.run(testbed.skewed, estimator, stream=1), testbed.truth
    scheme = testbed.registry.one("scheme", "mala").tuned(run)
    chains = run.chains(scheme, scheme.natural_step(run))
    chains.skip(LENGTH)
    moments = chains.average(BATCHES * LENGTH, BATCHES)[:, 0, :2]
    offset = truth.mean - run.centre
    return (moments - [offset, truth.sd**2 + offset**2]) / [truth.sd, truth.sd**2]


def unbiased(testbed: Testbed, estimator: Estimator) -> str:
    bias, error = mean_and_error(_batches(testbed, estimator))
    measured = f"on MALA the means are off by {numbers(bias[0], 2)} sd, the second moments by {numbers(bias[1], 2)}"
    if not (np.abs(bias) <= np.minimum(SIGMAS * error + 0.005, 1.0)).all():
        raise Fault(
            "it estimates the posterior means of theta - centre and of its square",
            f"{measured} (standard error {error.max():.1g})",
            "its weights do not add up to 1, or it does not subtract path.centre",
        )
    return measured


def averages(testbed: Testbed, estimator: Estimator) -> str:
    if not estimator.averages:
        raise Skip("it declares averages = False")
    spread = _batches(testbed, estimator)[:, 0].std(axis=0).max()
    measured = f"over {LENGTH:,} steps its error is {spread:.2g} sd"
    if not spread < 0.4:
        raise Fault("averages = True", measured, "it rests on a few points of the path: declare averages = False")
    return measured
