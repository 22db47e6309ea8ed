"""A method's answer, from the averages of its chains or from its draws."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from langbench.chains.batch_means import moment_errors
from langbench.chains.thinning import Instants, Thinned
from langbench.errors import Diverged, OverBudget, Unfit
from langbench.kernels import clock
from langbench.parts.base import Array
from langbench.parts.estimator import Path
from langbench.parts.handles import Run
from langbench.parts.method import Ladder, Outcome, Sample
from langbench.warmup.schedule import MOST_SHARE

_NONE_KEPT = Sample(np.empty((0, 0)), None, np.empty(0), np.empty((0, 0)), {})


def from_terms(
    run: Run, terms: Sequence[Array], ladder: Ladder | None, steps: int, burn_in_steps: int, centre: Array | None = None
) -> Outcome:
    """The sum of independent terms, each of shape (batches, 4, outputs), with moments about the centre."""
    first, second, plain_first, plain_second = reduce(np.add, (term.sum(axis=0) / len(term) for term in terms))
    error = None
    if run.batches > 1:
        error = np.sqrt(sum(moment_errors(term, first)[run.target == "variance"] ** 2 for term in terms))
    plain = plain_second - plain_first**2
    return Outcome(
        mean=(run.centre if centre is None else centre) + first,
        variance=second - first**2,
        total_variance=float(plain.sum()),
        step=ladder.step if ladder else None,
        steps=steps,
        burn_in_steps=burn_in_steps,
        error=error,
        ladder=ladder,
        plain_variance=plain,
        observable=run.setup.observed.observable,
    )


def with_draws(run: Run, outcome: Outcome, draws: Thinned | None) -> Outcome:
    """The outcome of one chain, with the draws that were kept of it."""
    if not draws:
        return replace(outcome, draws=_NONE_KEPT)
    with clock.Paused():
        return replace(outcome, draws=_sample(run, None, *draws.draws()))


def _sample(run: Run, weights: Array | None, points: Array, divergences: Array, statistics: dict[str, Array]) -> Sample:
    values = np.array(run.posterior.values(points))
    divergent = [posterior.values(point[None])[0] for posterior, point in run.tally.divergent]
    divergent = [row for row in divergent if row.size == values.shape[1]]
    return Sample(values, weights, divergences, np.reshape(divergent, (-1, values.shape[1])), statistics)


def from_draws(
    run: Run,
    points: Any,
    log_weights: Any,
    costs: Any,
    extras: Mapping[str, float],
    statistics: Mapping[str, Any],
    warmup: int,
) -> Outcome:
    estimator, points = run.estimator, np.asarray(points, dtype=float)
    if estimator.needs_gradients:
        raise Unfit(f"{estimator} needs the gradient at each draw, and this method gives only the draws. Use cesaro.")
    costs, warmup = _one_each("costs", costs, points), max(warmup, 0)
    first = _end_of_warm_up(run, warmup, costs)
    if len(points) - first < run.batches:
        raise OverBudget("the budget pays for too few draws. Use a larger budget.")
    if points.shape[1:] != (run.p,) and not (points.ndim == run.p == 1):
        raise ValueError(f"outcome_from needs a row of {run.p} coordinates for each draw, not shape {points.shape}")
    burn_in = first + int((getattr(estimator, "burn_in", None) or 0) * (len(points) - first))
    if warmup:
        extras = {**extras, "tuning_draws": max(min(warmup, len(points)) - burn_in, 0)}
    weights = _weights(_one_each("log_weights", log_weights, points), len(points), burn_in)
    kept = np.flatnonzero(weights) if not weights.all() else slice(None)
    costs = None if costs is None else costs[kept]
    statistics = {name: _one_each(name, numbers, points) for name, numbers in statistics.items()}
    if "diverging" in statistics:
        statistics["diverging"][:warmup] = 0  # Tuning tries steps that are too long, on any posterior.
    statistics = {name: numbers[kept] for name, numbers in statistics.items()}
    steps, points, weights = len(points), points.reshape(-1, run.p)[kept], weights[kept]
    if not np.isfinite(points).all():
        raise Diverged("a draw is not finite")
    outputs = run.observe(points)
    centre = weights @ outputs
    offsets = outputs - centre
    integrals = np.array([weights @ offsets, weights @ offsets**2])
    path = Path(np.vstack([outputs, outputs[-1]]), weights, centre, integrals, points[:0], points[:0])
    moments = np.vstack([estimator.finish(estimator.fold(estimator.begin(run), path), 1.0), integrals])
    batches = moments + _deviations(offsets, weights, integrals[1], run.batches)
    outcome = replace(from_terms(run, [batches], None, steps, burn_in, centre), extras=dict(extras), draws=_NONE_KEPT)
    with clock.Paused():
        diverging = _tally_statistics(run, points, statistics)
        if costs is not None:
            _follow(run, costs, centre, offsets, weights)
        if run.tally.most_draws:
            draws = _thinned(run, points, None if log_weights is None else weights, diverging, statistics)
            return replace(outcome, draws=draws)
    return outcome


def _end_of_warm_up(run: Run, warmup: int, costs: Array | None) -> int:
    """A library fixes its warm-up in iterations, before it knows their cost. It loses no more to it than ours may."""
    if costs is None:
        return warmup
    return min(warmup, int(np.searchsorted(costs, MOST_SHARE * (run.spent + run.remaining))))


def _one_each(name: str, numbers: Any, points: Array) -> Any:
    if numbers is not None and np.shape(numbers) != (len(points),):
        raise ValueError(f"outcome_from has {len(points)} draws, and {name} of shape {np.shape(numbers)}")
    return None if numbers is None else np.array(numbers, dtype=float)


def _weights(log_weights: Array | None, count: int, burn_in: int) -> Array:
    """They sum to 1, and are zero during the burn-in."""
    logs = np.zeros(count) if log_weights is None else log_weights
    logs[:burn_in] = -math.inf
    if not math.isfinite(top := logs.max()):
        raise Diverged("the draws have no finite, positive weights")
    weights = np.exp(logs - top)
    return weights / weights.sum()


def _deviations(offsets: Array, weights: Array, variance: Array, batches: int) -> Array:
    """How far each batch moves the moments, to first order, which is right however unequal its weight."""
    if batches == 1:
        return np.zeros((1, 4, variance.size))
    pieces = zip(np.array_split(offsets, batches), np.array_split(weights, batches), strict=True)
    return batches * np.array([[share @ rows, share @ (rows**2 - variance)] * 2 for rows, share in pieces])


def _follow(run: Run, costs: Array, centre: Array, offsets: Array, weights: Array) -> None:
    tally = run.tally
    if not (costs[0] > 0 and (np.diff(costs) >= 0).all()):
        raise ValueError("the costs of outcome_from are the gradients spent up to each draw, so they cannot fall")
    costs = costs + (tally.meter.spent - run.spent)
    if tally.warmup_gradients is None or tally.warmup_gradients >= costs[0]:
        # With no chain to say so, the warm-up is all that came before the first draw's usual cost.
        tally.warmup_gradients = max(0.0, costs[0] - ((costs[-1] - costs[0]) / max(len(costs) - 1, 1) or costs[0]))
        tally.warmed_at = tally.began + (clock.now()[0] - tally.began) * tally.warmup_gradients / costs[-1]
    if tally.progress:
        moments = np.stack([offsets, offsets**2], axis=1) * weights[:, None, None]
        seconds = clock.now()[0] - tally.warmed_at
        tally.progress.follow_draws(costs - tally.warmup_gradients, seconds, centre, moments, weights)


def _tally_statistics(run: Run, points: Array, statistics: dict[str, Array]) -> Array:
    """Count what another library reports. Its flags of divergence are taken out of the statistics, and returned."""
    flags, rates = statistics.pop("diverging", None), statistics.get("acceptance_rate")
    if flags is not None or rates is not None:
        accepted = None if rates is None else float(rates.sum())
        run.tally.add(len(points), accepted, None if flags is None else np.count_nonzero(flags))
    if flags is None:
        divergent = [point[0] for _, point in run.tally.divergent]
        flags = np.zeros(len(points))
        if divergent:
            flags[np.intersect1d(points[:, 0], divergent, return_indices=True)[1]] = 1
    else:
        # A divergent step began at the draw before it.
        run.tally.add_divergent(run.posterior, points[np.maximum(np.flatnonzero(flags) - 1, 0)])
    return (flags != 0).astype(int)


def _thinned(run: Run, points: Array, weights: Array | None, marks: Array, statistics: dict[str, Array]) -> Sample:
    """At most the wanted number of draws. Too many weighted ones are resampled, systematically and in order."""
    if len(points) <= (most := run.tally.most_draws):
        return _sample(run, weights, points, marks, statistics)
    kept = resampled(np.ones(len(points)) if weights is None else weights, most)
    statistics = {name: numbers[kept] for name, numbers in statistics.items()}
    return _sample(run, None, points[kept], on_the_way(marks, kept, marks.sum()), statistics)


def resampled(weights: Array, count: int) -> Array:
    """The indices of `count` draws of equal weight. Repeats are adjacent, so an effective sample size sees them."""
    return Instants(float(np.cumsum(weights)[-1]) / count).during(weights)


def on_the_way(divergences: Array, kept: Array, total: int) -> Array:
    """The divergences between the draws that are kept. The last takes whatever is left of the total."""
    return np.diff(np.append(np.cumsum(divergences)[kept[:-1]], total), prepend=0)
