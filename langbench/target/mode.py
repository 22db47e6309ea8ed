"""The search for a mode: Newton's method for a convex potential, and SciPy's L-BFGS for any other."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Protocol

import numpy as np

from langbench.errors import Diverged, Unfit
from langbench.kernels import clock
from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.target.meter import Meter

_TOLERANCE = 1e-6
"""The squared length, in posterior sd, of a last Newton step. It leaves an error of about this many sd."""
_MOST_ITERATIONS = 500


class Objective(Protocol):
    """What a search needs of a posterior."""

    p: int
    guess: Array
    meter: Meter
    program: Program
    separable: bool
    hessian_cost: float

    @property
    def smooth(self) -> bool: ...

    def gradient(self, theta: Array) -> Array: ...

    def potential_and_gradient(self, theta: Array) -> tuple[float, Array]: ...

    def hessian(self, theta: Array) -> Array: ...

    def precise_factor(self, theta: Array, hessian: Array) -> Array | None: ...

    def smoothed(self, step: float) -> Objective: ...


def search_mode(posterior: Objective, most: int = 20_000) -> tuple[Array, Array]:
    """A local minimum of any potential and the Hessian there, within about `most` gradients. Raises Diverged."""
    with clock.Paused(compiling=True):
        from scipy.optimize import minimize

    def objective(x: Array) -> tuple[float, Array]:
        potential, gradient = posterior.potential_and_gradient(x)
        if math.isfinite(potential) and np.isfinite(gradient).all():
            return potential, gradient
        return 1e100, np.zeros(posterior.p)

    options = {"maxfun": most, "maxiter": most, "ftol": 1e-14, "gtol": 1e-9}
    # A symmetric potential is stationary at a symmetric guess, which may be a saddle.
    start = posterior.guess + 1e-2 * np.cos(np.arange(posterior.p))
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    hessian = posterior.hessian(found.x)
    with suppress(np.linalg.LinAlgError):
        if posterior.separable:
            step = found.jac / np.where(hessian > 0, hessian, math.nan)
        else:
            hessian = (hessian + hessian.T) / 2
            root = np.linalg.cholesky(hessian)
            step = np.linalg.solve(root.T, np.linalg.solve(root, found.jac))
        if found.fun < 1e100 and step @ found.jac < 1e-2:
            return found.x - step, hessian
    raise _no_mode(posterior)


def find_mode(posterior: Objective) -> tuple[Array, Array]:
    """The mode of a convex potential, and the Hessian within 0.001 sd of it. Raises Diverged."""
    if posterior.separable:
        return separable_mode(posterior, trust_hessian=posterior.smooth)
    guess = posterior.guess.copy()
    if posterior.smooth:
        return _newton(posterior, guess)
    width = 1 / np.linalg.eigvalsh(posterior.hessian(guess))[-1]
    for shrink in (1.0, 1e-2, 1e-4):
        guess, _ = _newton(_smoothed_if_possible(posterior, width * shrink), guess)
    return guess, posterior.hessian(guess)


def _smoothed_if_possible(posterior: Objective, width: float) -> Objective:
    with suppress(Unfit):
        return posterior.smoothed(width)
    return posterior


def _no_mode(posterior: Objective) -> Diverged:
    return Diverged(f"found no mode for {posterior}: the potential has no finite minimum that the search could reach")


def separable_mode(posterior: Objective, trust_hessian: bool) -> tuple[Array, Array]:
    """Each coordinate's mode and curvature. Unless it may trust the Hessian, it stops only on a narrow bracket."""
    meter, x, hessian = posterior.meter, posterior.guess.copy(), np.empty(posterior.p)
    cost = 1 + posterior.hessian_cost
    rounds = int(min(_MOST_ITERATIONS, (meter.budget - meter.spent) / cost))
    data = (posterior.program, np.empty((6, posterior.p)), rounds, int(trust_hessian))
    if not Program({"execute": _bracketed_newton}, data).execute(x, hessian, x.copy()):
        meter.require(cost)
        raise _no_mode(posterior)
    return x, hessian


def _bracketed_newton(x: Array, data: tuple[Program, Array, int, int], hessian: Array, start: Array) -> float:
    """Newton's method on all coordinates at once, safeguarded by bisection. Returns 1 if it converges."""
    posterior, work, rounds, trusted = data
    g, low, high, reach, last, done = work[0], work[1], work[2], work[3], work[4], work[5]
    for j in range(x.size):
        low[j], high[j], reach[j], last[j], done[j] = -math.inf, math.inf, 8.0, math.inf, 0.0
    left = x.size
    for _round in range(rounds):
        posterior.gradient(x, g)
        posterior.hessian(x, hessian)
        for j in range(x.size):
            if done[j]:
                continue
            if math.isnan(g[j]):
                if trusted or x[j] == start[j]:
                    return 0.0
                g[j] = math.copysign(math.inf, x[j] - start[j])  # An overflow, as inside a wall, is past the mode.
            if g[j] > 0:
                high[j] = x[j]
            else:
                low[j] = x[j]
            width = high[j] - low[j]
            size = abs(g[j]) / hessian[j] if 0 < hessian[j] < math.inf else math.inf
            close = trusted and size * abs(g[j]) < _TOLERANCE and size < min(width, reach[j])
            if g[j] == 0 or width * abs(g[j]) < (_TOLERANCE**2 if trusted else 1e-4):
                size, close = 0.0, True
            elif close:
                pass
            elif width < math.inf:
                size = size if size < min(width, last[j] / 2) else width / 2
                close = not low[j] < x[j] - math.copysign(size, g[j]) < high[j]  # no float lies between
            elif size > min(reach[j], last[j] * 0.9) or (not trusted and last[j] < math.inf):
                # Stride out until the mode is bracketed: between kinks the stated curvature is no guide.
                size = min(reach[j], max(size, 4 * last[j]))
                reach[j] = max(reach[j], 8 * size)
            x[j] -= math.copysign(size, g[j])
            last[j] = size
            if close:
                done[j] = 1.0
                left -= 1
        if left == 0:
            return 1.0
    return 0.0


def _newton(posterior: Objective, x: Array) -> tuple[Array, Array]:
    """Newton's method, backtracking until the slope along the step has shrunk.

    It reads no potential, whose rounding a far outlier would make larger than the gain from a step.
    """
    g = posterior.gradient(x)
    for _ in range(_MOST_ITERATIONS):
        hessian = posterior.hessian(x)
        if (factor := posterior.precise_factor(x, hessian)) is None:
            # The ridge serves where the potential is flat to rounding, as far out in a linear tail.
            step = -np.linalg.solve(hessian + np.diag(1e-13 * hessian.diagonal() + 1e-100), g)
            gain = -float(g @ step)
        else:
            slope = g @ (root := np.linalg.inv(factor))
            step, gain = -root @ slope, float(slope @ slope)
        if not gain >= 0:
            break
        if gain < _TOLERANCE:
            return x + step, hessian
        while not float((ahead := posterior.gradient(x + step)) @ step) <= -0.3 * float(g @ step):
            step *= 0.5 if np.abs(step).max() < 1e3 * (1 + np.abs(x).max()) else 1e-3
            if not np.isfinite(step).all():
                raise _no_mode(posterior)
            if -float(g @ step) < _TOLERANCE**2:
                return x, hessian  # at a kink
        x, g = x + step, ahead
    raise _no_mode(posterior)
