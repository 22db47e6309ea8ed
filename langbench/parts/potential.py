"""What densities and models share: a potential on R^p given as kernels, and what is known about it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from langbench.errors import Unfit
from langbench.parts.base import Array, Part
from langbench.parts.handles import Posterior
from langbench.parts.prior import Prior

Kernel = Callable[..., Any]


@dataclass(frozen=True)
class Kernels:
    """A model's functions, written so that numba can compile them.

    In each, `data` is what `prepare` returned.

    Parameters
    ----------
    potential : callable
        `potential(theta, data)` returns the potential, up to a constant.
    gradient : callable
        `gradient(theta, data, out)` overwrites `out` with the gradient.
    potential_and_gradient : callable, optional
        `potential_and_gradient(theta, data, out)` does both. Give it where that is cheaper than doing each apart.
    hessian : callable, optional
        `hessian(theta, data, out)` writes p numbers if the model is separable, and otherwise p * p, row by row. Without
        it, differences of the gradient are used.
    add_term : callable, optional
        `add_term(theta, data, row, weight, out)` adds to `out` weight times the gradient of one row's term. Minibatches
        need it. It reads only parameters from `data`, so that it also serves rows that `prepare` has not seen.
    values : callable, optional
        `values(theta, data, out)` writes the named values, where they are not the coordinates themselves.
    """

    potential: Kernel
    gradient: Kernel
    potential_and_gradient: Kernel | None = None
    hessian: Kernel | None = None
    add_term: Kernel | None = None
    values: Kernel | None = None


@dataclass(frozen=True)
class NoiseFacts:
    """What is known of a location model's noise X - theta in p dimensions. None stands for an unknown.

    Parameters
    ----------
    mean : float, optional
        The mean of each coordinate.
    covariance : ndarray, optional
        The covariance matrix, p by p.
    information : ndarray, optional
        The Fisher information of one observation, p by p.
    poincare : float, optional
        The noise's Poincaré constant, or an upper bound on it.
    """

    mean: float | None = None
    covariance: Array | None = None
    information: Array | None = None
    poincare: float | None = None


@dataclass(frozen=True)
class Moments:
    """Known moments of the named values. Each array has one entry for each value.

    Parameters
    ----------
    mean, variance : ndarray
        The posterior means and variances.
    var_square : ndarray, optional
        The variance of each value's square, which lets them serve the second moment too.
    error : ndarray or float
        The standard error of `mean`, where it was estimated.
    variance_error : ndarray or float
        The standard error of `variance`, where it was estimated.
    """

    mean: Array
    variance: Array
    var_square: Array | None = None
    error: Array | float = 0.0
    variance_error: Array | float = 0.0


class Potential(Part):
    """The base of `Density` and `Model`. Subclass one of those.

    Attributes
    ----------
    compiled : bool
        False runs the kernels, and the schemes around them, as ordinary Python.
    regression : bool
        True where a row of its table is the covariates followed by a response.
    binary : bool
        The response is 0 or 1, so a table may give it as any two values.
    smooth : bool
        The gradient is continuous.
    convex : bool or None
        Whether the potential is convex. None leaves it to a numerical probe.
    """

    compiled: ClassVar[bool] = True
    regression: ClassVar[bool] = False
    binary: ClassVar[bool] = False
    smooth: ClassVar[bool] = True
    convex: ClassVar[bool | None] = None

    @property
    def separable(self) -> bool:
        """Whether the potential is a sum of functions of one coordinate each."""
        return False

    @property
    def exact(self) -> Potential:
        """The part that references and simulations use: itself, unless it approximates another."""
        return self

    @property
    def own_prior(self) -> int:
        """How many coordinates, at the end, have their prior in the potential. The user's prior is for the others."""
        return 0

    def prior_placement(self, prior: Prior, p: int) -> tuple[Array, Array]:
        """Find where a prior puts each coordinate.

        Parameters
        ----------
        prior : Prior
            The prior.
        p : int
            The number of coordinates.

        Returns
        -------
        loc, scale : ndarray
            Each has length p. The scale is infinite where the prior does not apply.

        Raises
        ------
        InputError
            If the prior's `loc` or `scale` has the wrong length.
        """
        loc, scale = np.zeros(p), np.full(p, math.inf)
        loc[: p - self.own_prior], scale[: p - self.own_prior] = prior.placement(p - self.own_prior)
        return loc, scale

    def kernels(self) -> Kernels:
        """Give the functions that the engine compiles.

        Returns
        -------
        Kernels
            Where possible, they are the same functions for any parameters, so that a sweep compiles once.
        """
        raise NotImplementedError(f"the {self.kind} {self.name} defines no kernels")

    def prepare(self, data: Any) -> Any:
        """Turn the data into what the kernels read.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.

        Returns
        -------
        object
            Arrays, numbers and (named) tuples of them. By default the data are passed as they are.
        """
        return data

    def prepare_for_thread(self, data: Any) -> Any:
        """What the kernels of one more thread read, or None if there can be no other."""
        return self.prepare(data)

    def dimension(self, data: Any) -> int:
        """Count the coordinates.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.

        Returns
        -------
        int
            The dimension p.
        """
        raise NotImplementedError(f"the {self.kind} {self.name} does not define `dimension`")

    def guess(self, data: Any) -> Array:
        """Choose where the search for the mode, or the warm-up, begins.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.

        Returns
        -------
        ndarray
            A point of length p. The default is zero.
        """
        return np.zeros(self.dimension(data))

    def value_names(self, data: Any, coordinates: Sequence[str]) -> Sequence[str]:
        """Name the values that are reported.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.
        coordinates : sequence of str
            The names that the coordinates have by default.

        Returns
        -------
        sequence of str
            One name for each value.
        """
        return coordinates

    def exact_moments(self, data: Any, prior: Prior) -> Moments | None:
        """Give the moments of the named values, which then become the reference.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.
        prior : Prior
            The prior.

        Returns
        -------
        Moments or None
            None if they are not known under this prior.
        """
        return None

    def curvature_bounds(self, data: Any) -> tuple[float, float]:
        """Bound the eigenvalues of the potential's Hessian at every theta.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.

        Returns
        -------
        tuple of float
            The convexity constant and the gradient's Lipschitz constant. A model's default is 0 and infinity.
        """
        return 0.0, math.inf

    def kinks(self, data: Any) -> Array:
        """Locate the points at which a separable potential is not analytic, for quadrature.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.

        Returns
        -------
        ndarray
            One row of points for each coordinate. By default the rows are empty.
        """
        return np.empty((self.dimension(data), 0))

    def quadratic(self, data: Any) -> tuple[Array, Array, Array] | None:
        """Write the potential as a quadratic, which allows a closed form.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.

        Returns
        -------
        tuple or None
            (P, c, b) such that the potential is d'Pd / 2 - b'd at theta = c + d, or None if it is not quadratic. P may
            be given as its diagonal.
        """
        return None

    def hessian_root(self, data: Any, theta: Array) -> Array | None:
        """Give a square root of the Hessian, for use where the Hessian itself is ill-conditioned.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.
        theta : ndarray
            The point, of length p.

        Returns
        -------
        ndarray or None
            A matrix A with p columns such that A'A is the Hessian, or None if there is no such form.
        """
        return None

    def normal_approximation(self, data: Any, prior: Prior) -> tuple[Array, Array] | None:
        """Roughly locate a posterior whose potential is not convex.

        The chains of a reference or an estimate then move on z, where theta = mean + R z. A study's runs never see it.

        Parameters
        ----------
        data : object
            A model's rows, one observation a row, or a density's data.
        prior : Prior
            The prior.

        Returns
        -------
        tuple or None
            A rough mean of theta and a matrix R such that R R' is its rough covariance, or None.
        """
        return None

    def noise_facts(self, p: int) -> NoiseFacts | None:
        """Give what is known of the noise, for the theory studies.

        Parameters
        ----------
        p : int
            The number of coordinates.

        Returns
        -------
        NoiseFacts or None
            None unless the data are theta plus noise.
        """
        return None

    def smoothed(self, width: float) -> Potential:
        """Replace each term by its Moreau envelope.

        Parameters
        ----------
        width : float
            The width of the envelope.

        Returns
        -------
        Potential
            The smoothed part, or this one if it is smooth already.

        Raises
        ------
        Unfit
            If it is not smooth and does not override this method.
        """
        if not self.smooth:
            raise Unfit(f"the {self.kind} {self} is not smooth and gives no smoothed form")
        return self

    def specialise(self, posterior: Posterior) -> Posterior:
        """Approximate the posterior at the start of a run. The work is counted and timed.

        Parameters
        ----------
        posterior : Posterior
            The posterior.

        Returns
        -------
        Posterior
            The posterior that the method runs on. By default it is unchanged.
        """
        return posterior
