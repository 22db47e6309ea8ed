"""The curvatures and scales of a posterior near its mode, measured with a few gradients. Tuning starts from it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from langbench.errors import Diverged
from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.target.factors import principal_axes, require_resolved, sound_cholesky
from langbench.target.posterior import Posterior

HERMITE_NODE = math.sqrt(3)
"""Probes sit this many sd from the mode: the Gauss-Hermite nodes, where differences are posterior averages."""
_LEAST_RATIO = 1e-10
"""The least ratio of a Hessian's extreme eigenvalues at which the smaller keeps six digits."""
_PLATEAU_STEEPENING = 1.83
"""A steepening at which the flatter side's gradient is a tenth of the steeper's."""


@dataclass(frozen=True)
class Geometry:
    """The posterior's curvatures and scales, with one entry for each principal axis. Tuning starts from it.

    Parameters
    ----------
    curvatures : ndarray
        The curvatures averaged over the posterior's bulk, in the coordinates that the scheme moves in.
    sds : ndarray
        The standard deviations, in the parameter's own coordinates.
    steepening : ndarray
        The curvature on the steeper side of the mode, over the average.
    skewness : ndarray
        The third derivatives W_ikk in units of sd; only W_iii if the posterior is separable.
    axes : ndarray or None
        The axes as orthonormal columns, or None for the coordinate axes.
    spreads : ndarray, optional
        The sds of the run's observable, where its bias does not follow from `skewness`. Errors are in their units.
    """

    curvatures: Array
    sds: Array
    steepening: Array
    skewness: Array
    axes: Array | None
    spreads: Array | None = None

    @cached_property
    def slowest(self) -> float:
        """The least curvature, which sets the relaxation time."""
        return min(self.curvatures.tolist())

    @cached_property
    def fastest(self) -> float:
        """The greatest curvature that a chain meets in the bulk, which limits the step."""
        return max((self.curvatures * self.steepening).tolist())

    @property
    def root(self) -> Array:
        """The axes, each as long as its sd; or only the sds if the posterior is separable."""
        return self.sds if self.axes is None else self.axes * self.sds

    @cached_property
    def covariance(self) -> Array:
        """The Gaussian approximation's covariance matrix, or its diagonal if the posterior is separable."""
        return self.sds**2 if self.axes is None else (self.axes * self.sds**2) @ self.axes.T

    @property
    def variances(self) -> Array:
        """The variance of each coordinate under the Gaussian approximation."""
        return self.covariance if self.axes is None else self.covariance.diagonal()

    @cached_property
    def nonlinearity(self) -> float:
        """About what share of an average's variance is not explained by a linear gradient."""
        return min(1.0, float(np.vdot(self.skewness, self.skewness)) / (3 * self.sds.size))

    def euler_bias(self, target: str) -> float:
        """Predict the bias of Euler's scheme.

        Parameters
        ----------
        target : {"mean", "variance"}
            The statistic that is estimated.

        Returns
        -------
        float
            The norm of the bias, divided by the step.
        """
        if self.spreads is not None:
            # A step h inflates a variance by about h curvature / 2, and a nonlinear function feels part of that.
            steepness = math.sqrt(np.mean(self.curvatures * self.steepening) * self.fastest)
            return self.scale(target) * steepness / (2 if target == "variance" else 4)
        if target == "variance":
            return math.hypot(*(self.sds**2 * self.curvatures).tolist()) / 2
        pull = self.skewness * self.curvatures if self.axes is None else self.skewness @ self.curvatures
        return math.hypot(*(self.sds * pull).tolist()) / 4

    def diffusion_variance(self, target: str) -> float:
        """Predict the variance of a long average of the overdamped diffusion.

        Parameters
        ----------
        target : {"mean", "variance"}
            The statistic that is estimated.

        Returns
        -------
        float
            The total variance of the average, times the time that it covers.
        """
        if self.spreads is not None:
            return 2 * self.scale(target) ** 2 * float(np.mean(1 / self.curvatures))
        return 2 * float(self.sds ** (4 if target == "variance" else 2) @ (1 / self.curvatures))

    def scale(self, target: str) -> float:
        """Give the unit in which errors are measured.

        Parameters
        ----------
        target : {"mean", "variance"}
            The statistic that is estimated.

        Returns
        -------
        float
            The norm of the sds for a mean, and of the variances for a variance.
        """
        sds = self.sds if self.spreads is None else self.spreads
        return math.hypot(*sds ** (1 + (target == "variance")))

    def whitened(self) -> Geometry:
        """Give the geometry that a preconditioned scheme sees.

        Returns
        -------
        Geometry
            The same, with every curvature 1.
        """
        return replace(self, curvatures=np.ones_like(self.curvatures))


def measure_geometry(posterior: Posterior, mode: Array, hessian: Array) -> Geometry:
    """Probe the posterior with two gradients for each axis, or as few as two in all if it is separable."""
    if posterior.separable:
        meter, found = posterior.meter, np.empty((3, posterior.p))
        rounds = int(min(60, (meter.budget - meter.spent) / 2))
        data = (posterior.program, np.empty((5, posterior.p)), found, rounds)
        if not Program({"execute": _probe_coordinates}, data).execute(mode, mode, hessian):
            meter.require(2)
        curvatures, steepening, skewness, axes = found[0], found[1], found[2], None
        if max(steepening.tolist()) > _PLATEAU_STEEPENING:
            _widen_on_plateaus(posterior, mode, curvatures, steepening, np.sign(skewness))
    else:
        axes, sds = _hessian_axes(posterior, mode, hessian)
        shifts = (axes * (HERMITE_NODE * sds)).T
        slopes = posterior.gradients(np.vstack([mode + shifts, mode - shifts])) @ (axes * sds)
        up, down = slopes[: posterior.p], slopes[posterior.p :]
        rise = up.diagonal() - down.diagonal()
        curvatures = rise / (2 * HERMITE_NODE * sds**2)
        steepening = 2 * np.maximum(up.diagonal(), -down.diagonal()) / rise
        skewness = (up + down).T / HERMITE_NODE**2
    if not all(0 < curvature < math.inf for curvature in curvatures.tolist()):
        raise Diverged(f"{posterior.model} has no finite, positive curvature around its mode")
    return Geometry(curvatures, 1 / np.sqrt(curvatures), steepening, skewness, axes)


def _hessian_axes(posterior: Posterior, mode: Array, hessian: Array) -> tuple[Array, Array]:
    """The Hessian's axes, and the sd along each. Its own eigenvectors serve only while its eigenvalues are close."""
    curvatures, axes = np.linalg.eigh(hessian)
    if not curvatures[0] > _LEAST_RATIO * curvatures[-1]:
        factor = posterior.precise_factor(mode, hessian)
        if (factor := sound_cholesky(hessian) if factor is None else factor) is not None:
            root = np.linalg.inv(factor)
            require_resolved(factor, np.abs(mode) + np.linalg.norm(root, axis=1))
            return principal_axes(root)
    return axes, 1 / np.sqrt(np.maximum(curvatures, 1e-16 * curvatures[-1]))


def _widen_on_plateaus(
    posterior: Posterior, mode: Array, curvatures: Array, steepening: Array, steep_side: Array
) -> None:
    """Where the mode is at the edge of a plateau, take the curvature from the plateau's width."""
    near, flat = HERMITE_NODE / np.sqrt(curvatures), steepening > _PLATEAU_STEEPENING
    far, growing = near.copy(), flat.copy()
    while growing.any() and far.max() < 1e150:
        far[growing] *= 2
        growing &= np.abs(posterior.gradient(mode - steep_side * far)) * far < HERMITE_NODE**2
    factor = np.where(flat, (2 * near / (near + 0.75 * far)) ** 2, 1.0)
    curvatures *= factor
    steepening /= factor


def _probe_coordinates(mode: Array, data: tuple[Program, Array, Array, int], _: Array, hessian: Array) -> float:
    """Move the probes until their distance suits the curvature they measure: a kink or plateau misleads a Hessian."""
    posterior, work, found, rounds = data
    point, up, down, shift, damping = work[0], work[1], work[2], work[3], work[4]
    for j in range(mode.size):
        shift[j], damping[j] = (HERMITE_NODE / math.sqrt(hessian[j]) if hessian[j] > 0 else 1.0), 1.0
    for _round in range(rounds):
        for j in range(mode.size):
            point[j] = mode[j] + shift[j]
        posterior.gradient(point, up)
        for j in range(mode.size):
            point[j] = mode[j] - shift[j]
        posterior.gradient(point, down)
        settled = True
        for j in range(mode.size):
            rise = max(up[j] - down[j], 1e-300)
            found[0, j] = rise / (2 * shift[j])
            found[1, j] = 2 * max(up[j], -down[j]) / rise
            found[2, j] = (up[j] + down[j]) * shift[j] / HERMITE_NODE**3
            ratio = min(HERMITE_NODE / math.sqrt(rise * shift[j] / 2), 1e3)
            if not 0.7 < ratio < 1.4:
                settled = False
                if (ratio > 1) != (damping[j] > 0):
                    damping[j] *= -0.6  # The last move overshot.
                shift[j] *= max(ratio, 1e-3) ** abs(damping[j])
        if settled:
            return 1.0
    return 0.0
