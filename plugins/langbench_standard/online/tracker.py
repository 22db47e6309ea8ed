"""The compiled loop of `taylor`: what happens at each arrival."""

import math
from typing import Any, NamedTuple

from langbench.plugin import Array, row_gradient
from langbench_standard.online.expansions import Expansions, add_remainder, expand, expanded_gradient, full_curvature
from langbench_standard.online.triangles import dot_row, factorise, solve, solve_transposed, squared_distance

CAUGHT_UP, NEEDS_NOISE, NEEDS_ROOM, LOST = 0.0, 1.0, 2.0, 3.0
SEEN, ANCHORED, NEXT_ANCHOR, NEXT_NOISE, DRIFTED = range(5)
"""The entries of `counts`."""
SAMPLING, SCATTER, SHIFT, TRAVEL, NOISE = range(5)
"""The entries of `mean_squares`, in squared sds: the variance that a batch of one would add, that of y, a recent
shift, the sum of the shifts in `drift`, and the variance of the estimate."""
MOST_STEPS = 64

_STEP = 0.5
_REANCHORED = 2
MOST_MISSED = 0.01
"""The most that a Newton shift may miss by, in sds. The average lags by several such misses."""
_MOST_SCATTER = 0.25
"""Beyond it, the expansions describe the posterior too poorly for the chain to mix."""
_SAMPLING_VARIANCE = 0.05
"""The variance that a minibatch may add to the gradient, in units of the Hessian. It inflates the chain's."""
_MOST_CONCENTRATION = 0.25
"""Beyond it, a few rows carry so much of the curvature that the batches meet them too seldom."""
_REACH = 4.0
"""Each row is probed this many sds from the estimate for a wall, which its expansion would not show."""
_MOST_EDGE_REMAINDER = 0.2
"""The share of the posterior's slope at that distance that one row's expansion may miss."""


class Tracker(NamedTuple):
    """Points and gradients are in the bound coordinates, but `variance` and `excess` are of the parameter itself."""

    root: Array
    """The root that defines the bound coordinates. It is empty if they are the parameter's own."""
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
    precision: Array
    factor: Array
    least_pivot: float
    """Below it, the Hessian has too few digits left, and the coordinates must be whitened afresh."""
    noise: Array
    """For each step, p normals and a uniform."""
    work: Array
    """Five vectors."""
    counts: Any
    mean_squares: Array
    steps: int
    batch: int
    accuracy: float
    regression: int
    """1 if a row begins with its covariates, which are then the only direction in which its term can bend."""
    most_shift: float
    """How many sds one row may move the posterior before the other rows' expansions become useless."""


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
        old, first = counts[ANCHORED], counts[NEXT_ANCHOR]
        renewed = _anchor(terms, rows, t, state)
        full_curvature(terms, state.estimate, sums, len(state.root) == 0, state.precision)
        if not (factorise(state.precision, state.factor, state.least_pivot) and _shift(terms, rows[t - 1], t, state)):
            return LOST
        for k in range(t - old + renewed):
            i = old + k if old + k < t else (first + old + k - t) % old
            if not _edge_remainder(terms, rows[i], sums.anchors[i], state) < _MOST_EDGE_REMAINDER:
                return LOST
        if not _sample(terms, rows, t, state):
            return LOST
    _update_variance(state)
    return CAUGHT_UP


def _update_variance(state: Tracker) -> None:
    """The diagonal of the inverse Hessian in the parameter's coordinates, corrected by the chain."""
    row = state.work[0]
    for j in range(row.size):
        for k in range(row.size):
            row[k] = state.root[j, k] if len(state.root) else 1.0 if j == k else 0.0
        laplace = solve(state.factor, row)
        state.variance[j] = max(laplace + state.excess[j], laplace / 2)


def _edge_remainder(terms: Any, row: Array, anchor: Array, state: Tracker) -> float:
    """What a row's expansion misses at the edge of the bulk, as a share of the whole posterior's slope there."""
    e, probe, point, missed = state.estimate, state.work[0], state.work[1], state.work[2]
    for k in range(e.size):  # Without covariates every coordinate moves at once, and the worst of them counts.
        probe[k] = 1.0 if not state.regression else 0.0 if len(state.root) else row[k]
        for j in range(k, len(state.root) * state.regression):
            probe[k] += state.root[j, k] * row[j]
    length = math.sqrt(solve(state.factor, probe)) if state.regression else 1.0
    if not length > 0:
        return 0.0
    solve_transposed(state.factor, probe)
    worst = 0.0
    for turn in range(2):
        side = _REACH * (2 * turn - 1)
        for j in range(e.size):
            point[j], missed[j] = e[j] + side * probe[j] / length, 0.0
        add_remainder(terms, row, anchor, point, state.sums, missed)
        size = math.sqrt(solve(state.factor, missed))
        if not size < math.inf:
            return math.inf
        for j in range(e.size):
            worst = max(worst, size if state.regression else abs(missed[j]))
    return worst / _REACH


def _anchor(terms: Any, rows: Array, t: int, state: Tracker) -> int:
    """Anchor the new rows at the estimate, and old ones in rotation: a few, and any that it has left far behind.

    Returns the number of old ones.
    """
    sums, counts, e = state.sums, state.counts, state.estimate
    far = 1.0 if counts[DRIFTED] else 9.0 + 3 * e.size
    old, renewed = counts[ANCHORED], 0
    for turn in range(t):
        i = turn + old
        if i >= t:
            i = counts[NEXT_ANCHOR]
            if not old or (
                turn > _REANCHORED and squared_distance(state.factor, sums.anchors[i], e, state.work[0]) < far
            ):
                break
            counts[NEXT_ANCHOR] = (i + 1) % old
            renewed += 1
        for again in range(int(i >= old), 2):
            if again:
                for j in range(e.size):
                    sums.anchors[i, j] = e[j]
            expand(terms, rows[i], sums.anchors[i], 2.0 * again - 1, sums)
    counts[ANCHORED] = t
    return renewed


def _shift(terms: Any, row: Array, t: int, state: Tracker) -> bool:
    """Move the estimate and the chain by the new row's Newton step. False if one step is not accurate enough."""
    e, shift, missed = state.estimate, state.work[0], state.work[1]
    row_gradient(terms, e, row, shift)
    keep = 1 - 2 / (t + 2)
    size, mean_squares = solve(state.factor, shift), state.mean_squares
    mean_squares[SHIFT] += (size / e.size - mean_squares[SHIFT]) / math.sqrt(t)
    mean_squares[TRAVEL] = keep**2 * mean_squares[TRAVEL] + size
    drift = 0.0
    for j in range(e.size):
        state.drift[j] = keep * state.drift[j] + shift[j]
        drift += state.drift[j] ** 2
    # In a random order the shifts add like a random walk, and this ratio is at worst a chi-square of one degree.
    if drift > 25 * mean_squares[TRAVEL]:
        state.counts[DRIFTED] = 1
    elif drift < 4 * mean_squares[TRAVEL]:
        state.counts[DRIFTED] = 0
    solve_transposed(state.factor, shift)
    for j in range(e.size):
        e[j] -= shift[j]
        state.theta[j] -= shift[j]
        missed[j] = 0.0
    add_remainder(terms, row, state.sums.anchors[t - 1], e, state.sums, missed)
    return size < state.most_shift**2 and solve(state.factor, missed) < (2 * MOST_MISSED) ** 2


def _sample(terms: Any, rows: Array, t: int, state: Tracker) -> bool:
    """Take preconditioned Leimkuhler-Matthews steps, and move the estimate towards y = theta - H^-1 g.

    Returns False if y scatters too widely for the estimate to be trusted.
    """
    e, theta, mean_squares, p = state.estimate, state.theta, state.mean_squares, state.estimate.size
    g, y, total = state.work[0], state.work[1], state.work[2]
    # The larger the shifts, the more they miss. They are about 1 / sqrt(t) where the model's scale suits the data.
    forget = min((4 if state.counts[DRIFTED] else 1) * math.sqrt(max(mean_squares[SHIFT], 1 / t)), 0.7)
    steps = int(min(max(state.steps, mean_squares[SCATTER] * forget / state.accuracy**2), MOST_STEPS))
    batch = int(min(max(state.batch, mean_squares[SAMPLING] / _SAMPLING_VARIANCE), t))
    weight = forget / steps
    for j in range(p):
        total[j] = 0.0
    for _ in range(steps):
        noise = state.noise[state.counts[NEXT_NOISE]]
        state.counts[NEXT_NOISE] += 1
        mean_squares[SAMPLING] += weight * (_gradient(terms, rows, t, batch, noise[p], state) - mean_squares[SAMPLING])
        solve(state.factor, g)
        for j in range(p):
            y[j] = g[j]
            g[j] = math.sqrt(_STEP / 2) * (state.previous[j] + noise[j]) - _STEP * g[j]
            state.previous[j] = noise[j]
        solve_transposed(state.factor, y)
        solve_transposed(state.factor, g)
        for j in range(p):
            y[j] = theta[j] - y[j]
            total[j] += y[j] - e[j]
        _update_excess(y, weight, state)
        for j in range(p):
            theta[j] += g[j]
        scatter = squared_distance(state.factor, y, e, g)
        if not scatter < 64 + 8 * p:
            return False
        mean_squares[SCATTER] += weight * (scatter / p - mean_squares[SCATTER])
    for j in range(p):
        e[j] += weight * total[j]
    # Successive steps are correlated, which about doubles the variance of their average.
    mean_squares[NOISE] = 2 * mean_squares[SCATTER] * forget / ((2 - forget) * steps)
    if mean_squares[SAMPLING] * mean_squares[SHIFT] > _MOST_CONCENTRATION:
        return False
    return mean_squares[SCATTER] < _MOST_SCATTER and mean_squares[SCATTER] * mean_squares[SHIFT] < MOST_MISSED**2


def _update_excess(y: Array, weight: float, state: Tracker) -> None:
    first, second = state.work[3], state.work[4]
    for j in range(y.size):
        first[j], second[j] = state.theta[j] - state.estimate[j], y[j] - state.estimate[j]
    for j in range(y.size):
        product = dot_row(state.root, j, first) * dot_row(state.root, j, second)
        state.excess[j] += weight * (product - state.excess[j])


def _gradient(terms: Any, rows: Array, t: int, batch: int, uniform: float, state: Tracker) -> float:
    """An unbiased gradient at theta, into `work[0]`. Returns the variance that a batch of one would have added."""
    g, halves, sums, theta = state.work[0], state.work[3:], state.sums, state.theta
    for j in range(g.size):
        halves[0, j] = halves[1, j] = 0.0
    for k in range(batch):  # evenly spaced from a random start, so that a batch of t is the whole sum
        i = min(int((k + uniform) * t / batch), t - 1)
        add_remainder(terms, rows[i], sums.anchors[i], theta, sums, halves[k % 2])
    expanded_gradient(terms, theta, sums, g)
    evens, odds = (batch + 1) // 2, batch // 2
    for j in range(g.size):
        g[j] += (halves[0, j] + halves[1, j]) * t / batch
        halves[0, j] = (halves[0, j] / evens - halves[1, j] / odds) * t
    return solve(state.factor, halves[0]) * evens * odds / (batch * g.size)
