"""Chains that start far apart, each warmed up by itself until it has settled in some mode."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from langbench.chains.transitions import TransitionChain
from langbench.ensemble.masses import Student, mass_bounds
from langbench.errors import Diverged
from langbench.parts.base import Array
from langbench.parts.location import LocationModel
from langbench.parts.transition import Transition
from langbench.target.metric import Metric
from langbench.target.posterior import Posterior
from langbench.warmup.adaptation import adapt, first_point
from langbench.warmup.metric_fit import MetricKind, fit_metric, fit_scales
from langbench.warmup.schedule import Schedule
from langbench.warmup.windows import Draws

_FARTHEST, _FARTHEST_LOG, _FARTHEST_SDS = 300.0, 3.0, 4.0
"""How far starts go from the guess; along a logarithm or a logit; and from a mode that is known to be the only one."""
_PROBES = np.array([0, 4, 8, 16, -4, -8, -16.0])
_EXPLOSIVE, _SATURATED = 100.0, 1.1
"""The factors by which a change grows over the last probe. A sixth power gives 64, and a straight line 2."""
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples, modulo 1, are evenly spread however many are taken."""
_STEPS, _MOST_WARM_UPS = 200, 3
_MOST_LOW_RANK_P = 50
_NARROW = 0.1
"""Trajectories under a diagonal metric grow long where some direction has this share of the usual sd."""
_JUDGED_DRAWS = 64
_PIECES, _FALL = 6, 6.0
_NEGLIGIBLE = 1e-6
_STEEP = 10.0


@dataclass(frozen=True, eq=False)
class Start:
    """Where one chain settled: its later draws with their gradients, its step, and their mean potential."""

    points: Array
    gradients: Array
    step: float
    potential: float
    metric: Metric
    least_mass: float
    most_mass: float
    """Bounds on the logarithm of its mode's mass."""

    @property
    def centre(self) -> Array:
        return self.points.mean(axis=0)


def offsets(posterior: Posterior, rng: np.random.Generator, metric: Metric | None) -> Iterator[Array]:
    """Yield offsets from the guess in opposite pairs, at scales from 1 to several hundred, or to 4 sds of a mode.

    Where the user gave the start, they are all zero: any distance might be that to another mode.
    """
    if posterior.start_is_given and not metric:
        yield from itertools.repeat(np.zeros(posterior.p))
    reach = _FARTHEST_SDS if metric else reaches(posterior, rng)
    for k in itertools.count():
        z = rng.standard_normal(posterior.p)
        # In few dimensions a normal draw often falls far short of its scale.
        z *= reach ** (k * _GOLDEN % 1) / math.sqrt(np.mean(z * z))
        yield from (metric.to_x(side) - posterior.guess if metric else side for side in (z, -z))
        if isinstance(posterior.model, LocationModel) and not metric:
            # Each cluster of a location model's data can hold a mode, however far apart they are.
            yield np.array([rng.choice(column) for column in posterior.data.T]) - posterior.guess


def reaches(posterior: Posterior, rng: np.random.Generator) -> Array:
    """How far starts may go along each coordinate.

    Hundreds of units along the logarithm of a scale or a rate is absurd: a chain would land far down a funnel's neck,
    or on a stiff equation. Such a coordinate shows in values that explode or saturate, or in a potential that explodes.
    """
    found, base = np.full(posterior.p, _FARTHEST), first_point(posterior, rng)
    for j in range(posterior.p):
        points = np.tile(base, (_PROBES.size, 1))
        points[:, j] += _PROBES
        growth = _growth(posterior.values(points)) if posterior.has_values else np.full(2, 2.0)
        transformed = (growth > _EXPLOSIVE).any() or (growth < _SATURATED).all()
        if transformed or (_growth(posterior.potentials(points)[:, None]) > _EXPLOSIVE).any():
            found[j] = _FARTHEST_LOG
    return found


def _growth(rows: Array) -> Array:
    """On each side, the largest change at the last probe over that at the others. It is NaN at a wall."""
    changes = np.fmax.reduce(np.abs(rows[1:] - rows[0]), axis=1).reshape(2, -1)
    return np.where(np.isfinite(changes[:, -1]), changes[:, -1] / changes[:, :-1].max(axis=1), np.nan)


def warm_start(
    posterior: Posterior,
    transition: Transition,
    rng: np.random.Generator,
    offset: Array | None,
    most: float,
    metric: Metric | None = None,
    correlated: bool = True,
) -> Start | None:
    """Warm a chain up for at most `most` gradients, and again while it is still drifting.

    Return None if it is lost: it left the finite numbers, stood still or never settled. Unless the posterior may be
    `correlated`, the first warm-up learns only scales, which takes a fraction of the time where gradients are cheap.
    """
    chain = TransitionChain(posterior, transition, first_point(posterior, rng, offset), rng)
    if metric:
        chain.change(transition, metric)
    for attempt in range(1, _MOST_WARM_UPS + 1):
        low_rank = posterior.p <= _MOST_LOW_RANK_P and (correlated or attempt > 1)
        try:
            draws = adapt(chain, Schedule(most, 1, _STEPS), None if metric else "low_rank" if low_rank else "diagonal")
        except Diverged:
            return None
        if start := settled(chain, draws, rng, strict=attempt < _MOST_WARM_UPS):
            return start
    return None


def settled(chain: TransitionChain, draws: Draws, rng: np.random.Generator, strict: bool = False) -> Start | None:
    """Where the chain has settled, by the later draws of its warm-up; or None if it stood still or is still moving."""
    posterior, points, half = chain.posterior, draws.points, len(draws.points) // 2
    stride = math.ceil(len(points) / _JUDGED_DRAWS)
    earlier, later = posterior.potentials(points[:half:stride]), posterior.potentials(points[half::stride])
    moving = is_drifting(earlier, later) or (strict and has_fallen(np.append(earlier, later)))
    if moving or not np.ptp(points[half:], axis=0).any():
        return None
    # Correlations from so few draws may be noise, or may be all that matters. The bounds hold either way.
    laws = [fitted_law(points[:half], draws.gradients[:half], each) for each in ("diagonal", "low_rank")]
    lows, highs = np.transpose([mass_bounds(law, posterior, points[half::stride], later, rng) for law in laws])
    points, gradients = points.copy(), draws.gradients.copy()  # They are views of far larger arrays.
    least = lows.max()  # The upper bounds can fall below this, where the chain has seen little of its mode.
    return Start(points, gradients, chain.step, later.mean(), chain.metric, least, max(least, highs.min()))


def may_be_correlated(starts: list[Start]) -> bool:
    """Whether there are no starts yet, or one has found a direction far narrower than the coordinates' own scales."""
    if not starts or starts[0].centre.size > _MOST_LOW_RANK_P:
        return True
    scaled = [(start.points - start.centre) / (start.points.std(axis=0) + 1e-300) for start in starts]
    return any(np.linalg.eigvalsh(rows.T @ rows / len(rows))[0] < _NARROW**2 for rows in scaled)


def with_mass(starts: list[Start]) -> list[Start]:
    """Leave out those whose modes could not move a variance, at the most mass that they may have."""
    if not starts:
        return []
    best = max(starts, key=lambda start: start.least_mass)
    distances = np.abs(best.metric.to_z(np.array([start.centre for start in starts]))).max(axis=1)
    effects = np.array([start.most_mass for start in starts]) - best.least_mass + 2 * np.log1p(distances)
    return [
        start for start, effect in zip(starts, effects, strict=True) if start is best or effect > math.log(_NEGLIGIBLE)
    ]


def is_drifting(earlier: Array, later: Array) -> bool:
    """Whether the potential has moved by more than its later values vary. A steady drift is 3.5 times their sd."""
    return bool(abs(earlier.mean() - later.mean()) > 2 * later.std() + 1)


def has_fallen(potentials: Array) -> bool:
    """Whether the chain dropped into a deeper mode on the way, so that its draws are those of neither.

    Such a jump inflates the spread by which a drift is judged. A chain in a funnel may seem to fall at any time.
    """
    pieces = np.array_split(potentials, min(_PIECES, len(potentials)))
    noise = np.median([piece.std() for piece in pieces])
    return bool(np.median(pieces[0]) - potentials.min() > _FALL * (noise + 1))


def fitted_law(points: Array, gradients: Array, kind: MetricKind | None = None) -> Student:
    """By default, correlations are fitted only from several draws for each coordinate.

    The few draws with far steeper gradients than the rest, as in a funnel's neck, are left out: they would decide the
    whole metric. A Gaussian is fitted exactly from any of its draws.
    """
    spreads = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)
    slopes = np.linalg.norm(gradients * spreads, axis=1)
    usual = slopes <= _STEEP * np.quantile(slopes, 0.75)
    scales = fit_scales(points[usual], gradients[usual], spreads)
    kind = kind or ("low_rank" if len(points) > 3 * scales.size else "diagonal")
    return Student.fit(fit_metric(kind, points[usual], gradients[usual], scales), points)
