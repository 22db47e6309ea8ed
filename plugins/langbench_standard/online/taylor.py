"""Following the posterior at constant work for each row, with Taylor expansions as control variates."""

import math
import warnings
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Bulk, Feed, Model, Online, Posterior, Prior, find_bulk
from langbench_standard.online import tracker
from langbench_standard.online.expansions import Expansions
from langbench_standard.online.restart import MOST_ERROR, Answer, answer_afresh, as_matrix, whitened_run

_FEWEST_ROWS = 20
_RESTART_STEPS = 4000
_NOISE_ROWS = 1024
_SLOW_ROWS = 1000
_WELL_CONDITIONED = 1e-2
"""The least conditional sd of a coordinate, over its own, at which the posterior needs no whitening."""


class Taylor(Online):
    """A chain on minibatches of what each row's Taylor expansion misses, and an average that moves with each arrival.

    `steps` and `batch` are the least for each arrival: both grow while the noise is above `accuracy` posterior sds.
    While the posterior is too far from Gaussian, as with few rows, each answer is a restart.
    """

    name = "taylor"
    steps: Annotated[int, Field(ge=1, le=tracker.MOST_STEPS)] = 4
    batch: Annotated[int, Field(ge=2, le=10**6)] = 2
    accuracy: Annotated[float, Field(ge=1e-9)] = 0.01

    def misfit(self, model: Model, prior: Prior) -> str | None:
        if not model.kernels().add_term:
            lack = f"the gradient of each observation; the model {model} gives only their sum"
        elif not (model.smooth and prior.smooth):
            lack = f"a smooth posterior; the {f'prior {prior}' if model.smooth else f'model {model}'} has a kink"
        else:
            return None
        return f"{self.name} needs {lack}. Use restart."

    def follow(self, feed: Feed) -> Iterator[tuple[Array, Array]]:
        # A restart's stream follows from its row, so that no answer depends on which others were asked for.
        seed = int(feed.rng.integers(2**63))
        begin, wait, track, warned = max(feed.first, _FEWEST_ROWS), 1, None, set()

        def warn(text: str) -> None:
            if text not in warned:
                warned.add(text)
                warnings.warn(text, stacklevel=1)

        while True:
            if track is None and feed.n > begin:
                bulk = find_bulk(posterior := feed.posterior(begin))
                if _near_gaussian(posterior, bulk):
                    track = _Track(self, feed, posterior, bulk, np.random.default_rng([seed, begin]))
                else:
                    begin += 1 + begin // 16
            elif track is None:
                if begin > _SLOW_ROWS and (wait > 32 or wait == 1):
                    warn("the posterior is far from Gaussian, so each answer reads all the rows again, which is slow")
                posterior, rng = feed.posterior(feed.n), np.random.default_rng([seed, feed.n])
                answer = _restart(posterior, find_bulk(posterior), rng)
                feed.reliable = answer.reliable
                yield answer.mean, answer.sd
            else:
                lost = track.advance() == tracker.LOST
                if track.state.counts[tracker.DRIFTED]:
                    warn(
                        "the order of the rows matters: they seem sorted or drifting, which makes the answers "
                        "slower and less accurate. Shuffle them if you can."
                    )
                if lost:
                    seen = int(track.state.counts[tracker.SEEN])
                    wait = min(2 * wait, 2 + seen // 8) if seen < begin + 20 + wait else 2
                    begin, track = seen + wait - 2, None
                else:
                    state = track.state
                    feed.reliable = track.sound and bool(state.mean_squares[tracker.NOISE] < MOST_ERROR**2)
                    yield track.mean(), np.sqrt(state.variance)


def _restart(posterior: Posterior, bulk: Bulk, rng: np.random.Generator) -> Answer:
    """In a few coupled dimensions, integration is the more accurate for the same work."""
    chain_first = posterior.separable or posterior.p > 10
    return answer_afresh(posterior, bulk, whitened_run(posterior, rng), _RESTART_STEPS, chain_first)


def _near_gaussian(posterior: Posterior, bulk: Bulk) -> bool:
    """The curvature is much the same at the mode and on every side of it."""
    most = 0.7 * min(0.1, posterior.n * tracker.MOST_MISSED**2)  # A row shifts the posterior by 1 / sqrt(n) sd.
    return bulk.steepest < 1.8 and bulk.flattest > 0.6 and bulk.nonlinearity < most


def _coordinates(bulk: Bulk, mean: Array) -> tuple[Array, Array]:
    """The root of the coordinates to work in, and the spacing of differences in them.

    The running Hessian squares the design's condition number, so an ill-conditioned posterior is whitened first.
    Otherwise the root is empty, which spares each row's gradient two products with a matrix.
    """
    root = as_matrix(bulk.root)
    conditional = 1 / np.linalg.norm(np.linalg.inv(root.T), axis=1)
    if (conditional < _WELL_CONDITIONED * np.linalg.norm(root, axis=1)).any():
        return np.ascontiguousarray(root), np.full(len(mean), np.clip(1e6 * bulk.rounding, 1e-4, 0.25))
    # A power of two, far above the rounding of theta, so that a difference is taken over just this distance.
    return np.empty((0, 0)), 2.0 ** np.ceil(np.log2(np.maximum(1e-4 * conditional, 1e-12 * np.abs(mean))))


class _Track:
    """The compiled loop's memory, begun from an accurate answer on the rows of `posterior`."""

    def __init__(self, method: Taylor, feed: Feed, posterior: Posterior, bulk: Bulk, rng: np.random.Generator) -> None:
        n, p, self._feed, self._rng = posterior.n, posterior.p, feed, rng
        self._origin = _restart(posterior, bulk, rng).mean
        self.sound = bulk.convex and bulk.rounding < MOST_ERROR / 10
        root, spacing = _coordinates(bulk, self._origin)
        start = np.zeros(p) if len(root) else self._origin
        sums = Expansions(np.empty((2 * n, p)), start, spacing, np.zeros(p), np.zeros((p, p)), np.empty((4, p)))
        self.state = tracker.Tracker(
            root,
            sums,
            estimate=start.copy(),
            variance=np.empty(p),
            theta=start.copy(),
            previous=rng.standard_normal(p),
            excess=np.zeros(p),
            drift=np.zeros(p),
            precision=np.zeros((p, p)),
            factor=np.zeros((p, p)),
            least_pivot=float(np.clip(100 * bulk.rounding / spacing[0], 1e-6, 1e-2)) if len(root) else 1e-6,
            noise=np.empty((_NOISE_ROWS, p + 1)),
            work=np.empty((5, p)),
            counts=np.array([n, 0, 0, _NOISE_ROWS, 0]),
            # Large batches at first: small ones would miss a few rows that carry all the curvature.
            mean_squares=np.array([min(n, 1000) / 2, bulk.nonlinearity, 0.0, 0.0, 0.0]),
            steps=method.steps,
            batch=method.batch,
            accuracy=method.accuracy,
            regression=int(feed.model.regression and posterior.data.shape[1] > p),
            most_shift=math.inf if feed.model.quadratic(posterior.data) else 0.5 * math.sqrt(p),
        )
        self._bind()

    def _bind(self) -> None:
        root = self.state.root
        self._advance = self._feed.bind(tracker.advance, self.state, (self._origin, root) if len(root) else None)

    def mean(self) -> Array:
        root, estimate = self.state.root, self.state.estimate
        return self._origin + root @ estimate if len(root) else estimate.copy()

    def advance(self) -> float:
        while (status := self._advance()) in (tracker.NEEDS_NOISE, tracker.NEEDS_ROOM):
            state = self.state
            if status == tracker.NEEDS_NOISE:
                self._rng.standard_normal(out=state.noise)
                state.noise[:, -1] = self._rng.random(_NOISE_ROWS)
                state.counts[tracker.NEXT_NOISE] = 0
            else:
                anchors = np.concatenate([state.sums.anchors] * 2)
                self.state = state._replace(sums=state.sums._replace(anchors=anchors))
                self._bind()
        return status
