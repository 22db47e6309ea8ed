"""A method is plain Python that spends a run's budget and returns an estimate."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from langbench.errors import NoChain
from langbench.parts.base import Array, Part
from langbench.parts.estimator import Estimator
from langbench.parts.handles import Chain, Run
from langbench.parts.observable import Observable
from langbench.parts.potential import Potential
from langbench.parts.prior import Prior


@dataclass(frozen=True)
class Level:
    """One term of a multilevel sum: the coarsest chain's average at level 0, and a coupled difference above that.

    Parameters
    ----------
    level : int
        The index of the term, from 0.
    step : float
        The step size of its finer chain.
    steps : int
        The number of steps of its finer chain.
    weight : float
        The term's weight in the sum.
    mean : float
        The norm of the term. At level 0 it is the distance from the mode.
    variance : float
        Its total variance times its averaging time, by batch means.
    cost : float
        The gradients spent in a unit of time.
    gradients : float
        The gradients spent on the term.
    """

    level: int
    step: float
    steps: int
    weight: float
    mean: float
    variance: float
    cost: float
    gradients: float


@dataclass(frozen=True)
class Ladder:
    """The chains behind an estimate, from which `estimate` measures its bias.

    Parameters
    ----------
    run : Run
        The run that made the chains.
    scheme : Scheme
        The tuned scheme.
    step : float
        The step size of the coarsest chain.
    weights : tuple of float
        The weights of the chains at step, step / 2, ...
    """

    run: Run
    scheme: Any
    step: float
    weights: tuple[float, ...]


@dataclass(frozen=True)
class Sample:
    """Some of a run's draws, evenly spaced over the part of it that was averaged.

    Parameters
    ----------
    values : ndarray
        The named values, one draw a row.
    weights : ndarray or None
        They sum to 1. None stands for equal weights.
    divergences : ndarray
        For each draw, how many steps diverged on the way to it.
    divergent : ndarray
        The named values at the points where divergent steps began, one a row, for the first 200 of them.
    statistics : mapping of str to ndarray
        The sampler's own numbers for each draw, under ArviZ's names.
    """

    values: Array
    weights: Array | None
    divergences: Array
    divergent: Array
    statistics: Mapping[str, Array]


@dataclass(frozen=True)
class Outcome:
    """A method's answer. Each array has one entry for each output of the run's observable.

    Parameters
    ----------
    mean : ndarray
        The estimated posterior mean.
    variance : ndarray, optional
        The estimated posterior variance. It is needed where that is the run's target.
    total_variance : float, optional
        The plain variance along the chains, summed over coordinates.
    step : float, optional
        The step size of the coarsest chain.
    steps, burn_in_steps : int, optional
        The steps that the coarsest chain took in all, and how many of them were discarded.
    levels : tuple of Level
        The terms of a multilevel sum. They become the table `levels`.
    error : ndarray, optional
        The standard error of each coordinate's estimate, where the run asks for batches.
    ladder : Ladder, optional
        The chains behind the estimate, if it has a bias that depends on the step.
    plain_variance : ndarray, optional
        The plain variance of each coordinate along the chains.
    extras : mapping of str to float
        The method's own numbers by name, such as log Z. Each becomes a column of a study's tables.
    draws : Sample, optional
        The run fills this in if the method gives draws. It has no rows unless some were asked for.
    observable : Observable, optional
        What was averaged. The run fills this in, so that an average of another function is noticed.
    """

    mean: Array
    variance: Array | None = None
    total_variance: float | None = None
    step: float | None = None
    steps: int | None = None
    burn_in_steps: int | None = None
    levels: tuple[Level, ...] = ()
    error: Array | None = None
    ladder: Ladder | None = None
    plain_variance: Array | None = None
    extras: Mapping[str, float] = field(default_factory=dict)
    draws: Sample | None = None
    observable: Observable | None = None


class Method(Part):
    """Ordinary Python that spends a run's budget. A study lists it under `schemes`.

    Subclass Scheme for a discretisation, Transition for a Markov step with random numbers of its own, and this class
    for a method that wraps others.

    Attributes
    ----------
    whitens : bool
        It moves under a metric of its own, so there is nothing to gain from preconditioning it.
    expected_budget : bool
        Its cost is random, and the budget is the mean of that cost and not a cap. It works inside `run.uncapped()`.
    bias_free : bool
        Its estimate's expectation is the truth at any budget, so that independent runs may simply be averaged.
    """

    kind: ClassVar[str] = "scheme"
    whitens: ClassVar[bool] = False
    expected_budget: ClassVar[bool] = False
    bias_free: ClassVar[bool] = False

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        """Say why the method cannot run with these parts.

        Parameters
        ----------
        model : Potential
            The model or the density.
        prior : Prior
            The prior.
        estimator : Estimator
            The estimator.

        Returns
        -------
        str or None
            A reason that names both parts and the way out, or None if it can run.
        """
        return None

    def start_chain(self, run: Run, start: Array | None) -> Chain:
        """Give `Run.chain` its chain. Override it in a method that only prepares a run for another.

        Parameters
        ----------
        run : Run
            The run that pays for the chain.
        start : ndarray or None
            Where its warm-up begins.

        Returns
        -------
        Chain
            Such as `run.whitened().chain(self.scheme, start)`.

        Raises
        ------
        NoChain
            By default, since a method need not be one chain. It is a kind of Unfit.
        """
        raise NoChain(f"{self} is not one chain. Name a scheme or a transition, alone or with a metric.")

    @abstractmethod
    def run(self, run: Run) -> Outcome:
        """Estimate the posterior's moments.

        Parameters
        ----------
        run : Run
            The posterior, the budget and the random numbers. Spend at most `run.remaining` gradients, or that many on
            average if the method declares `expected_budget`.

        Returns
        -------
        Outcome
            The estimate.

        Raises
        ------
        Unfit
            If the method cannot run on this posterior. The run is then `skipped`.
        Diverged
            If a chain is not finite.
        """


class Sampler(Method):
    """A whole method, which takes no estimator. A study lists it under `samplers`."""

    kind: ClassVar[str] = "sampler"
