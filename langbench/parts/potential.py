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
    """Plain functions that numba can compile. `data` is what `prepare` returned; each overwrites `out`."""

    potential: Kernel
    """(theta, data) -> the potential, up to a constant."""
    gradient: Kernel
    """(theta, data, out)"""
    potential_and_gradient: Kernel | None = None
    """(theta, data, out) -> the potential, where both together are cheaper than each apart."""
    hessian: Kernel | None = None
    """(theta, data, out): p numbers if the model is separable, else p * p, row by row."""
    add_term: Kernel | None = None
    """(theta, data, row, weight, out): adds to `out` weight times the gradient of the term of one row of data.

    It reads only parameters from `data`, so that it also serves rows that `prepare` has not seen.
    """
    values: Kernel | None = None
    """(theta, data, out): the named values, where they are not the coordinates themselves."""


@dataclass(frozen=True)
class NoiseFacts:
    """What theory knows of a location model's noise X - theta in p dimensions; None where nothing is."""

    mean: float | None = None
    """Of each coordinate."""
    covariance: Array | None = None
    information: Array | None = None
    """The Fisher information of one observation, p by p."""
    poincare: float | None = None
    """The noise's Poincaré constant, or an upper bound on it."""


@dataclass(frozen=True)
class Moments:
    """Known moments of the named values. Each array has one entry for each value."""

    mean: Array
    variance: Array
    var_square: Array | None = None
    """The variance of each value's square, which lets them serve the second moment too."""
    error: Array | float = 0.0
    """The standard error of `mean`, where it was estimated."""
    variance_error: Array | float = 0.0


class Potential(Part):
    """The base of `Density` and `Model`. Subclass one of those."""

    compiled: ClassVar[bool] = True
    """False runs the kernels, and the schemes around them, as ordinary Python."""
    regression: ClassVar[bool] = False
    """True where a row of its table is the covariates followed by a response."""
    binary: ClassVar[bool] = False
    """The response is 0 or 1, so a table may give it as any two values."""
    smooth: ClassVar[bool] = True
    """The gradient is continuous."""
    convex: ClassVar[bool | None] = None
    """Whether the potential is convex. None leaves it to a numerical probe."""

    @property
    def separable(self) -> bool:
        """The potential is a sum of functions of one coordinate each."""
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
        """The prior's `loc` and `scale` for each of p coordinates. The scale is infinite where it does not apply."""
        loc, scale = np.zeros(p), np.full(p, math.inf)
        loc[: p - self.own_prior], scale[: p - self.own_prior] = prior.placement(p - self.own_prior)
        return loc, scale

    def kernels(self) -> Kernels:
        """The same functions for any parameters, where possible, so that a sweep compiles once."""
        raise NotImplementedError(f"the {self.kind} {self.name} defines no kernels")

    def prepare(self, data: Any) -> Any:
        """What the kernels read: arrays, numbers and (named) tuples of them."""
        return data

    def dimension(self, data: Any) -> int:
        """The number of coordinates, p."""
        raise NotImplementedError(f"the {self.kind} {self.name} does not define `dimension`")

    def guess(self, data: Any) -> Array:
        """Where the search for the mode, or the warm-up, begins."""
        return np.zeros(self.dimension(data))

    def value_names(self, data: Any, coordinates: Sequence[str]) -> Sequence[str]:
        """The names of the values that are reported, given the names that the coordinates have by default."""
        return coordinates

    def exact_moments(self, data: Any, prior: Prior) -> Moments | None:
        """The moments of the named values under this prior, where they are known."""
        return None

    def curvature_bounds(self, data: Any) -> tuple[float, float]:
        """Bounds, at every theta, on the eigenvalues of the potential's Hessian: convexity and Lipschitz constants."""
        return 0.0, math.inf

    def kinks(self, data: Any) -> Array:
        """If it is separable, where each coordinate's potential is not analytic: p rows."""
        return np.empty((self.dimension(data), 0))

    def quadratic(self, data: Any) -> tuple[Array, Array, Array] | None:
        """(P, c, b) if the potential is d'Pd / 2 - b'd at theta = c + d, for a closed form. P may be a diagonal."""
        return None

    def hessian_root(self, data: Any, theta: Array) -> Array | None:
        """A matrix A, with p columns, such that A'A is the Hessian. It is used where the Hessian is ill-conditioned."""
        return None

    def normal_approximation(self, data: Any, prior: Prior) -> tuple[Array, Array] | None:
        """A rough mean of theta, and R such that R R' is its rough covariance, for a potential that is not convex.

        The chains of a reference or an estimate then move on z, where theta = mean + R z. A study's runs never see it.
        """
        return None

    def noise_facts(self, p: int) -> NoiseFacts | None:
        """None unless the data are theta plus noise."""
        return None

    def smoothed(self, width: float) -> Potential:
        """The part with each term replaced by its Moreau envelope of this width; itself if it is smooth."""
        if not self.smooth:
            raise Unfit(f"the {self.kind} {self} is not smooth and gives no smoothed form")
        return self

    def specialise(self, posterior: Posterior) -> Posterior:
        """The posterior that a method runs on. Called at the start of each run, counted and timed."""
        return posterior
