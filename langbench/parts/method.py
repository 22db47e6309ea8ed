"""A method is plain Python that spends a run's budget and returns an estimate."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from langbench.parts.base import Array, Part
from langbench.parts.estimator import Estimator
from langbench.parts.handles import Run
from langbench.parts.potential import Potential
from langbench.parts.prior import Prior


@dataclass(frozen=True)
class Level:
    """One term of a multilevel sum: the coarsest chain's average at level 0, a coupled difference above."""

    level: int
    step: float
    """Of its finer chain, as are `steps`."""
    steps: int
    weight: float
    mean: float
    """The norm of the term; at level 0, of its distance from the mode."""
    variance: float
    """Its total variance times its averaging time, by batch means."""
    cost: float
    """Gradients for a unit of time."""
    gradients: float


@dataclass(frozen=True)
class Ladder:
    """What an estimate's expectation is made of: the weighted averages of a scheme at step, step / 2, ..."""

    run: Run
    scheme: Any
    """The tuned Scheme."""
    step: float
    weights: tuple[float, ...]


@dataclass(frozen=True)
class Outcome:
    """A method's answer. The step and the counts of steps, burn-in included, are those of its coarsest chain."""

    mean: Array
    variance: Array | None = None
    """Of each coordinate under the posterior; needed where that is the run's target."""
    total_variance: float | None = None
    """The plain variance along the chains, summed over coordinates."""
    step: float | None = None
    steps: int | None = None
    burn_in_steps: int | None = None
    levels: tuple[Level, ...] = ()
    error: Array | None = None
    """The standard error of each coordinate's estimate, where the run asks for batches."""
    ladder: Ladder | None = None
    plain_variance: Array | None = None
    """The plain variance along the chains, of each coordinate."""


class Method(Part):
    """What a study lists under `schemes`. Subclass Scheme for a discretisation, and this for a scheme of schemes."""

    kind: ClassVar[str] = "scheme"
    whitens: ClassVar[bool] = False
    """It moves under a metric of its own, so there is nothing to gain from preconditioning it."""
    expected_budget: ClassVar[bool] = False
    """Its cost is random, and the budget is the mean of that cost and not a cap. It works inside `run.uncapped()`."""
    bias_free: ClassVar[bool] = False
    """Its estimate's expectation is the truth at any budget, so that independent runs may simply be averaged."""

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        """Why it cannot run with these parts, naming both and the way out; None if it can. `model` may be a density."""
        return None

    @abstractmethod
    def run(self, run: Run) -> Outcome:
        """Spend at most `run.remaining` gradients; or that many on average, given `expected_budget`."""


class Sampler(Method):
    """A whole method, which takes no estimator."""

    kind: ClassVar[str] = "sampler"
