"""A model: minus the log-likelihood of the data, as kernels, and what is known about it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from langbench.errors import InputError, Unfit
from langbench.parts.base import Array, Part

if TYPE_CHECKING:
    from langbench.engine.posterior import Posterior
    from langbench.parts.prior import Prior

Kernel = Callable[..., Any]


@dataclass(frozen=True)
class Kernels:
    """Plain functions that numba can compile. `data` is what `Model.prepare` returned; each overwrites `out`."""

    potential: Kernel
    """(theta, data) -> minus the log-likelihood, up to a constant."""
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


class Model(Part):
    """Give `kernels`; the rest is optional. Data are a float64 array with one observation a row."""

    kind: ClassVar[str] = "model"
    compiled: ClassVar[bool] = True
    """False runs the kernels, and the schemes around them, as ordinary Python."""
    regression: ClassVar[bool] = False
    """True where a row is the covariates followed by a response."""
    smooth: ClassVar[bool] = True
    """The gradient is continuous."""

    @property
    def separable(self) -> bool:
        """The potential is a sum of functions of one coordinate each."""
        return False

    @property
    def exact(self) -> Model:
        """The model that references and simulations use: itself, unless it approximates another."""
        return self

    def kernels(self) -> Kernels:
        """The same functions for any parameters, where possible, so that a sweep compiles once."""
        raise NotImplementedError(f"the model {self.name} defines no kernels")

    def prepare(self, data: Array) -> Any:
        """What the kernels read: arrays, numbers and (named) tuples of them."""
        return data

    def dimension(self, data: Array) -> int:
        """The length of theta."""
        return data.shape[1] - self.regression

    def check_data(self, data: Array, prior: Prior) -> None:
        """Raise InputError where the data do not suit the model, or leave the posterior improper."""

    def guess(self, data: Array) -> Array:
        """Where the search for the mode begins."""
        return np.zeros(self.dimension(data))

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        """n rows drawn exactly from the model at theta."""
        raise InputError(f"the model {self} cannot simulate data. Give the problem a `data` file.")

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        """Bounds, at every theta, on the eigenvalues of the potential's Hessian: convexity and Lipschitz constants."""
        return 0.0, math.inf

    def kinks(self, data: Array) -> Array:
        """For a separable model, where each coordinate's potential is not analytic: p rows."""
        return np.empty((self.dimension(data), 0))

    def quadratic(self, data: Array) -> tuple[Array, Array, Array] | None:
        """(P, c, b) if the potential is d'Pd / 2 - b'd at theta = c + d, for a closed form. P may be a diagonal."""
        return None

    def noise_facts(self, p: int) -> NoiseFacts | None:
        """None unless the data are theta plus noise."""
        return None

    def smoothed(self, width: float) -> Model:
        """The model with each term replaced by its Moreau envelope of this width; itself if it is smooth."""
        if not self.smooth:
            raise Unfit(f"the model {self} is not smooth and gives no smoothed form")
        return self

    def specialise(self, posterior: Posterior) -> Posterior:
        """The posterior that a method runs on. Called at the start of each run, counted and timed."""
        return posterior
