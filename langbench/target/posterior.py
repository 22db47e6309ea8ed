"""A density, or a model with a prior, bound to its data: all that a method sees."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, Self, TypeVar

import numpy as np

from langbench.errors import Diverged
from langbench.kernels import clock
from langbench.kernels.program import Program, RowMap
from langbench.parts.base import Array
from langbench.parts.density import Density
from langbench.parts.model import Model
from langbench.parts.potential import Potential
from langbench.parts.prior import NoPrior, Prior
from langbench.target.callback import Callback
from langbench.target.factors import inverse_root, require_resolved, sound_cholesky, with_diagonal
from langbench.target.meter import Meter
from langbench.target.metric import IDENTITY, Dense
from langbench.target.mode import find_mode, search_mode
from langbench.target.potential import add_prior, likelihood, prior_curvature
from langbench.target.tempering import Tempered, ends

T = TypeVar("T")
_BLOCK_TERMS = 2**27
"""The operations between two checks of the meter, so that a deadline is noticed within a fraction of a second."""
_LEAST_COMPILED_ROWS = 200
"""A call from Python costs as much as this many of the cheapest gradients. Fewer at once count as made through it."""
_BLOCK_VALUES = 2**20
"""The most numbers that are held at once of values that are then dropped."""


class Posterior:
    """The density proportional to exp(-W), where W is a density's potential, or a model's plus its prior's.

    During a run, every evaluation is charged to the run's budget.

    Parameters
    ----------
    model : Model or Density
        The likelihood, or the whole density.
    prior : Prior, optional
        The model's prior. Leave it out for a density.
    data : object, optional
        For a model, one observation a row. For a density, whatever it takes.

    Attributes
    ----------
    n, p : int
        The numbers of observations and of coordinates. For a density, n is 1.
    guess : ndarray
        Where the search for the mode, or the warm-up, begins.
    separable : bool
        Whether the potential is a sum of functions of one coordinate each.
    prepared : object
        What the kernels read.
    """

    def __init__(self, model: Potential, prior: Prior | None = None, data: Any = None) -> None:
        self.data: Any = np.ascontiguousarray(data, dtype=float) if isinstance(model, Model) else data
        self._rows = self.data if isinstance(model, Model) else np.empty((0, 0))
        self.n, self.p = max(len(self._rows), 1), model.dimension(self.data)
        self.prior = prior or NoPrior()
        self.meter = Meter.aside(self.n)
        self.guess = np.array(model.guess(self.data), dtype=float)
        self._facts: dict[str, Any] = {}
        self._row_programs: dict[Any, Program] = {}
        self._coordinates = IDENTITY
        self.chosen: Array | None = None
        """The places of `names` among all the model's values, where a user chose some."""
        self.start_is_given = False
        """Whether a user gave `guess` as the start of every chain, so that no other mode is to be sought."""
        self._bind(model, model.prepare(self.data))
        declared = model.work(self.data) if isinstance(model, Density) else self.n * self.p
        self.terms = declared or max(self.p, self.prepared_size)
        """Roughly how many operations a gradient takes."""

    def __str__(self) -> str:
        return f"{self.model} with the prior {self.prior}" if isinstance(self.model, Model) else str(self.model)

    def _bind(self, model: Potential, prepared: Any) -> None:
        self.model, self.prepared, kernels = model, prepared, model.kernels()
        self.separable = model.separable or self.p == 1
        self.hessian_cost = (1 if self.separable else self.p) * (1.0 if kernels.hessian else 2.0)
        self._values: Callable[[Array], Array] | None = None
        if kernel := kernels.values:
            mapper = cache(lambda: RowMap(kernel, prepared, self.p, len(self._all_names), model.compiled))
            self._values = lambda points: mapper()(points)
        self._likelihood = likelihood(model, self._rows, prepared)
        self._add_prior()

    def _add_prior(self) -> None:
        self._placement = self.model.prior_placement(self.prior, self.p)
        self._untransformed = add_prior(
            self._likelihood, self.prior, *self._placement, self.meter.counts, self.hessian_cost
        )
        self.program = self._coordinates.program(self._untransformed)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the values. A model's coordinates are x1, x2, ... here, whatever a table calls them."""
        return self._all_names

    @cached_property
    def _all_names(self) -> tuple[str, ...]:
        return tuple(self.model.value_names(self.data, [f"x{j}" for j in range(1, self.p + 1)]))

    def with_values(self, places: Sequence[int] | Array | None) -> Self:
        """The same posterior, with only these of its named values; or with all the model's again, for None."""
        twin = copy.copy(self)
        if places is None:
            twin.chosen, twin.names = None, self._all_names
        elif len(places) < len(self.names):
            twin.chosen = np.asarray(places) if self.chosen is None else self.chosen[places]
            twin.names = tuple(self.names[place] for place in places)
        return twin

    @property
    def has_values(self) -> bool:
        """The named values are not the coordinates themselves."""
        return self._values is not None or self._coordinates is not IDENTITY or self.chosen is not None

    def values(self, points: Array) -> Array:
        """Compute the constrained and derived values. This is not charged.

        Parameters
        ----------
        points : ndarray
            One point a row.

        Returns
        -------
        ndarray
            One row for each point, with a column for each of `names`.
        """
        points = self._coordinates.to_x(points)
        if self.chosen is None:
            return points if self._values is None else self._values(points)
        if self._values is None:
            return points.take(self.chosen, axis=-1)
        blocks = np.array_split(points, 1 + len(points) * len(self._all_names) // _BLOCK_VALUES)
        return np.vstack([self._values(block).take(self.chosen, axis=1) for block in blocks])

    @property
    def smooth(self) -> bool:
        """Whether the gradient is continuous."""
        return self.model.smooth and self.prior.smooth

    def potential(self, theta: Array) -> float:
        """Evaluate the potential, for the cost of one gradient.

        Parameters
        ----------
        theta : ndarray
            The point, of length p.

        Returns
        -------
        float
            Minus the log-density, up to a constant.
        """
        self.meter.require_from_python(1)
        return self.program.potential(self.point(theta))

    def gradient(self, theta: Array) -> Array:
        """Evaluate the gradient of the potential.

        Parameters
        ----------
        theta : ndarray
            The point, of length p.

        Returns
        -------
        ndarray
            The gradient, of length p.
        """
        self.meter.require_from_python(1)
        self.program.gradient(self.point(theta), out := np.empty(self.p))
        return out

    def potential_and_gradient(self, theta: Array) -> tuple[float, Array]:
        """Evaluate the potential and its gradient, for the cost of one.

        Parameters
        ----------
        theta : ndarray
            The point, of length p.

        Returns
        -------
        potential : float
            Minus the log-density, up to a constant.
        gradient : ndarray
            Its gradient.
        """
        self.meter.require_from_python(1)
        return self.program.potential_and_gradient(self.point(theta), out := np.empty(self.p)), out

    def hessian(self, theta: Array) -> Array:
        """Evaluate the Hessian of the potential. A model with kinks gives a typical curvature instead.

        Parameters
        ----------
        theta : ndarray
            The point, of length p.

        Returns
        -------
        ndarray
            A p by p matrix, or its diagonal if the posterior is separable.
        """
        self.meter.require(self.hessian_cost)
        point, to_z = self._coordinates.to_x(self.point(theta)), self._coordinates.gradient_to_z
        self._untransformed.hessian(point, out := np.empty(self.p if self.separable else self.p**2))
        return out if self.separable else to_z(to_z(out.reshape(self.p, self.p).T).T)

    def precise_factor(self, theta: Array, hessian: Array) -> Array | None:
        """Factor an ill-conditioned Hessian without using its rounded entries.

        Parameters
        ----------
        theta : ndarray
            The point, of length p.
        hessian : ndarray
            The Hessian at theta.

        Returns
        -------
        ndarray or None
            An upper triangle R such that R'R is the Hessian. It is None, and nothing is charged, if the given Hessian
            is accurate enough or there is no other way to find it.
        """
        if self.separable or self._coordinates is not IDENTITY or sound_cholesky(hessian) is not None:
            return None
        if (root := self.model.hessian_root(self.data, theta)) is None:
            return self._factor_by_differences(theta, hessian)
        self.meter.require(self.hessian_cost)
        self.meter.counts[0] += self.hessian_cost
        return with_diagonal(root, self.prior_curvatures(theta))

    def _factor_by_differences(self, theta: Array, hessian: Array) -> Array | None:
        """Factor a regression's Hessian by differences of gradients, in coordinates that orthogonalise its design."""
        if not self.model.regression or self._rows.shape[1] != self.p + 1:
            return None
        design, curvatures = self._rows[:, :-1], self.prior_curvatures(theta)
        weight = np.median(np.abs(hessian.diagonal() - curvatures) / ((design**2).sum(axis=0) + 1e-300))
        factor = with_diagonal(math.sqrt(weight) * design, curvatures)
        root = np.linalg.inv(factor)
        slopes = self.gradients(theta + 0.1 * np.vstack([root.T, -root.T])) @ root
        change = (slopes[: self.p] - slopes[self.p :]) / 0.2
        correction = sound_cholesky((change + change.T) / 2)
        return factor if correction is None else correction @ factor

    def prior_curvatures(self, theta: Array) -> Array:
        """Evaluate the prior's share of the Hessian.

        Parameters
        ----------
        theta : ndarray
            The point, of length p.

        Returns
        -------
        ndarray
            The diagonal that the prior adds.
        """
        loc, scale = self._placement
        second, shape = prior_curvature(self.prior.du, self.prior.d2u), self.prior.shape()
        return np.array([second(z, shape) for z in ((theta - loc) / scale).tolist()]) / scale**2

    def potentials(self, points: Array) -> Array:
        """Evaluate the potential at many points.

        Parameters
        ----------
        points : ndarray
            One point a row.

        Returns
        -------
        ndarray
            One number for each point.
        """
        return self._evaluate_rows(_potentials, points, np.empty(len(points)))

    def gradients(self, points: Array) -> Array:
        """Evaluate the gradient at many points.

        Parameters
        ----------
        points : ndarray
            One point a row.

        Returns
        -------
        ndarray
            One row for each point.
        """
        return self._evaluate_rows(_gradients, points, np.empty((len(points), self.p)))

    def callback(self) -> Callback:
        """Offer the log density and its gradient to another library, as a C function or as one that JAX can call.

        Returns
        -------
        Callback
            Each call costs one gradient, and calls beyond the budget are refused.
        """
        return Callback(self.program, self.meter, self.p, self._rows_per_check)

    @property
    def _rows_per_check(self) -> int:
        return 1 + _BLOCK_TERMS // max(self.terms, 1)

    def mode(self) -> tuple[Array, Array]:
        """Search for a mode. The result is not cached.

        Returns
        -------
        mode, hessian : ndarray
            The point, and the Hessian there.

        Raises
        ------
        Diverged
            If none is found.
        """
        if self.model.convex and self.prior.convex:
            return find_mode(self)
        if self.model.convex is not False:
            with suppress(Diverged, np.linalg.LinAlgError):
                return find_mode(self)
        return search_mode(self)

    def kinks(self) -> Array:
        """Locate the points at which a separable potential is not analytic.

        Returns
        -------
        ndarray
            One row of points for each coordinate.
        """
        loc, scale = self._placement
        corners = loc[:, None] + np.outer(np.nan_to_num(scale, posinf=0.0), self.prior.corners())
        return np.hstack([self.model.kinks(self.data), corners])

    def with_model(self, model: Potential, prepared: Any = None) -> Self:
        """Replace the model.

        Parameters
        ----------
        model : Potential
            The new model.
        prepared : object, optional
            What its kernels read. By default it prepares the data itself.

        Returns
        -------
        Posterior
            A posterior with the same data, prior and meter.
        """
        twin = copy.copy(self)
        twin._facts = {}
        twin._bind(model, model.prepare(self.data) if prepared is None else prepared)
        return twin

    @property
    def prepared_size(self) -> int:
        return sum(_sizes(self.prepared))

    def for_thread(self) -> Self | None:
        """The same posterior with scratch space of its own, if the model can give that."""
        if (prepared := self.model.prepare_for_thread(self.data)) is None:
            return None
        twin = self.with_model(self.model, prepared)
        twin._facts = self._facts
        return twin

    def with_prior(self, prior: Prior) -> Self:
        """Replace the prior.

        Parameters
        ----------
        prior : Prior
            The new prior.

        Returns
        -------
        Posterior
            A posterior with the same data, model and meter.
        """
        twin = copy.copy(self)
        twin.prior, twin._facts = prior, {}
        twin._add_prior()
        return twin

    def standardized(self) -> Self:
        """Change to the coordinates of the model's `normal_approximation`.

        Returns
        -------
        Posterior
            A posterior with the same named values, or this one if the model gives no approximation.
        """
        if self.separable or (found := self.model.normal_approximation(self.data, self.prior)) is None:
            return self
        twin, (centre, root) = copy.copy(self), found
        twin._facts, twin.guess, inverse = {}, np.zeros(self.p), inverse_root(root)
        require_resolved(inverse, np.abs(centre) + np.linalg.norm(root, axis=1))
        twin._coordinates = Dense(centre, np.ascontiguousarray(root), inverse)
        if self.start_is_given:
            twin.guess = twin._coordinates.to_z(self.guess)
        twin._add_prior()
        return twin

    def smoothed(self, step: float) -> Posterior:
        """Round off the kinks of the model and the prior.

        Parameters
        ----------
        step : float
            The step size. Together the rounded kinks add 1 / step to the curvature.

        Returns
        -------
        Posterior
            The smoothed posterior, or this one if it is smooth already.
        """
        if self.smooth:
            return self
        twin = self.with_prior(self.prior.smoothed(step))
        return twin if self.model.smooth else twin.with_model(self.model.smoothed(self.n * step))

    def tempered(self, beta: float, loc: Any = 0.0, scale: Any = 1.0) -> Self:
        """Temper it towards a Gaussian, for `Run.on`.

        Parameters
        ----------
        beta : float
            From 0, for the Gaussian, to 1, for the posterior itself.
        loc, scale : float or array_like
            The Gaussian's means and standard deviations.

        Returns
        -------
        Posterior
            Its potential is (1 - beta) R + beta W, where exp(-R) is the Gaussian's normalised density. It has the same
            named values and the same meter, and an evaluation costs one gradient.
        """
        twin, prepared = copy.copy(self), ends(self.with_meter(Meter(self.n)).program, self.p, beta, loc, scale)
        twin.prior, twin.names, twin._facts, twin._coordinates = NoPrior(), self.names, {}, IDENTITY
        twin._bind(Tempered(posterior=str(self), beta=prepared.beta), prepared)
        twin._values, twin.chosen = self.values if self.has_values else None, None
        twin._all_names = self.names
        return twin

    def metered(self, budget: float = math.inf) -> Self:
        """Start a new count of the work. Inside a run, that work is the run's too.

        Parameters
        ----------
        budget : float
            The most gradients that may be spent. An evaluation beyond that raises OverBudget.

        Returns
        -------
        Posterior
            The same posterior with a meter of its own.
        """
        return self.with_meter(Meter.aside(self.n, budget, self.meter))

    def with_meter(self, meter: Meter) -> Self:
        twin = object.__new__(type(self))  # Each run starts here, and copy.copy takes several times as long.
        vars(twin).update(vars(self), meter=meter)
        twin._untransformed = self._untransformed.with_array("meter", meter.counts)
        twin.program = self._coordinates.program(twin._untransformed)
        return twin

    def once(self, key: str, find: Callable[[Self], T]) -> T:
        """A fact that the harness needs of the problem: found once, off the clock, and charged to no run."""
        if key not in self._facts:
            with clock.Paused(), (free := Meter(self.n)).running():
                self._facts[key] = find(self.with_meter(free))
        return self._facts[key]

    def point(self, theta: Array) -> Array:
        point = np.array(theta, dtype=float)
        if point.shape != (self.p,):
            raise ValueError(f"theta has shape {point.shape}, but the posterior has {self.p} coordinates")
        return point

    def _evaluate_rows(self, routine: Any, points: Array, out: Array) -> Array:
        require = self.meter.require_from_python if len(points) < _LEAST_COMPILED_ROWS else self.meter.require
        require(len(points))
        flat = np.array(points, dtype=float, order="C").reshape(len(points) * self.p)
        # An ensemble asks for a few rows many times, and to build the program takes longer than they do.
        if (program := self._row_programs.get(routine)) is None or program.data[0] is not self.program:
            program = Program({"execute": routine}, (self.program, self.p))
            self._row_programs = self._row_programs | {routine: program}
        block = self._rows_per_check
        for first in range(0, len(points), block):
            self.meter.require(0)
            some = flat[first * self.p : (first + block) * self.p]
            program.execute(some, out[first : first + block].reshape(-1), some)
        return out


def _sizes(data: Any) -> Iterator[int]:
    if isinstance(data, np.ndarray):
        yield data.size
    elif isinstance(data, tuple):
        for item in data:
            yield from _sizes(item)


def _potentials(points: Array, data: tuple[Program, int], out: Array, _: Array) -> float:
    posterior, p = data
    for k in range(out.size):
        out[k] = posterior.potential(points[k * p : (k + 1) * p])
    return 0.0


def _gradients(points: Array, data: tuple[Program, int], out: Array, _: Array) -> float:
    posterior, p = data
    for k in range(out.size // p):
        posterior.gradient(points[k * p : (k + 1) * p], out[k * p : (k + 1) * p])
    return 0.0
