"""What a method is handed: the posterior, the budget, the randomness, and chains on request."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from langbench.chains.chain import Chain
from langbench.chains.sweep import sweep
from langbench.chains.tally import Tally
from langbench.harness import calling, driving, outcomes
from langbench.harness.coupled import Chains
from langbench.kernels.compiler import compiling
from langbench.parts.base import Array
from langbench.parts.estimator import Estimator
from langbench.parts.method import Ladder, Method, Outcome
from langbench.parts.observable import Observable
from langbench.parts.potential import Kernel
from langbench.parts.scheme import Scheme
from langbench.parts.transition import Transition
from langbench.target.meter import Meter
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.warmup import step as tuning
from langbench.warmup.adaptation import Schedule
from langbench.warmup.geometry import Geometry
from langbench.warmup.metric_fit import MetricKind
from langbench.warmup.setup import Setup
from langbench.warmup.warm_up import WarmUp

Start = Literal["mode", "zero"] | Sequence[float] | Array


class Run:
    """What a method is handed: the posterior, the budget, the random numbers, and chains on request.

    Its warm-up takes place on first use, and is charged like everything else.

    Parameters
    ----------
    posterior : Posterior
        The posterior, whose meter holds the budget.
    rng : numpy.random.Generator
        The source of random numbers.
    estimator : Estimator
        The estimator that folds the chains' paths.
    start : {"mode", "zero"} or array_like
        Where chains begin.
    target : {"mean", "variance"} or Observable
        What is to be estimated.
    batches : int
        Above 1, the method should cut its averages into this many batches and return a standard error.

    Attributes
    ----------
    posterior : Posterior
        It charges the run for every evaluation.
    n, p : int
        The numbers of observations and of coordinates.
    smooth : bool
        Whether the gradient is continuous.
    target : {"mean", "variance"}
        The statistic of the observable that is wanted.
    batches : int
        As given, as are `rng` and `estimator`.
    """

    def __init__(
        self,
        posterior: Posterior,
        rng: np.random.Generator,
        estimator: Estimator,
        start: Start = "mode",
        target: str | Observable = "mean",
        batches: int = 1,
    ) -> None:
        if posterior.meter.escapes_the_run():
            posterior = posterior.metered(posterior.meter.remaining)
        point: Any = {"mode": None, "zero": 0.0}[start] if isinstance(start, str) else start
        given = None if point is None else np.full(posterior.p, point, dtype=float)
        self.rng, self.estimator, self.batches, self.tally = rng, estimator, batches, Tally(posterior.meter)
        self._stand_on(Setup(posterior.model.specialise(posterior), posterior, rng, Observed(posterior, target), given))

    def _stand_on(self, setup: Setup) -> None:
        self.setup, self.posterior = setup, setup.posterior
        self.n, self.p, self.smooth = setup.exact.n, setup.exact.p, setup.exact.smooth
        self.target: str = setup.observed.observable.statistic

    def derived(
        self, setup: Setup | None = None, estimator: Estimator | None = None, tally: Tally | None = None
    ) -> Run:
        """The same run on another set-up, with another estimator, or with another tally."""
        twin = copy.copy(self)
        twin.estimator, twin.tally = estimator or self.estimator, tally or self.tally
        if setup:
            twin._stand_on(setup)
        return twin

    def after(self, warm_up: WarmUp) -> Run:
        """The same run, with a warm-up that was found some other way."""
        return self.derived(replace(self.setup, known_warm_up=warm_up, known_centre=None))

    @property
    def remaining(self) -> float:
        """The number of gradients left to spend."""
        return self.posterior.meter.remaining

    @property
    def spent(self) -> float:
        """The number of gradients spent so far."""
        return self.posterior.meter.spent

    def chain(self, method: Method, start: Array | None = None, budget: float | None = None) -> Chain:
        """Start one chain, and warm it up and tune it at the run's expense.

        Parameters
        ----------
        method : Method
            A scheme or a transition, alone or under a method that only gives it a metric.
        start : array_like, optional
            Where its warm-up or burn-in begins.
        budget : float, optional
            Tune it as for a run of so many gradients, where it is one of many chains. It may still go on for longer.

        Returns
        -------
        Chain

        Raises
        ------
        Unfit
            If the method is not one chain, or the budget cannot pay for the warm-up.
        """
        with self.posterior.meter.allowing(min(self.remaining, math.inf if budget is None else budget)):
            return driving.start_chain(self, method, None if start is None else self.posterior.point(start))

    def sweep(
        self, chains: Sequence[Chain], exchange: Kernel, constants: Any, rounds: int, steps: int = 1, cost: float = 0.0
    ) -> int:
        """Step many chains in turn, in compiled code, and call a kernel of your own after each round.

        Parameters
        ----------
        chains : sequence of Chain
            From this run, or from children that have no budget of their own.
        exchange : callable
            The kernel `exchange(posterior, swept, random, constants)`, where `posterior` is this run's Target, `swept`
            a Swept and `random` a Random. A chain whose position it changes is moved there, as by `move_to`.
        constants : object
            Numbers, arrays and tuples of them. The kernel keeps what it finds in these arrays.
        rounds, steps : int
            How many rounds to take, and how many steps each chain takes in one.
        cost : float
            The most gradients that a call of the kernel takes.

        Returns
        -------
        int
            The number of whole rounds, which is fewer if the budget ends.
        """
        return sweep(self.posterior, self.rng, chains, exchange, constants, rounds, steps, cost)

    def on(self, posterior: Posterior | None = None, budget: float | None = None) -> Run:
        """Make a child run, whose work counts against this one. `other.run(child)` then calls another method.

        Parameters
        ----------
        posterior : Posterior, optional
            By default this run's, with all that is known of it. The child applies this run's observable to the named
            values of its own posterior, so those of a reparameterisation must be the original ones.
        budget : float, optional
            The most gradients that the child may spend. By default all that are left.

        Returns
        -------
        Run

        Raises
        ------
        ValueError
            If the budget is negative.
        """
        setup, meter, other = self.setup, self.posterior.meter, posterior or self.posterior
        if budget is not None and not budget >= 0:
            raise ValueError(f"run.on needs a budget of at least 0, not {budget}")
        if budget is not None or other.meter.rows != meter.rows:
            meter = Meter(other.meter.rows, math.inf if budget is None else budget, meter)
        if other is self.posterior:
            return self.derived(replace(setup, posterior=other.with_meter(meter)))
        return self.derived(setup.for_another(other.with_meter(meter)))

    def call(self, method: Method) -> Outcome:
        """Run a method under the harness's rules: it must fit the run, keep to the budget and see no reference.

        Parameters
        ----------
        method : Method

        Returns
        -------
        Outcome
            Its estimate is finite, and has an entry for each output of the observable.

        Raises
        ------
        Unfit, Diverged
            As the method does, or where it does not fit or its estimate is not finite.
        RuntimeError
            If it overspends, or returns no Outcome.
        """
        return calling.call(self, method)

    def outcome_from(
        self,
        points: Array,
        log_weights: Array | None = None,
        costs: Array | None = None,
        extras: Mapping[str, float] | None = None,
        statistics: Mapping[str, Array] | None = None,
        warmup: int = 0,
    ) -> Outcome:
        """Turn draws into a method's answer, whatever the run's target.

        Parameters
        ----------
        points : array_like
            One draw a row, in the density's coordinates and in the order in which they were made.
        log_weights : array_like, optional
            One for each draw, up to a constant.
        costs : array_like, optional
            What `run.spent` was at each draw. They give the run a running estimate.
        extras : mapping of str to float, optional
            The method's own numbers by name.
        statistics : mapping of str to array_like, optional
            Another library's numbers for each draw, under ArviZ's names. The run's divergences are counted from
            `diverging`, and its acceptance is the mean of `acceptance_rate`.
        warmup : int, optional
            How many of the first points another library was to tune on. They are dropped, but for those that `costs`
            puts past the share of the budget which a built-in warm-up may take. The extra `tuning_draws` counts those.
            Their divergences are not the run's.

        Returns
        -------
        Outcome

        Raises
        ------
        Unfit
            If there are no draws, or the estimator needs their gradients.
        """
        return outcomes.from_draws(self, points, log_weights, costs, extras or {}, statistics or {}, warmup)

    def initial_point(self) -> Array:
        """Choose where a sampler with a warm-up of its own begins, as a transition does. Each trial is charged.

        Returns
        -------
        ndarray
            The study's `start`, or else a random point near the posterior's guess. The density is finite there.
        """
        return self.setup.first_point(None)

    def warmup_length(self, usual: int, cost: float) -> int:
        """Fit another library's warm-up to the rest of the budget, within the shares that the built-in one keeps to.

        Parameters
        ----------
        usual : int
            The library's default number of iterations.
        cost : float
            The gradients that one of them takes.

        Returns
        -------
        int
            The number of iterations.
        """
        schedule = Schedule.within(self.remaining)
        return int(min(max(usual, schedule.least / cost), schedule.most / cost))

    def charge(self, gradients: float) -> None:
        """Count work done outside `posterior`, as by another library's sampler.

        Work done through `measure` or `metered` has been counted already, and a charge first cancels that.

        Parameters
        ----------
        gradients : float
            The work, in full gradients.

        Raises
        ------
        ValueError
            If it is NaN, which would hide the run's whole cost.
        """
        if np.isnan(gradients):
            raise ValueError("run.charge was given NaN, where it needs a number of gradients")
        self.posterior.meter.charge(max(gradients, 0.0))

    def uncapped(self) -> AbstractContextManager[None]:
        """Lift the cap on the budget, for a method that declares `expected_budget`.

        Returns
        -------
        context manager
            Work done inside it is counted but never refused.
        """
        return self.posterior.meter.uncapped()

    def compiling(self) -> AbstractContextManager[None]:
        """Set another library's compilation apart from the run's time.

        Returns
        -------
        context manager
            Time spent inside it is recorded as compilation, not as seconds.
        """
        return compiling()

    def observe(self, points: Array) -> Array:
        """Evaluate the run's observable, whose moments an `Outcome` holds.

        Parameters
        ----------
        points : ndarray
            A point, or one point a row.

        Returns
        -------
        ndarray
            The observable at each point.
        """
        self.tally.observed = True
        return self.setup.observed(np.asarray(points, dtype=float))

    @property
    def mode(self) -> Array:
        """A minimum of the potential, found and charged on first use. It raises Diverged if none is found."""
        return self.setup.mode[0]

    @property
    def geometry(self) -> Geometry:
        """The posterior's curvatures and scales, found and charged on first use."""
        return self.setup.geometry

    @property
    def start(self) -> Array:
        """Where chains begin."""
        return self.setup.start

    @property
    def centre(self) -> Array:
        """The point that moments are taken about: the observable at the warm-up's centre, or else at the start."""
        self.tally.observed = True
        return self.setup.centre

    @property
    def middle(self) -> Array:
        """The warm-up's centre, in the density's coordinates: the mode, or the mean of its draws."""
        return self.setup.warm_up().centre

    def gradient_coefficients(self) -> Array | None:
        """Regress the observable and its square about `centre` on the gradient, for control variates.

        Returns
        -------
        ndarray or None
            B of shape (2, outputs, p), such that B g(x) explains most of both. It is None where the observable is x and
            the warm-up is Laplace's or p is over 2,048. Then `geometry.covariance` serves.
        """
        return self.setup.gradient_coefficients

    def gradient_noise(self, scheme: Scheme) -> float:
        return tuning.gradient_noise(scheme, self.n)

    def to_chain(self, theta: Array) -> Array:
        """Map a point to the coordinates that chains move in.

        Parameters
        ----------
        theta : ndarray
            The point, or one a row.

        Returns
        -------
        ndarray
            The point in those coordinates. They differ from the parameter's once the run is whitened.
        """
        return self.setup.metric.to_z(theta)

    def gradient_to_chain(self, gradient: Array) -> Array:
        """Map a gradient to the coordinates that chains move in.

        Parameters
        ----------
        gradient : ndarray
            A gradient in the density's coordinates, or one a row.

        Returns
        -------
        ndarray
        """
        return self.setup.metric.gradient_to_z(gradient)

    def whitened(self) -> Run:
        """Precondition the run with its warm-up's metric R.

        Returns
        -------
        Run
            The same run, with chains that move on z, where theta = centre + R z.
        """
        if self.setup.whitened:
            return self
        self.setup.warm_up()
        return self.derived(replace(self.setup, whitened=True))

    def adapted(self, metric: MetricKind = "diagonal", warmup: int | None = None) -> Run:
        """Precondition the run with a metric that is learnt from draws, which needs no mode.

        Parameters
        ----------
        metric : {"diagonal", "dense", "low_rank"}
            The form of the metric.
        warmup : int, optional
            The gradients to spend on learning it. By default this follows from the budget.

        Returns
        -------
        Run
            The same run, whitened by that metric.
        """
        forgotten: dict[str, Any] = {"known_warm_up": None, "known_centre": None}
        return self.derived(replace(self.setup, learns=(metric, warmup), whitened=True, **forgotten))

    def chains(self, scheme: Scheme, step: float, levels: int = 1, start: Array | None = None) -> Chains:
        """Start a group of coupled chains.

        Parameters
        ----------
        scheme : Scheme
            The tuned scheme.
        step : float
            The step size of the coarsest chain.
        levels : int
            The number of chains, each with half the step of the one before.
        start : ndarray, optional
            Where chains begin. The default is `run.start`.

        Returns
        -------
        Chains
            The chains, before their first step.

        Raises
        ------
        Diverged
            If the step is past the scheme's stability limit.
        """
        return Chains(self, scheme, step, levels, driving.first_position(self, scheme, step, start))

    def best_step(self, scheme: Scheme, weights: Sequence[float] = (1.0,)) -> float:
        """Choose a step size for the rest of the budget.

        Parameters
        ----------
        scheme : Scheme
            The tuned scheme.
        weights : sequence of float
            The weights of the chains at step, step / 2, ...

        Returns
        -------
        float
            The scheme's own step if it has one, and otherwise the one with the least predicted error.
        """
        return tuning.best_step(self, scheme, weights)

    def expected_bias(self, scheme: Scheme, step: float, weights: Sequence[float] = (1.0,)) -> float:
        """Predict the bias, as tuning does.

        Parameters
        ----------
        scheme : Scheme
            The tuned scheme.
        step : float
            The step size.
        weights : sequence of float
            The weights of the chains at step, step / 2, ...

        Returns
        -------
        float
            The norm of the bias of the weighted sum.
        """
        return tuning.expected_bias(self, scheme, step, weights)

    def burn_in_steps(self, scheme: Scheme, step: float, steps: int) -> int:
        """Choose how many steps to discard.

        Parameters
        ----------
        scheme : Scheme
            The tuned scheme.
        step : float
            The step size.
        steps : int
            The length of the whole chain.

        Returns
        -------
        int
            The estimator's `burn_in` share of the steps, or else enough to forget the start, up to half of them.
        """
        return tuning.burn_in_steps(self, scheme, step, steps)

    def extrapolate(self, scheme: Scheme, weights: Sequence[float]) -> Outcome:
        """Spend the rest of the budget on one group of coupled chains, and combine their averages.

        Parameters
        ----------
        scheme : Scheme
            The scheme, which is tuned first.
        weights : sequence of float
            The weights of the chains at step, step / 2, ...

        Returns
        -------
        Outcome
            The weighted sum of the chains' averages.

        Raises
        ------
        OverBudget
            If the budget cannot pay for the set-up.
        Diverged
            If the step is past the stability limit, or a chain is not finite.
        """
        return driving.extrapolate(self, scheme, weights)

    def sample(self, transition: Transition) -> Outcome:
        """Warm a transition's chain up, and spend the rest of the budget on its average.

        Parameters
        ----------
        transition : Transition
            The transition, which the warm-up tunes.

        Returns
        -------
        Outcome
            The chain's average after the warm-up.

        Raises
        ------
        OverBudget
            If the budget cannot pay for the warm-up.
        """
        return driving.sample(self, transition)

    def aim(self, moments: Array) -> Array:
        """Pick the moment on which the run's target chiefly depends.

        Parameters
        ----------
        moments : ndarray
            An array that ends in (4, outputs), as from `Chains.average`.

        Returns
        -------
        ndarray
            The first moment for a mean, and the second for a variance.
        """
        return moments[..., int(self.target == "variance"), :]

    def outcome(self, terms: Sequence[Array], ladder: Ladder | None, steps: int, burn_in_steps: int) -> Outcome:
        """Add independent terms up into a method's answer.

        Parameters
        ----------
        terms : sequence of ndarray
            The moments of each term's batches, of shape (batches, 4, outputs).
        ladder : Ladder or None
            The chains behind the terms, if their bias depends on the step.
        steps, burn_in_steps : int
            The steps that the coarsest chain took in all, and how many of them were discarded.

        Returns
        -------
        Outcome
            The sum, with its standard error if the run has several batches.
        """
        return outcomes.from_terms(self, terms, ladder, steps, burn_in_steps)
