"""Coordinates in which a posterior is about as wide as a standard normal.

No Hessian is formed in the parameter's own coordinates: that would square the condition number of a design, and beside
a wall it says nothing of the posterior's width. Curvature comes from differences of gradients in the coordinates found
so far, which begin from a QR factorisation of the design. Widths come from how far the potential takes to rise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from langbench.errors import Diverged
from langbench.parts.base import Array
from langbench.target.factors import EPSILON, upper_factor
from langbench.target.mode import separable_mode
from langbench.target.posterior import Posterior
from langbench.warmup.convexity import is_convex

_SPACING = 0.05
"""The spacing of a difference of gradients, in sd. It is far above rounding, and wide enough to cross a kink."""
_PROBE_DISTANCES = np.array([1.0, 2.0, 3.0, 4.0])
"""Distances from the centre, in sd, at which the slope is probed."""
WALL_SLOPE = 30.0
"""A slope this many times a normal's is a wall: no grid resolves it, and points miss its share of the mean gradient."""
_MOST_RISE = 7.0
"""A point counts as part of the bulk unless the potential has risen by this much on the way to it."""


@dataclass(frozen=True)
class Bulk:
    """The map theta = centre + root z, under which z is roughly standard normal, and how roughly.

    Attributes
    ----------
    centre : ndarray
        The mode, or a point inside the bulk where the mode lies at its edge.
    root : ndarray
        Lower triangular; only its diagonal if the posterior is separable.
    steepest, flattest : float
        The greatest and least slope of the potential in the bulk, over a standard normal's. A wall makes the first
        large, and a plateau makes the second small.
    convex : bool
        Whether the potential is declared convex, or a probe found it so. If not, there may be other modes.
    rounding : float
        How far, in sd, the rounding of theta to float64 can move a point.
    nonlinearity : float
        The mean square of the gradient's even part, in sd: about the share of a variance that a linear one leaves.
    """

    centre: Array
    root: Array
    steepest: float
    flattest: float
    convex: bool
    rounding: float
    nonlinearity: float = math.nan


def find_bulk(posterior: Posterior, candidate: tuple[Array, Array] | None = None) -> Bulk:
    """Locate a posterior and measure its widths, at any scale and beside walls. The work is counted.

    Parameters
    ----------
    posterior : Posterior
        The posterior. It should be proper, and have one mode.
    candidate : (ndarray, ndarray), optional
        A centre and a root, such as Laplace's. They are kept, with no search, if the posterior is near normal in them.

    Returns
    -------
    Bulk
        The centre and the root, with how far the posterior is from normal in them.

    Raises
    ------
    Diverged
        If the potential is not finite at the start, or does not rise in some direction.
    """
    with np.errstate(all="ignore"):
        if candidate is not None:
            centre, root = candidate
            bulk = _measure_bulk(posterior, centre, root if root.ndim == 1 else triangular(root))
            if bulk.steepest < 1.4 and bulk.flattest > 0.7:
                return bulk
        centre, root = _locate_separably(posterior) if posterior.separable else _locate_jointly(posterior)
        return _measure_bulk(posterior, centre, root)


def _measure_bulk(posterior: Posterior, centre: Array, root: Array) -> Bulk:
    if root.ndim == 1:
        rounding = EPSILON * np.abs(centre) / root
    else:
        rounding = EPSILON * np.abs(triangular_inverse(root)) @ (np.abs(centre) + np.abs(root).sum(axis=1))
    steepest, flattest, nonlinearity = probe_slopes(posterior, centre, root)
    return Bulk(centre, root, steepest, flattest, is_convex(posterior), float(rounding.max()), nonlinearity)


def triangular(root: Array) -> Array:
    """The Cholesky factor of root root', found without forming that product."""
    upper = upper_factor(root.T)
    return upper.T * np.where(upper.diagonal() < 0, -1.0, 1.0)


def triangular_inverse(lower: Array) -> Array:
    """Invert by substitution alone: on an upper triangle, LAPACK's elimination has nothing to pivot."""
    return np.linalg.inv(lower.T).T


def _no_bulk(posterior: Posterior) -> Diverged:
    return Diverged(f"found no mode for {posterior}: the potential must be finite, and the posterior proper")


def _crossing(posterior: Posterior, inside: Callable[[Array], Array], guess: Array, halvings: int) -> Array:
    """For each entry, a distance just short of where `inside` turns false. It is bracketed, then bisected."""
    low, high, trial = np.zeros_like(guess), np.full_like(guess, math.inf), guess
    for turn in range(100):
        holds = inside(trial)
        low, high = np.where(holds, trial, low), np.where(holds, high, trial)
        if not (high > 2 ** (0.5**halvings) * 1.0001 * np.maximum(low, 1e-290)).any():
            return np.maximum(low, 1e-290)
        stride = 2.0 ** min(2 ** max(turn - 2, 0), 32)
        trial = np.where(low == 0, high / stride, np.where(high < math.inf, low * np.sqrt(high / low), low * stride))
        if not trial.max() < 1e290:
            break
    raise _no_bulk(posterior)


def _locate_separably(posterior: Posterior) -> tuple[Array, Array]:
    """Find each coordinate's mode, then how far the bulk reaches on either side."""
    mode, _ = separable_mode(posterior, trust_hessian=False)

    def width(side: int) -> Array:
        return _crossing(posterior, lambda t: side * t * posterior.gradient(mode + side * t) < 2, np.ones_like(mode), 3)

    left, right = width(-1), width(1)
    lopsided = np.abs(right - left) > 0.3 * (right + left)
    return mode + lopsided * (right - left) / 2, (left + right) / math.sqrt(8)


def _locate_jointly(posterior: Posterior) -> tuple[Array, Array]:
    centre = posterior.guess.copy()
    first = root = _design_root(posterior) if len(_covariates(posterior)) else np.eye(posterior.p)
    for _ in range(10):
        mode, root = _newton(posterior, centre, root)
        centre, widths = _chords(posterior, mode, root)
        offset = np.linalg.norm(triangular_inverse(root) @ (centre - mode))
        if np.abs(np.log(widths)).max() < 0.3 and offset < 0.2 * (1 + math.sqrt(posterior.p)):
            return mode, root
        # On the face of a wall, the curvature's axes can all miss the bulk. The larger set of axes fits it better.
        root, (other_centre, other_widths) = root * widths, _chords(posterior, centre, first)
        if np.log(other_widths * first.diagonal() / root.diagonal()).sum() > 1:
            centre, root = other_centre, first * other_widths
        # Newton's method can also stall there, far from the mode. A chord then finds a lower potential.
        if posterior.potential(centre) > posterior.potential(mode) - 0.5:
            break
    return centre, root


def _covariates(posterior: Posterior) -> Array:
    """A regression's design; no rows if the parameter is not one coefficient for each leading column."""
    fits = posterior.model.regression and np.shape(posterior.data)[1:] > (posterior.p,)
    return posterior.data[:, : posterior.p] if fits else np.empty((0, posterior.p))


def _design_root(posterior: Posterior) -> Array:
    """The root of a least-squares fit to all but far outliers, under a normal prior as wide as the real one."""
    design, p = _covariates(posterior), posterior.p
    if len(sample := design[:: 1 + len(design) // 1000]):
        middle = np.median(sample, axis=0)
        spread = np.quantile(np.abs(sample - middle), 0.75, axis=0, method="lower")
        design = design[((np.abs(design - middle) <= 100 * spread) | (spread == 0)).all(axis=1)]
    largest = np.abs(design).max(axis=0, initial=0.0)
    precision = posterior.prior.proper / posterior.model.prior_placement(posterior.prior, p)[1]
    ridge = np.maximum(precision, np.where(largest > 0, 1e-14 * largest, precision == 0))
    upper = upper_factor(np.vstack([design, np.diag(ridge)]))
    return triangular(np.linalg.inv(upper))


def _newton(posterior: Posterior, x: Array, root: Array) -> tuple[Array, Array]:
    """Newton's method with a line search. Each round measures the curvature in the last one's coordinates."""
    p, stalled = posterior.p, 0
    for _ in range(100):
        offsets = _SPACING * root.T
        gradients = posterior.gradients(np.vstack([x + offsets, x - offsets, x]))
        if not np.isfinite(gradients[-1]).all():
            raise _no_bulk(posterior)
        if not np.isfinite(slopes := gradients @ root).all():
            root = root / 100
            continue
        hessian = (slopes[:p] - slopes[p:-1]) / (2 * _SPACING)
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        # A curvature that rounding may have made is not believed, so a flat direction widens by stages.
        values = np.maximum(np.abs(values), max(1e-4, 1e-8 * np.abs(values).max()))
        root = triangular(root @ (vectors / np.sqrt(values)))
        slope = gradients[-1] @ root
        gain = float(slope @ slope)
        if gain > 1e-8:
            length = _line_search(posterior, x, -root @ slope, gain)
            x, gain = x - length * root @ slope, length * gain
        stalled = stalled + 1 if gain < 1e-4 else 0
        if stalled > 8 or (stalled and np.abs(np.log(values)).max() < 0.05):
            break
    return x, root


def _line_search(posterior: Posterior, x: Array, step: Array, gain: float) -> float:
    """A multiple of the step near which the slope vanishes. It reads no potential, which an outlier could swamp."""
    if abs(posterior.gradient(x + step) @ step) < 0.2 * gain:
        return 1.0
    return _crossing(posterior, lambda t: np.array([posterior.gradient(x + t * step) @ step < 0]), np.ones(1), 2).item()


def _chords(posterior: Posterior, centre: Array, root: Array) -> tuple[Array, Array]:
    """Move to the middle of the bulk along each axis in turn. Returns that point, and each width over a normal's."""
    widths = np.empty(posterior.p)
    for j, axis in enumerate(root.T):
        left, right = _chord(posterior, centre, axis)
        centre, widths[j] = centre + axis * (right - left) / 2, (left + right) / math.sqrt(8)
    return centre, widths


def _chord(posterior: Posterior, point: Array, axis: Array) -> Array:
    """How far the potential takes to rise by 1, backwards and forwards."""
    level, sides = posterior.potential(point) + 1, (-axis, axis)

    def inside(distances: Array) -> Array:
        return np.array(
            [posterior.potential(point + t * side) < level for t, side in zip(distances, sides, strict=True)]
        )

    if inside(np.full(2, 1.25)).all() and not inside(np.full(2, 1.6)).any():
        return np.full(2, math.sqrt(2))
    return _crossing(posterior, inside, np.ones(2), 3)


def probe_slopes(posterior: Posterior, centre: Array, root: Array) -> tuple[float, float, float]:
    """How far the posterior is from normal in the coordinates of `root`: `Bulk`'s steepest, flattest, nonlinearity."""
    lines = root[None]
    if root.ndim == 2:
        # A row with a large leverage can make a wall that crosses every axis at a shallow angle.
        normals = _covariates(posterior) @ root
        leverages = np.linalg.norm(normals, axis=1)
        chosen = np.argsort(-leverages)[: min(posterior.p + 2, int((leverages > 0.5).sum()))]
        lines = np.vstack([root.T, (normals[chosen] / leverages[chosen, None]) @ root.T])
    sides = np.vstack([lines, -lines])
    points = centre + _PROBE_DISTANCES[:, None, None] * sides
    gradients = posterior.gradients(points.reshape(-1, posterior.p)).reshape(points.shape)
    ahead, behind = np.split(gradients[1], 2)
    third = (ahead + behind)[: posterior.p] / _PROBE_DISTANCES[1] ** 2
    skewness = third * root if root.ndim == 1 else third @ root
    nonlinearity = float((skewness**2).sum()) / (3 * posterior.p)
    # A row for each distance, and a column for each side of each line or, if the posterior is separable, coordinate.
    slopes = (gradients * sides).reshape(len(points), -1) if root.ndim == 1 else (gradients * sides).sum(axis=2)
    slopes = np.nan_to_num(slopes, nan=math.inf, posinf=math.inf)
    risen = np.vstack([np.zeros(slopes.shape[1]), np.cumsum(slopes, axis=0)[:-1] - slopes[:-1] / 2])
    ratios = slopes / _PROBE_DISTANCES[:, None]
    return float(ratios[risen < _MOST_RISE].max()), float(ratios[:2].min()), nonlinearity
