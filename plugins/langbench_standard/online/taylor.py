"""Following the posterior at constant work for each row, with Taylor expansions as control variates."""

import math
import warnings
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Feed, Model, Online, Prior, Run
from langbench_standard.online import tracker
from langbench_standard.online.expansions import Expansions
from langbench_standard.online.restart import fresh_run, sample

_FEWEST_ROWS = 20
_RESTART_STEPS = 4000
_NOISE_ROWS = 1024
_SLOW_ROWS = 1000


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

        def run_at(n: int) -> Run:
            return fresh_run(feed, n, np.random.default_rng([seed, n]))

        def warn(text: str) -> None:
            if text not in warned:
                warned.add(text)
                warnings.warn(text, stacklevel=1)

        while True:
            if track is None and feed.n > begin:
                run = run_at(begin)
                if _near_gaussian(run):
                    track = _Track(self, feed, run)
                else:
                    begin += 1 + begin // 16
            elif track is None:
                if begin > _SLOW_ROWS and (wait > 32 or wait == 1):
                    warn("the posterior is far from Gaussian, so each answer reads all the rows again, which is slow")
                yield sample(run_at(feed.n), _RESTART_STEPS)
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
                    yield track.state.estimate.copy(), np.sqrt(track.state.variance)


def _near_gaussian(run: Run) -> bool:
    """The curvature is much the same at the mode and on either side of it."""
    geometry, hessian = run.geometry, run.posterior.hessian(run.mode)
    ratios = (hessian if hessian.ndim == 1 else np.linalg.eigvalsh(hessian)) * geometry.sds**2
    return geometry.nonlinearity < 0.1 and geometry.steepening.max() < 1.5 and np.abs(np.log(ratios)).max() < 0.4


class _Track:
    """The compiled loop's memory, begun from an accurate answer on the first `run.n` rows."""

    def __init__(self, method: Taylor, feed: Feed, run: Run) -> None:
        p, self._feed, self._rng = run.p, feed, run.rng
        mean, _ = sample(run, _RESTART_STEPS)
        axes, sds = run.geometry.axes, run.geometry.sds
        precision = sds**-2 if axes is None else axes**2 @ sds**-2
        # A power of two, far above the rounding of theta, so that a difference is taken over just this distance.
        spacing = 2.0 ** np.ceil(np.log2(np.maximum(1e-4 / np.sqrt(precision), 1e-12 * np.abs(mean))))
        sums = Expansions(np.empty((2 * run.n, p)), mean, spacing, np.zeros(p), np.zeros((p, p)), np.empty((4, p)))
        self.state = tracker.Tracker(
            sums,
            estimate=mean.copy(),
            variance=np.empty(p),
            theta=mean.copy(),
            previous=self._rng.standard_normal(p),
            excess=np.zeros(p),
            drift=np.zeros(p),
            factor=np.zeros((p, p)),
            noise=np.empty((_NOISE_ROWS, p + 1)),
            work=np.empty((5, p)),
            counts=np.array([run.n, 0, 0, _NOISE_ROWS, 0]),
            # Large batches at first: small ones would miss a few rows that carry all the curvature.
            levels=np.array([min(run.n, 1000) / 2, run.geometry.nonlinearity, 0.0, 0.0]),
            steps=method.steps,
            batch=method.batch,
            accuracy=method.accuracy,
            most_shift=math.inf if feed.model.quadratic(run.posterior.data) else 0.5 * math.sqrt(p),
        )
        self._advance = feed.bind(tracker.advance, self.state)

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
                self._advance = self._feed.bind(tracker.advance, self.state)
        return status
