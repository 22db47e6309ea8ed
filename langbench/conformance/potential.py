"""The claims of a model or a prior about its potential."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from langbench.conformance.verdict import Fault, Skip
from langbench.parts.base import Array
from langbench.target.posterior import Posterior

SPACINGS = (1e-5, 1e-7, 1e-3, 1e-9)
"""A finite difference may cross a kink or be lost to rounding at one of these spacings, but not at all four."""
_MOST_RISE = 1e6
"""How far above the centre's the potential may be at a test point, for each observation."""


@dataclass
class PotentialChecks:
    """One part's potential, as a posterior to which nothing else contributes."""

    posterior: Posterior
    interpreted: Posterior
    centre: Array
    scale: float
    rng: np.random.Generator

    @cached_property
    def points(self) -> Array:
        radii = np.repeat([0.3, 1.0, 3.0, 10.0], 15)[:, None]
        return self._pulled_in(self.scale * radii * self.rng.standard_normal((len(radii), self.posterior.p)))

    def _pulled_in(self, offsets: Array) -> Array:
        """Return the centre plus each offset, which is halved while the potential there is huge.

        An exponential would otherwise overflow, or rounding would swamp the differences. `far_out` tests the rest.
        """
        limit = self.interpreted.potential(self.centre) + _MOST_RISE * self.posterior.n
        for _ in range(60):
            potentials = self.posterior.potentials(self.centre + offsets)
            if not (far := (potentials > limit) | np.isnan(potentials)).any():
                break
            offsets[far] /= 2
        return self.centre + offsets

    def runs(self) -> str:
        """Run interpreted first: an index out of range then raises, where compiled code would corrupt memory."""
        plain = _all_derivatives(self.interpreted, self.points[:3])
        if not np.isfinite(plain).all():
            raise Fault("finite values", "they are not finite near the centre", "a kernel leaves part of `out` unset")
        if not self.posterior.program.compiled:
            return "it declares compiled = False, and runs"
        gap = _relative_gap(_all_derivatives(self.posterior, self.points[:3]), plain)
        if not gap < 1e-9:
            raise Fault(
                "the same values compiled and interpreted",
                f"they differ by {gap:.2g} of their size",
                "a kernel draws random numbers, or reads memory that it has not set",
            )
        return f"they differ by {gap:.1g}"

    def gradient(self) -> str:
        posterior = self.posterior
        return self._derivative("gradient", "potential", posterior.gradient, posterior.potentials)

    def hessian(self) -> str:
        posterior = self.posterior
        if not posterior.smooth:
            raise Skip("it declares smooth = False")
        return self._derivative("Hessian", "gradient", self._matrix, posterior.gradients)

    def _matrix(self, point: Array) -> Array:
        hessian = self.posterior.hessian(point)
        return np.diag(hessian) if hessian.ndim == 1 else hessian

    def _derivative(self, name: str, of: str, given: Callable[[Array], Array], each: Callable[[Array], Array]) -> str:
        claimed = np.array([given(point) for point in self.points])
        typical = np.median(np.abs(claimed).reshape(len(claimed), -1).max(axis=1))
        best, gaps = np.empty_like(claimed), np.empty(len(claimed))
        for index, point in enumerate(self.points):
            shifts = [np.eye(len(point)) * self.scale * spacing for spacing in SPACINGS]
            tries = [(each(point + shift) - each(point - shift)) / (2 * shift[0, 0]) for shift in shifts]
            misses = [_relative_gap(found, claimed[index], typical) for found in tries]
            best[index], gaps[index] = tries[0], np.min(misses)
        if gaps.max() < 1e-5:
            return f"within {gaps.max():.1g} of differences of the {of}, at {len(gaps)} points"
        factor = float(np.vdot(claimed, best) / np.vdot(best, best))
        worst = int(np.nan_to_num(gaps, nan=math.inf).argmax())
        measured = (
            f"it is off at {(~(gaps < 1e-5)).sum()} of {len(gaps)} points, by up to {gaps[worst]:.2g} of its size"
        )
        if _relative_gap(claimed, factor * best) < 1e-3:
            measured = f"it is {factor:.4g} times that"
            cause = f"the {name} has the wrong sign" if factor < 0 else f"the {name} is off by a factor of {factor:.4g}"
        elif name == "Hessian" and _relative_gap(claimed, best * np.eye(best.shape[-1])) < 1e-3:
            cause = "the coordinates interact, so the model is not separable"
        else:
            cause = f"a term of the {name} is wrong or missing, or its kernel adds to `out` instead of overwriting it"
        raise Fault(f"the {name} is the derivative of the {of}", measured, cause)

    def _curvatures(self) -> Array:
        """A row for each point: the Hessian's eigenvalues, or without one the gradient's slope to the next point."""
        if self.posterior.smooth:
            near = self._pulled_in(self.scale * self.rng.uniform(-3, 3, (300, self.posterior.p)))
            hessians = np.array([self._matrix(point) for point in np.vstack([self.points, near])])
            return np.linalg.eigvalsh(hessians).astype(float)
        chords = np.diff(self.points, axis=0)
        rises = (np.diff(self.posterior.gradients(self.points), axis=0) * chords).sum(axis=1)
        return (rises / (chords**2).sum(axis=1))[:, None]

    def bounded(self, low: float, high: float) -> str:
        found = self._curvatures()
        # A point's least eigenvalue is known only to a share of its greatest.
        own = np.abs(found).max(axis=1, keepdims=True)
        slack = 1e-5 * np.maximum(np.median(np.abs(found)), own) + 1e-7 / self.scale**2
        measured = f"curvatures from {found.min():.4g} to {found.max():.4g}"
        declared = f"curvatures from {low:.4g} to {high:.4g}"
        if low >= 0 and not (found >= -slack).all():
            raise Fault(declared, measured, "the potential is not convex, as the mode search and references assume")
        if (found < low - 1e-5 * abs(low) - slack).any():
            raise Fault(declared, measured, "the convexity constant is too large")
        if (found > high * (1 + 1e-5) + slack).any():
            raise Fault(declared, measured, "the Lipschitz constant is too small")
        return f"{measured}, within {low:.4g} to {high:.4g}"

    def continuous(self) -> str:
        """Bisect towards the steepest part of the gradient along a chord. Only a jump stays large as it shrinks."""
        if not self.posterior.smooth:
            raise Skip("it declares smooth = False")
        for low, high in zip(self.points[30:36], self._pulled_in(self.centre - self.points[36:42]), strict=True):
            whole = np.abs(self.posterior.gradient(high) - self.posterior.gradient(low)).max()
            for _ in range(36):
                middle = (low + high) / 2
                slopes = self.posterior.gradients(np.array([low, middle, high]))
                left, right = np.abs(np.diff(slopes, axis=0)).max(axis=1)
                low, high = (low, middle) if left > right else (middle, high)
            if max(left, right) > 1e-3 * whole + 1e-9:
                raise Fault(
                    "smooth = True",
                    f"the gradient jumps by {max(left, right):.3g}",
                    "the potential has a kink: declare smooth = False, and say where with `corners` or `kinks`",
                )
        return "the gradient has no jump"

    def far_out(self) -> str:
        """A value that truly outgrows float64, as a double exponential does, passes through 1e100 on its way."""
        radii = self.scale * 1.25 ** np.arange(125)
        for direction in (self.points[:4] - self.centre) / np.abs(self.points[:4] - self.centre).max(axis=1)[:, None]:
            for sign in (1, -1):
                ray = self.centre + sign * radii[:, None] * direction
                values = {"potential": self.posterior.potentials(ray), "gradient": self.posterior.gradients(ray)}
                for name, found in values.items():
                    sizes = np.abs(found).reshape(len(ray), -1).max(axis=1)
                    lost = int(np.isfinite(sizes).argmin())
                    if not np.isfinite(sizes[lost]) and not (lost and sizes[lost - 1] > 1e100):
                        raise Fault(
                            "finite values wherever the true ones are",
                            f"the {name} is {sizes[lost]} at a distance of {radii[lost]:.3g}",
                            "exp overflows or log underflows on the way: use softplus, sigmoid, log1p or logaddexp",
                        )
        return f"the potential and gradient hold out to {radii[-1]:.0e}"


def _all_derivatives(posterior: Posterior, points: Array) -> Array:
    parts = [posterior.potentials(points), posterior.gradients(points), *map(posterior.hessian, points)]
    return np.concatenate([part.ravel() for part in parts])


def _relative_gap(found: Array, wanted: Array, floor: float = 0.0) -> float:
    return float(np.abs(found - wanted).max() / (max(np.abs(found).max(), np.abs(wanted).max(), floor) + 1e-300))
