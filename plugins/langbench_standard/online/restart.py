"""The baseline that forgets everything at each answer."""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Bulk, Diverged, Feed, Online, Posterior, Run, Unfit, find_bulk, integrate
from langbench_standard.estimators.control_variate import ControlVariate
from langbench_standard.schemes.mala import Mala

MOST_ERROR = 0.02
"""The largest standard error of a reliable mean, in sd: a fifth of the error that would make it wrong."""
_BATCHES = 16
_CHAIN_SLOPES = 2.0, 0.5
"""Between these slopes, over a normal's, the posterior suits MALA and its control variate."""
_SEPARABLE_CHAIN_SLOPES = 1.4, 0.7
"""The range is narrower for a separable posterior, since the quadrature that takes over is exact at any p."""
_WALL_SLOPE = 5.0


class Answer(NamedTuple):
    mean: Array
    sd: Array
    error: float
    """The largest standard error of a mean, in sd, or of a variance, over four variances. Infinite if unknown."""

    @property
    def reliable(self) -> bool:
        return self.error < MOST_ERROR


class Restart(Online):
    """For each answer, a fresh preconditioned MALA chain of `steps` steps on all the rows. It fits any model.

    A posterior with a wall or a plateau, where such a chain would be wrong, is integrated numerically instead.
    """

    name = "restart"
    steps: Annotated[int, Field(ge=100, le=10**9)] = 4000

    def follow(self, feed: Feed) -> Iterator[tuple[Array, Array]]:
        while True:
            posterior = feed.posterior(feed.n)
            run = whitened_run(posterior, feed.rng)
            bulk = find_bulk(posterior, (run.mode, run.geometry.root) if run else None)
            answer = answer_afresh(posterior, bulk, run, self.steps)
            feed.reliable = answer.reliable
            yield answer.mean, answer.sd


def as_matrix(root: Array) -> Array:
    """The root, of which a separable posterior gives only the diagonal."""
    return np.diag(root) if root.ndim == 1 else root


def whitened_run(posterior: Posterior, rng: np.random.Generator) -> Run | None:
    """A run preconditioned by the curvature at the mode; None if that cannot be found."""
    try:
        # With this target the control variate serves both moments.
        run = Run(posterior, rng, ControlVariate(), target="variance").whitened()
        return run if (run.geometry.sds > 0).all() else None
    except (Diverged, Unfit, np.linalg.LinAlgError):
        return None


def answer_afresh(posterior: Posterior, bulk: Bulk, run: Run | None, steps: int, chain_first: bool = True) -> Answer:
    """Answer by a chain where the posterior suits one, else by integration, else by whatever gives an answer."""
    steep, flat = _SEPARABLE_CHAIN_SLOPES if posterior.separable else _CHAIN_SLOPES
    chain_first &= bulk.steepest < steep and bulk.flattest > flat
    tolerance = 0.25 / math.sqrt(steps)
    answer = _by_chain(run, bulk, steps) if chain_first else None
    if not (answer and answer.error < tolerance / 2) and (truth := integrate(posterior, bulk, tolerance, 16 * steps)):
        sd = np.sqrt(truth.variance)
        answer = Answer(truth.mean, sd, _largest_error(truth.error, truth.variance_error, sd))
    sound = bulk.convex and bulk.rounding < MOST_ERROR
    if answer is None and not chain_first:
        answer, sound = _by_chain(run, bulk, steps), sound and bulk.steepest < _WALL_SLOPE
    if answer is None:
        sd = bulk.root if posterior.separable else np.linalg.norm(bulk.root, axis=1)
        return Answer(bulk.centre, sd, math.inf)
    return answer if sound else answer._replace(error=math.inf)


def _largest_error(error: Array, variance_error: Array, sd: Array) -> float:
    return float(np.maximum(error / sd, variance_error / (4 * sd**2)).max())


def _by_chain(run: Run | None, bulk: Bulk, steps: int) -> Answer | None:
    """None if the run's preconditioner does not match the bulk, as beside a wall."""
    if run is None or not _matches_bulk(run.geometry.root, bulk):
        return None
    try:
        chains = run.chains(scheme := Mala(), scheme.natural_step(run))
        chains.skip(burn_in := run.burn_in_steps(scheme, chains.step, steps))
        batches = chains.average(steps - burn_in, _BATCHES)[:, 0]
    except Diverged:
        return None
    first, second, plain_first, plain_second = batches.mean(axis=0)
    error, second_error, plain_error, _ = batches.std(axis=0, ddof=1) / np.sqrt(_BATCHES)
    variance, plain_variance = second - first**2, np.maximum(plain_second - plain_first**2, 0.0)
    sd = np.sqrt(np.where(variance > 0, variance, plain_variance))
    # The plain averages are noisier, but would show a chain that is stuck or a control variate that is biased.
    agree = (np.abs(first - plain_first) < 6 * plain_error + 0.05 * sd) & (plain_variance > variance / 3)
    return Answer(run.centre + first, sd, _largest_error(error, second_error, sd) if agree.all() else math.inf)


def _matches_bulk(root: Array, bulk: Bulk) -> bool:
    relative = root / bulk.root if root.ndim == 1 else np.linalg.inv(bulk.root.T).T @ root
    ratios = relative if root.ndim == 1 else np.linalg.svd(relative, compute_uv=False)
    return bool(np.abs(np.log(ratios)).max() < 0.7)
