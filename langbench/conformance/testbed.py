"""The small posteriors that parts are tried on, and their exact moments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from langbench.chains.batch_means import standard_error
from langbench.data.options import DataOptions
from langbench.harness.run import Run
from langbench.parts.base import Array, Part
from langbench.parts.density import indexed
from langbench.parts.estimator import Estimator, PlainAverage
from langbench.parts.observable import Observable
from langbench.registry import Registry
from langbench.target.posterior import Posterior

P = TypeVar("P", bound=Part)

# A nearly separated logistic regression: skewed, since a Gaussian hides any bias in the mean; and correlated, with
# unequal variances, so that noise shared between coordinates shows.
_ROWS = np.array(
    [
        [2.0, 0.6, 1],
        [1.6, 1.4, 1],
        [-2.4, -0.8, 0],
        [1.0, -0.6, 1],
        [-1.4, -1.8, 0],
        [0.4, 1.6, 0],
        [-0.2, 1.2, 1],
        [0.8, 1.0, 1],
    ]
)


class KnownMoments(Observable):
    """Those of a posterior in two dimensions. As an observable it has five outputs whose means should be zero.

    They are the errors of two means in sd, of two relative second moments, and of the correlation.
    """

    mean: Any
    sd: Any
    correlation: float

    def names(self, names: Sequence[str]) -> Sequence[str]:
        return indexed("error", 5)

    def constants(self, names: Sequence[str]) -> Any:
        return self.mean, 1 / self.sd, self.correlation

    @staticmethod
    def evaluate(values: Array, constants: Any, out: Array) -> None:
        mean, inverse_sd, correlation = constants
        for j in range(2):
            out[j] = (values[j] - mean[j]) * inverse_sd[j]
            out[2 + j] = out[j] ** 2 - 1
        out[4] = out[0] * out[1] - correlation


@dataclass(frozen=True)
class Testbed:
    registry: Registry
    seed: int
    data: Any = None
    """The data for a model that cannot simulate, in any form that `read_data` takes."""
    reading: DataOptions = field(default_factory=DataOptions)

    def rng(self, stream: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    @cached_property
    def skewed(self) -> Posterior:
        return self._posterior("logistic_regression", "gaussian(scale=1.5)", _ROWS)

    @cached_property
    def truth(self) -> KnownMoments:
        """The moments of `skewed`, by the trapezoid rule, which converges geometrically here."""
        axis = np.linspace(-12, 12, 161)
        points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
        weights = np.exp(-self.skewed.potentials(points))
        covariance = np.cov(points.T, aweights=weights, ddof=0)
        sd = np.sqrt(covariance.diagonal())
        return KnownMoments(
            mean=np.average(points, axis=0, weights=weights), sd=sd, correlation=covariance[0, 1] / sd.prod()
        )

    def gaussian(self, curvature: float) -> Posterior:
        """Make a centred Gaussian in one dimension. Its observations are equal, so minibatches add no noise."""
        return self._posterior("linear_regression", "flat", np.tile([np.sqrt(curvature / 2), 0.0], (2, 1)))

    def run(self, posterior: Posterior, estimator: Estimator | None = None, stream: int = 0) -> Run:
        return Run(posterior.metered(1e9), self.rng(stream), estimator or PlainAverage())

    def judged_run(self, budget: float, stream: int, batches: int = 1) -> Run:
        """A run on `skewed` that averages the errors of its moments."""
        return Run(self.skewed.metered(budget), self.rng(stream), PlainAverage(), target=self.truth, batches=batches)

    def _posterior(self, model: str, prior: str, data: Array) -> Posterior:
        return Posterior(self.registry.one("model", model), self.registry.one("prior", prior), data)


def variant(part: P, **overrides: Any) -> P:
    """Copy the part, with some attributes of its class overridden."""
    namespace = {**overrides, "__annotations__": dict.fromkeys(overrides, ClassVar[Any]), "__module__": __name__}
    cls: Any = type(type(part).__name__, (type(part),), namespace)
    return cls(**dict(part))


def interpreted(part: P) -> P:
    """The same part, with its kernels run as ordinary Python."""
    return variant(part, compiled=False)


def mean_and_error(samples: Array) -> tuple[Array, Array]:
    """Return the mean and standard error of independent samples, over the first axis."""
    return samples.mean(axis=0), standard_error(samples)


def numbers(values: Any, digits: int = 3) -> str:
    return ", ".join(f"{value:.{digits}g}" for value in np.ravel(values))
