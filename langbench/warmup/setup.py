"""What a run knows of its posterior before it samples. Each fact is found, and paid for, when it is first needed."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from langbench.chains.core_hmc import CoreHmc
from langbench.chains.transitions import TransitionChain
from langbench.errors import Unfit
from langbench.parts.base import Array
from langbench.parts.transition import Transition
from langbench.target.metric import IDENTITY, Metric
from langbench.target.mode import find_mode, search_mode
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.warmup.adaptation import adapt, first_point
from langbench.warmup.convexity import is_convex
from langbench.warmup.geometry import Geometry, measure_geometry
from langbench.warmup.metric_fit import MetricKind
from langbench.warmup.schedule import Schedule
from langbench.warmup.sensitivity import MOST_COEFFICIENTS, gradient_coefficients, spreads
from langbench.warmup.warm_up import WarmUp, adaptation, laplace, laplace_if_it_fits, learnt_geometry

_MOST_LOW_RANK_P = 100
"""The largest dimension in which a warm-up that was given no form of metric learns correlations."""
_STEP_ONLY_SHARE = 0.4
"""A warm-up that has its metric already is this share of the usual length."""


@dataclass
class Setup:
    """`dataclasses.replace` gives another set-up that inherits the `known` facts, and finds all others anew."""

    posterior: Posterior
    exact: Posterior
    """The posterior before its model specialised it. The harness's own checks read this one."""
    rng: np.random.Generator
    observed: Observed
    given_start: Array | None = None
    tunes_for: Observed | None = None
    """What unadjusted steps are tuned for, if not `observed`."""
    horizon: float = 1e5
    """The steps that an integrator is tuned for where there is no budget."""
    learns: tuple[MetricKind, int | None] | None = None
    """The form of a metric to learn from draws, and the gradients to spend on it."""
    whitened: bool = False
    known_mode: tuple[Array, Array] | None = None
    known_warm_up: WarmUp | None = None
    known_centre: Array | None = None
    relaxations: float | None = field(default=None, init=False)
    """How many relaxation times it takes to forget the start, once that has been paid for."""

    def for_another(self, posterior: Posterior) -> Setup:
        """A set-up with the same aims, which knows nothing of its posterior."""
        return Setup(
            posterior.model.specialise(posterior),
            posterior,
            self.rng,
            Observed(posterior, self.observed.observable),
            tunes_for=self.tunes_for and Observed(posterior, self.tunes_for.observable),
            horizon=self.horizon,
            learns=self.learns,
            whitened=self.whitened,
        )

    @property
    def convex(self) -> bool:
        return is_convex(self.exact)

    @property
    def mode(self) -> tuple[Array, Array]:
        """A minimum of the potential, and the Hessian there."""
        if self.known_mode is None:
            self.known_mode = (find_mode if self.convex else search_mode)(self.posterior)
        return self.known_mode

    def warm_up(self, start: Array | None = None) -> WarmUp:
        """Laplace's approximation where it fits, and otherwise adaptation from draws, which begin at `start`."""
        if self.known_warm_up is None:
            self.known_warm_up = self._find_warm_up(start)
        return self.known_warm_up

    def _find_warm_up(self, start: Array | None) -> WarmUp:
        if self._at_the_mode:
            return laplace(self.mode[0], measure_geometry(self.posterior, *self.mode))
        budget = self.posterior.meter.remaining
        if not self.learns and (found := laplace_if_it_fits(self.posterior, self.rng)):
            return found
        kind, gradients = self.learns or ("low_rank" if self.posterior.p <= _MOST_LOW_RANK_P else "diagonal", None)
        schedule = Schedule.within(budget, gradients)
        # The core's own sampler makes the draws, since an integrator is not stable at every step.
        chain = TransitionChain(self.posterior, CoreHmc(), self.first_point(start), self.rng)
        return adaptation(chain, adapt(chain, schedule, kind))

    @property
    def _at_the_mode(self) -> bool:
        """Whether the warm-up is certain to be Laplace's, and has yet to be paid for."""
        return self.known_warm_up is None and not self.learns and self.convex

    def first_point(self, start: Array | None) -> Array:
        start = self.given_start if start is None else start
        return first_point(self.posterior, self.rng, None if start is None else start - self.posterior.guess)

    @property
    def metric(self) -> Metric:
        """The metric that chains move under."""
        return self.warm_up().metric if self.whitened else IDENTITY

    @property
    def start(self) -> Array:
        if self.given_start is not None and not self.learns:
            return self.given_start
        return self.mode[0] if self._at_the_mode else self.warm_up().start

    @property
    def centre(self) -> Array:
        """The observable at the middle of the posterior where that is known, and otherwise at the start."""
        if self.known_centre is None:
            start = self.start
            middle = self.known_warm_up.centre if self.known_warm_up else (self.known_mode or [start])[0]
            self.known_centre = self.observed(middle)
        return self.known_centre

    @cached_property
    def geometry(self) -> Geometry:
        """In the coordinates that chains move in, with the sds of the observable."""
        found = self.warm_up()
        if found.draws:
            geometry = learnt_geometry(self.posterior, found.draws, self.metric)
        else:
            assert found.geometry
            geometry = found.geometry.whitened() if self.whitened else found.geometry
        return self._with_spreads(geometry, self.observed)

    @cached_property
    def tuning_geometry(self) -> Geometry:
        """The same, with the sds of what unadjusted steps are tuned for."""
        if self.tunes_for is None:
            return self.geometry
        return self._with_spreads(replace(self.geometry, spreads=None), self.tunes_for)

    def _with_spreads(self, geometry: Geometry, observed: Observed) -> Geometry:
        if observed.identity and self.warm_up().draws is None:
            return geometry
        return replace(geometry, spreads=spreads(self.warm_up(), observed))

    @cached_property
    def gradient_coefficients(self) -> Array | None:
        too_many = self.observed.size * self.posterior.p > MOST_COEFFICIENTS
        if self.observed.identity and (too_many or self.warm_up().draws is None):
            return None
        if too_many:
            raise Unfit(
                f"a control variate for {self.observed.size:,} outputs of {self.posterior.p:,} coordinates needs too "
                f"much memory: their product may be {MOST_COEFFICIENTS:,} at most. Use a plain average."
            )
        return gradient_coefficients(self.warm_up(), self.observed, self.centre)

    def transition_chain(self, transition: Transition, start: Array | None = None) -> tuple[Setup, TransitionChain]:
        """A tuned chain, and the set-up that its warm-up leaves. It learns a metric unless one has been paid for."""
        kind, gradients = self.learns or ("diagonal", None)
        gradients = transition.warmup if gradients is None else gradients
        has_metric = self.whitened and self.known_warm_up is not None
        first = self.first_point(start) if not has_metric else self.start if start is None else start
        chain = TransitionChain(self.posterior, transition, first, self.rng)
        if has_metric:
            chain.change(transition, self.metric)
        if gradients == 0:
            return replace(self, known_centre=self.observed(chain.positions()[0])), chain
        schedule = Schedule.within(self.posterior.meter.remaining, gradients)
        if has_metric:
            adapt(chain, schedule.scaled(_STEP_ONLY_SHARE) if gradients is None else schedule, None)
            return self, chain
        learnt = adaptation(chain, adapt(chain, schedule, kind))
        return replace(self, whitened=True, known_warm_up=learnt, known_centre=None), chain
