"""What a method is handed: the posterior, the budget, the randomness, and chains on request."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, Literal

import numpy as np

from langbench.chains.coupled import Chains, average
from langbench.chains.frame import Frame
from langbench.chains.integrators import Integrators
from langbench.chains.transitions import TransitionChain
from langbench.errors import Diverged
from langbench.kernels import clock
from langbench.kernels.compiler import compiling
from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.parts.estimator import Estimator
from langbench.parts.method import Ladder, Outcome
from langbench.parts.observable import Observable
from langbench.parts.scheme import Scheme
from langbench.parts.transition import Transition
from langbench.target.metric import IDENTITY
from langbench.target.mode import find_mode, search_mode
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.warmup import step as tuning
from langbench.warmup.adaptation import Schedule, adapt, first_point
from langbench.warmup.convexity import is_convex
from langbench.warmup.geometry import Geometry
from langbench.warmup.metric_fit import MetricKind
from langbench.warmup.sensitivity import gradient_coefficients, spreads
from langbench.warmup.warm_up import Laplace, Learnt, WarmUp, metric_of, warm_up

Start = Literal["mode", "zero"] | Sequence[float] | Array

_PILOT_SHARE = 0.1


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
        self._unspecialised, self._meter = posterior, posterior.meter
        self._start = start
        self._adaptation: tuple[MetricKind, int | None] | None = None
        self._whitened = False
        self.n, self.p, self.smooth = posterior.n, posterior.p, posterior.smooth
        self.rng, self.estimator = rng, estimator
        self.batches = batches
        self.posterior = posterior.model.specialise(posterior)
        self.frame = Frame(self.posterior, Observed(posterior, target))
        self.target: str = self.frame.observed.observable.statistic

    @property
    def remaining(self) -> float:
        """The number of gradients left to spend."""
        return self._meter.remaining

    def charge(self, gradients: float) -> None:
        """Count work done outside `posterior`, as by another library's sampler.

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
        self._meter.counts[0] += max(gradients, 0.0)

    def uncapped(self) -> AbstractContextManager[None]:
        """Lift the cap on the budget, for a method that declares `expected_budget`.

        Returns
        -------
        context manager
            Work done inside it is counted but never refused.
        """
        return self._meter.uncapped()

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
        self.frame.observed.used = True
        return self.frame.observed(np.asarray(points, dtype=float))

    @cached_property
    def warm_up(self) -> WarmUp:
        if self._adaptation is None:
            return warm_up(self.posterior, self.rng, is_convex(self._unspecialised))
        kind, warmup = self._adaptation
        schedule = Schedule.within(self.remaining, warmup)
        return Learnt.from_chain(self.posterior, self.rng, self._first_point(), schedule, kind)

    @cached_property
    def mode(self) -> Array:
        """A minimum of the potential, found and charged on first use. It raises Diverged if none is found."""
        if not is_convex(self._unspecialised):
            return search_mode(self.posterior)[0]
        return find_mode(self.posterior)[0] if self._adaptation else self.warm_up.centre

    @cached_property
    def geometry(self) -> Geometry:
        """The posterior's curvatures and scales, found and charged on first use."""
        found, observed = self.warm_up.geometry(self._whitened), self.frame.observed
        if observed.identity and self.warm_up.draws is None:
            return found
        return replace(found, spreads=spreads(self.warm_up, observed))

    @cached_property
    def start(self) -> Array:
        """Where chains begin."""
        return self.warm_up.start if self._given_start is None or self._adaptation else self._given_start

    @cached_property
    def centre(self) -> Array:
        """The point that moments are taken about: the observable at the warm-up's centre, or else at the start."""
        known = vars(self).get("warm_up")
        unknown = known is None or (isinstance(known, Laplace) and known.found is None)
        return self.observe(self.start if unknown else self.warm_up.centre)

    def gradient_coefficients(self) -> Array | None:
        """Regress the observable and its square about `centre` on the gradient, for control variates.

        Returns
        -------
        ndarray or None
            B of shape (2, outputs, p), such that B g(x) explains most of both. It is None where the observable is x and
            the warm-up is Laplace's, for which `geometry.covariance` serves.
        """
        if self.frame.observed.identity and self.warm_up.draws is None:
            return None
        return self._coefficients

    @cached_property
    def _coefficients(self) -> Array:
        return gradient_coefficients(self.warm_up, self.frame.observed, self.centre)

    def to_chain(self, theta: Array) -> Array:
        """Map a point to the coordinates that chains move in.

        Parameters
        ----------
        theta : ndarray
            The point, of length p.

        Returns
        -------
        ndarray
            The point in those coordinates. They differ from the parameter's once the run is whitened.
        """
        return self._chain_frame.metric.to_z(theta)

    def whitened(self) -> Run:
        """Precondition the run with its warm-up's metric R.

        Returns
        -------
        Run
            The same run, with chains that move on z, where theta = centre + R z.
        """
        if self._whitened:
            return self
        twin, warm = self._copy_without(), self.warm_up
        if isinstance(warm, Laplace):
            twin.geometry = self.geometry.whitened()
            twin.frame = replace(self.frame, metric=metric_of(warm.centre, self.geometry))
        twin.warm_up, twin._whitened = warm, True
        return twin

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
        twin = self._copy_without("warm_up", "start", "centre")
        twin._adaptation, twin._whitened, twin.frame = (metric, warmup), True, replace(self.frame, metric=IDENTITY)
        return twin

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
        point = self.to_chain(self.start if start is None else start)
        with clock.Paused():
            self._check_stability(scheme, step)
        if self.frame.tally.warmup_gradients is None:
            self.frame.tally.end_warm_up(self._meter.spent)
        return Chains(self, scheme, step, levels, point)

    def mover(self, scheme: Scheme, step: float, levels: int, start: Array) -> Integrators:
        frame = self._chain_frame
        unit = self.geometry.sds.min() ** 2 if self._whitened else 1.0

        def bind(step: float) -> tuple[Program, Any]:
            program = frame.metric.program(scheme.transform(self.posterior, step * unit).program)
            return program, scheme.constants(self, program, step)

        steps = [step / 2**level for level in range(levels)]
        return Integrators(frame, scheme, bind, steps, start, self.rng, self.estimator.needs_gradients)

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
        if scheme.step:
            return scheme.step
        natural = scheme.natural_step(self)
        if not scheme.orders:
            has_rule = type(scheme).natural_step is not Scheme.natural_step
            return natural if has_rule and self.warm_up.draws is None else self._accepted_step(scheme, natural)
        time = max(1.0, self.remaining / tuning.group_cost(scheme, self.n, weights)) * natural
        variance = self.geometry.diffusion_variance(self.target) * scheme.drag() * self.estimator.variance_factor(self)
        order = scheme.residual(weights, self.smooth)[0]
        return tuning.balanced_step(natural, order, self.expected_bias(scheme, natural, weights), variance / time)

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
        order, size = scheme.residual(weights, self.smooth)
        natural = tuning.natural_bias(scheme, self.geometry, self.target, self.smooth)
        return size * natural * (step / scheme.natural_step(self)) ** order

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
        if (fraction := getattr(self.estimator, "burn_in", None)) is not None:
            return min(round(fraction * steps), steps - 1)
        return math.ceil(min(scheme.relaxation_steps(self, step, self._relaxations), steps // 2))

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
        scheme = scheme.tuned(self)
        step = self.best_step(scheme, weights)
        # What the burn-in and the estimator need is paid for before the steps are counted out.
        self.burn_in_steps(scheme, step, 1)
        self.estimator.begin(self)
        chains = self.chains(scheme, step, len(weights))
        self._meter.require(chains.cost * self.batches)
        steps = chains.affordable(self.remaining)
        burn_in = min(self.burn_in_steps(scheme, step, steps), steps - self.batches)
        chains.skip(burn_in)
        batches = chains.average(steps - burn_in, self.batches).transpose(0, 2, 3, 1) @ np.array(weights)
        return self.outcome([batches], Ladder(self, scheme, step, tuple(weights)), steps, burn_in)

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
        run, chain = self._warmed(transition)
        burn_in = chain.steps
        chain.tally, chain.keeps_gradients = self.frame.tally, self.estimator.needs_gradients
        self.estimator.begin(run)
        chain.tally.end_warm_up(self._meter.spent)
        if fraction := getattr(self.estimator, "burn_in", None):
            chain.skip(int(fraction * self.remaining))
            burn_in = chain.steps
        batches = average(run, chain, int(self.remaining), self.batches)[:, 0]
        return replace(run.outcome([batches], None, chain.steps, burn_in), step=chain.step)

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
        first, second, plain_first, plain_second = reduce(np.add, (term.sum(axis=0) / len(term) for term in terms))
        error = None
        if self.batches > 1:
            slope = np.array([-2 * first, np.ones(first.size)] if self.target == "variance" else [[1.0], [0.0]])
            error = np.sqrt(sum((term[:, :2] * slope).sum(axis=1).var(axis=0, ddof=1) / len(term) for term in terms))
        plain, step = plain_second - plain_first**2, ladder.step if ladder else None
        mean, variance = self.centre + first, second - first**2
        return Outcome(mean, variance, float(plain.sum()), step, steps, burn_in_steps, (), error, ladder, plain)

    def _copy_without(self, *cached: str) -> Run:
        twin = copy.copy(self)
        for key in ("geometry", "_chain_frame", "_relaxations", "_coefficients", *cached):
            vars(twin).pop(key, None)
        return twin

    @cached_property
    def _chain_frame(self) -> Frame:
        """The frame with the metric of a learnt warm-up, which is known only once that has run."""
        if self._whitened and self.frame.metric is IDENTITY:
            return replace(self.frame, metric=self.warm_up.metric)
        return self.frame

    @cached_property
    def _given_start(self) -> Array | None:
        if isinstance(self._start, str):
            return None if self._start == "mode" else np.zeros(self.p)
        return np.full(self.p, self._start, dtype=float)

    def _first_point(self) -> Array:
        offset = None if self._given_start is None else self._given_start - self.posterior.guess
        return first_point(self.posterior, self.rng, offset)

    def _warmed(self, transition: Transition) -> tuple[Run, TransitionChain]:
        """The run as the transition's own warm-up leaves it, and the tuned chain."""
        kind, warmup = self._adaptation or ("diagonal", None)
        warmup = transition.warmup if warmup is None else warmup
        has_metric = self._whitened and (self._adaptation is None or "warm_up" in vars(self))
        chain = TransitionChain(self.posterior, transition, self.start if has_metric else self._first_point(), self.rng)
        if has_metric:
            chain.change(transition, self._chain_frame.metric)
        twin = self._copy_without("start", "centre")
        if warmup == 0:
            twin.centre = self.observe(chain.positions()[0])
            return twin, chain
        schedule = Schedule.within(self.remaining, warmup)
        if has_metric and warmup is None:
            schedule = Schedule(0.4 * schedule.most, 0.4 * schedule.least, 0.4 * schedule.steps)
        draws = adapt(chain, schedule, None if has_metric else kind)
        if not has_metric:
            twin.warm_up, twin._whitened = Learnt(self.posterior, chain.positions()[0], chain.metric, draws), True
        return self if has_metric else twin, chain

    def _accepted_step(self, scheme: Scheme, first: float) -> float:
        """Tune the step to the scheme's best rate of acceptance, by pilot chains that are charged to the run."""
        point = self.to_chain(self.start)

        def trial(step: float, count: int) -> float:
            nonlocal point
            pilot = self.mover(scheme, step, 1, point)
            rate, point = pilot.acceptance(count), self.to_chain(pilot.positions()[0])
            return rate

        steps = int(min(_PILOT_SHARE * self.remaining / scheme.cost(self.n), 1e4))
        return tuning.accepted_step(first, tuning.best_acceptance(scheme, self.n), trial, steps)

    def _check_stability(self, scheme: Scheme, step: float) -> None:
        """With bounded gradients an unstable chain stays finite and wrong, so the step itself is tested."""
        if not (self.smooth and is_convex(self._unspecialised)):
            return
        metric, (hessian, factor) = self._chain_frame.metric, self._unspecialised.once("hessian", _mode_hessian)
        curvature = (
            metric.top_curvature(hessian) if factor is None else np.linalg.norm(metric.gradient_to_z(factor), 2) ** 2
        )
        if curvature > 0 and step > (limit := scheme.stability(curvature)):
            raise Diverged(f"step {step:.4g} is past {scheme.name}'s stability limit at the mode, {limit:.4g}")

    @cached_property
    def _relaxations(self) -> float:
        """How many relaxation times it takes to forget the start."""
        slowest, centre = self.geometry.slowest, self.warm_up.centre
        if self.start is self.warm_up.start:
            return 3.0
        distance = math.dist(self.to_chain(self.start), self.to_chain(centre))
        # Where the gradient is bounded, a chain comes in at a constant speed and not exponentially.
        descent = float(self.posterior.gradient(self.start) @ (self.start - centre))
        travel = slowest * distance**2 / descent if descent > 0 else 0.0
        return 3 + math.log1p(distance * math.sqrt(slowest)) + 2 * max(travel - 1, 0.0)


def _mode_hessian(posterior: Posterior) -> tuple[Array, Array | None]:
    """The Hessian at the mode, with its precise factor where it is ill-conditioned."""
    hessian = posterior.hessian(mode := find_mode(posterior)[0])
    return hessian, posterior.precise_factor(mode, hessian)
