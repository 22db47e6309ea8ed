"""The compiled loop of `taylor`: what happens at each arrival."""

import math
from typing import Any, NamedTuple

from langbench.plugin import Array, row_gradient
from langbench_standard.online.expansions import Expansions, add_remainder, expand, expanded_gradient, prior_curvature
from langbench_standard.online.triangles import backward, factorise, forward, inverse_diagonal, squared_distance

CAUGHT_UP, NEEDS_NOISE, NEEDS_ROOM, LOST = 0.0, 1.0, 2.0, 3.0
SEEN, ANCHORED, NEXT_ANCHOR, NEXT_NOISE, DRIFTED = range(5)
"""The entries of `counts`."""
SAMPLING, SCATTER, SHIFT, TRAVEL = range(4)
"""The entries of `levels`, in squared sds: the variance that a batch of one would add, that of y, a recent shift, and
the sum of the shifts in `drift`."""
MOST_STEPS = 64

_STEP = 0.5
_REANCHORED = 2
_MOST_MISSED = 0.05
"""By a shift, in sds."""
_MOST_SCATTER = 0.25
"""Beyond it, the expansions describe the posterior too poorly for the chain to mix."""
_SAMPLING_VARIANCE = 0.05
"""That a minibatch may add to the gradient, in units of the Hessian. It inflates the chain's variance."""


class Tracker(NamedTuple):
    sums: Expansions
    estimate: Array
    variance: Array
    theta: Array
    previous: Array
    """The last step's normals."""
    excess: Array
    """The running covariance of theta and y, which is what the inverse Hessian misses of the posterior variance."""
    drift: Array
    """The sum of recent shifts, each in the posterior's own units."""
    factor: Array
    noise: Array
    """For each step, p normals and a uniform."""
    work: Array
    """Five vectors."""
    counts: Any
    levels: Array
    steps: int
    batch: int
    accuracy: float
    most_shift: float
    """In sds: how far one row may move the posterior and leave the other rows' expansions of use."""


def advance(terms: Any, rows: Array, state: Tracker) -> float:
    """Take in rows until there are no more or something is needed, and say which."""
    sums, counts = state.sums, state.counts
    while counts[SEEN] < len(rows):
        t = counts[SEEN] + 1
        if t > len(sums.anchors):
            return NEEDS_ROOM
        if counts[NEXT_NOISE] + MOST_STEPS > len(state.noise):
            return NEEDS_NOISE
        counts[SEEN] = t
        _anchor(terms, rows, t, state)
        prior_curvature(terms, state.estimate, sums, state.work[0])
        if not (factorise(sums.curvature, state.work[0], state.factor) and _shift(terms, rows[t - 1], t, state)):
            return LOST
        if not _sample(terms, rows, t, state):
            return LOST
    inverse_diagonal(state.factor, state.variance, state.work[0])
    for j in range(state.variance.size):
        state.variance[j] = max(state.variance[j] + state.excess[j], state.variance[j] / 2)
    return CAUGHT_UP


def _anchor(terms: Any, rows: Array, t: int, state: Tracker) -> None:
    """Anchor the new rows at the estimate, and old ones in rotation: a few, and any that it has left far behind."""
    sums, counts, e = state.sums, state.counts, state.estimate
    far = 1.0 if counts[DRIFTED] else 9.0 + 3 * e.size
    old = counts[ANCHORED]
    for turn in range(t):
        i = turn + old
        if i >= t:
            i = counts[NEXT_ANCHOR]
            if not old or (
                turn > _REANCHORED and squared_distance(state.factor, sums.anchors[i], e, state.work[0]) < far
            ):
                break
            counts[NEXT_ANCHOR] = (i + 1) % old
        for again in range(int(i >= old), 2):
            if again:
                for j in range(e.size):
                    sums.anchors[i, j] = e[j]
            expand(terms, rows[i], sums.anchors[i], 2.0 * again - 1, sums)
    counts[ANCHORED] = t


def _shift(terms: Any, row: Array, t: int, state: Tracker) -> bool:
    """Move the estimate and the chain by the new row's Newton step. False if the row is too weighty for one."""
    e, shift, missed = state.estimate, state.work[0], state.work[1]
    row_gradient(terms, e, row, shift)
    keep = 1 - 2 / (t + 2)
    size, levels = forward(state.factor, shift), state.levels
    levels[SHIFT] += (size / e.size - levels[SHIFT]) / math.sqrt(t)
    levels[TRAVEL] = keep**2 * levels[TRAVEL] + size
    drift = 0.0
    for j in range(e.size):
        state.drift[j] = keep * state.drift[j] + shift[j]
        drift += state.drift[j] ** 2
    # In a random order the shifts add like a random walk, and this ratio is at worst a chi-square of one degree.
    if drift > 25 * levels[TRAVEL]:
        state.counts[DRIFTED] = 1
    elif drift < 4 * levels[TRAVEL]:
        state.counts[DRIFTED] = 0
    backward(state.factor, shift)
    for j in range(e.size):
        e[j] -= shift[j]
        state.theta[j] -= shift[j]
        missed[j] = 0.0
    add_remainder(terms, row, state.sums.anchors[t - 1], e, state.sums, missed)
    return size < state.most_shift**2 and forward(state.factor, missed) < 0.1**2


def _sample(terms: Any, rows: Array, t: int, state: Tracker) -> bool:
    """Preconditioned Leimkuhler-Matthews steps; the estimate forgets towards y = theta - H^-1 g. False if y is wild."""
    e, theta, levels, p = state.estimate, state.theta, state.levels, state.estimate.size
    g, y, total = state.work[0], state.work[1], state.work[2]
    # The larger the shifts, the more they miss. They are about 1 / sqrt(t) where the model's scale suits the data.
    forget = min((4 if state.counts[DRIFTED] else 1) * math.sqrt(max(levels[SHIFT], 1 / t)), 0.7)
    steps = int(min(max(state.steps, levels[SCATTER] * forget / state.accuracy**2), MOST_STEPS))
    batch = int(min(max(state.batch, levels[SAMPLING] / _SAMPLING_VARIANCE), t))
    weight = forget / steps
    total[:] = 0.0
    for _ in range(steps):
        noise = state.noise[state.counts[NEXT_NOISE]]
        state.counts[NEXT_NOISE] += 1
        levels[SAMPLING] += weight * (_gradient(terms, rows, t, batch, noise[p], state) - levels[SAMPLING])
        forward(state.factor, g)
        for j in range(p):
            y[j] = g[j]
            g[j] = math.sqrt(_STEP / 2) * (state.previous[j] + noise[j]) - _STEP * g[j]
            state.previous[j] = noise[j]
        backward(state.factor, y)
        backward(state.factor, g)
        for j in range(p):
            y[j] = theta[j] - y[j]
            total[j] += y[j] - e[j]
            state.excess[j] += weight * ((theta[j] - e[j]) * (y[j] - e[j]) - state.excess[j])
            theta[j] += g[j]
        scatter = squared_distance(state.factor, y, e, g)
        if not scatter < 64 + 8 * p:
            return False
        levels[SCATTER] += weight * (scatter / p - levels[SCATTER])
    for j in range(p):
        e[j] += weight * total[j]
    return levels[SCATTER] < _MOST_SCATTER and levels[SCATTER] * levels[SHIFT] < _MOST_MISSED**2


def _gradient(terms: Any, rows: Array, t: int, batch: int, uniform: float, state: Tracker) -> float:
    """An unbiased gradient at theta, into `work[0]`. Returns the variance that a batch of one would have added."""
    g, halves, sums, theta = state.work[0], state.work[3:], state.sums, state.theta
    halves[:] = 0.0
    for k in range(batch):  # evenly spaced from a random start, so that a batch of t is the whole sum
        i = min(int((k + uniform) * t / batch), t - 1)
        add_remainder(terms, rows[i], sums.anchors[i], theta, sums, halves[k % 2])
    expanded_gradient(terms, theta, sums, g)
    evens, odds = (batch + 1) // 2, batch // 2
    for j in range(g.size):
        g[j] += (halves[0, j] + halves[1, j]) * t / batch
        halves[0, j] = (halves[0, j] / evens - halves[1, j] / odds) * t
    return forward(state.factor, halves[0]) * evens * odds / (batch * g.size)
