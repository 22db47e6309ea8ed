"""Warms up many chains from starts far apart, so that a second mode shows as a disagreement between them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from langbench.chains.transitions import TransitionChain
from langbench.errors import Diverged, NoReference
from langbench.parts.base import Array
from langbench.parts.location import LocationModel
from langbench.parts.transition import Transition
from langbench.target.metric import Metric
from langbench.target.posterior import Posterior
from langbench.warmup.adaptation import adapt, first_point
from langbench.warmup.metric_fit import MetricKind, fit_metric, fit_scales
from langbench.warmup.schedule import Schedule
from langbench.warmup.window import Window
from langbench.warmup.windows import Draws

CHAINS = 8
_FIRST_STEPS, _POOLED_STEPS = 200, 150


@dataclass(frozen=True)
class Ensemble:
    """Tuned chains under one metric."""

    chains: list[TransitionChain]
    draws: Draws
    """The draws of all the chains' warm-ups together."""
    set_aside: int
    """The chains that stuck where the density has negligible mass."""
    lost: int
    """The chains that left the finite numbers."""


def warm_ensemble(
    posterior: Posterior, transition: Transition, rng: np.random.Generator, most: float, metric: Metric | None = None
) -> Ensemble:
    """Spend at most `most` gradients. `metric` is Laplace's, for a posterior that is known to have one mode."""
    count = CHAINS if metric or not posterior.program.compiled else 2 * CHAINS
    offsets, candidates = (
        [*_offsets(posterior, rng, count, metric), *([] if metric else _among_the_rows(posterior))],
        [],
    )
    for offset in offsets:
        chain = TransitionChain(posterior, transition, first_point(posterior, rng, offset), rng)
        if metric:
            chain.change(transition, metric)
        kind: MetricKind | None = None if metric else "low_rank" if posterior.p <= 50 else "diagonal"
        with suppress(Diverged):
            candidates.append((chain, adapt(chain, Schedule(0.6 * most / len(offsets), 1, _FIRST_STEPS), kind)))
    kept = _with_mass(candidates, posterior.p)
    chosen = _far_apart(kept)
    # Where few chains arrived, the others start again from where those are.
    chains = [chain for chain, _ in chosen]
    for k in range(CHAINS - len(chosen)):
        points = chosen[k % len(chosen)][1].points
        chains.append(TransitionChain(posterior, transition, points[rng.integers(len(points))], rng))
    found, step = [draws for _, draws in chosen], float(np.median([chain.step for chain, _ in chosen]))
    # Half the usual rate of rejection costs little, and most of the divergences go with it.
    acceptance = None if metric else (1 + transition.target_acceptance) / 2
    for _ in range(2):
        pooled, shared = _pool(found)
        for chain in chains:
            chain.step = step
            window = Window(shared.to_z(pooled.points), shared.gradient_to_z(pooled.gradients), step, chain.transition)
            chain.change(transition.tuned(window), shared)
        found = [adapt(chain, Schedule(0.2 * most / CHAINS, 1, _POOLED_STEPS), None, acceptance) for chain in chains]
        step = float(np.quantile([chain.step for chain in chains], 0.3))
    for chain in chains:
        chain.step = step
    return Ensemble(chains, _pool(found)[0], len(candidates) - len(kept), len(offsets) - len(candidates))


def _offsets(posterior: Posterior, rng: np.random.Generator, count: int, metric: Metric | None) -> Iterator[Array]:
    """Yield offsets from the guess in opposite pairs, at scales from 1 to several hundred, or to 4 sds of a mode."""
    for scale in np.geomspace(1, 4 if metric else 300, count // 2):
        z = rng.standard_normal(posterior.p)
        z *= scale / math.sqrt(np.mean(z * z))  # In few dimensions a normal draw often falls far short of its scale.
        yield from (metric.to_x(side) - posterior.guess if metric else side for side in (z, -z))


def _among_the_rows(posterior: Posterior) -> list[Array]:
    """Offsets to quantiles of a location model's data, each of whose clusters can hold a mode, however far apart."""
    if not isinstance(posterior.model, LocationModel):
        return []
    return list(np.quantile(posterior.data, [0.1, 0.3, 0.7, 0.9], axis=0, method="nearest") - posterior.guess)


def _with_mass(candidates: list[tuple[TransitionChain, Draws]], p: int) -> list[tuple[TransitionChain, Draws]]:
    """Drop the chains in regions of negligible mass, judged as volume times typical density, with a wide margin."""
    masses = np.array([chain.metric.log_volume() - draws.potential for chain, draws in candidates])
    if not np.isfinite(masses).any():
        raise NoReference("every chain left the finite numbers in its warm-up. The density may be improper")
    least = masses[np.isfinite(masses)].max() - 12 - 2 * math.sqrt(p)
    return [candidates[k] for k in np.argsort(-masses) if masses[k] > least]


def _far_apart(candidates: list[tuple[TransitionChain, Draws]]) -> list[tuple[TransitionChain, Draws]]:
    """Pick the first chain, then in turn whichever lies farthest from all that were picked."""
    centres = candidates[0][0].metric.to_z(np.array([draws.points.mean(axis=0) for _, draws in candidates]))
    taken, distances = [0], np.linalg.norm(centres - centres[0], axis=1)
    while len(taken) < CHAINS and distances.max() > 0:
        taken.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(centres - centres[taken[-1]], axis=1))
    return [candidates[k] for k in taken]


def _pool(found: list[Draws]) -> tuple[Draws, Metric]:
    points, gradients = (np.vstack([getattr(draws, key) for draws in found]) for key in ("points", "gradients"))
    scales = fit_scales(points, gradients, np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0))
    kind: MetricKind = "low_rank" if len(points) > 3 * scales.size else "diagonal"
    return Draws(points, gradients, found[0].potential), fit_metric(kind, points, gradients, scales)
