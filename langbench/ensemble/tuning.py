"""Tunes the chains of one mode together, under one metric."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np

from langbench.chains.transitions import TransitionChain
from langbench.ensemble.starts import Start, fitted_law, settled, with_mass
from langbench.ensemble.threads import Threads
from langbench.parts.base import Array
from langbench.parts.transition import Transition
from langbench.target.metric import Metric
from langbench.target.posterior import Posterior
from langbench.warmup.adaptation import adapt
from langbench.warmup.schedule import Schedule
from langbench.warmup.window import Window
from langbench.warmup.windows import Draws

T = TypeVar("T")
CHAINS = 8
_ROUNDS = 2
_JUDGED_DRAWS, _FUNNEL_VARIANCE, _CHANCE_VARIANCE = 200, 1.5, 1.0
_LEAST_TRAP_DEPTH = 5.0
"""Chains whose mean potentials are closer than this are not worth weighing."""


@dataclass(frozen=True)
class Ensemble:
    """Tuned chains under one metric, the last draws of all their warm-ups together, and the starts behind them."""

    posterior: Posterior
    """The mode's share, for work outside the chains. Each chain has a copy that belongs to its thread."""
    threads: Threads
    chains: list[TransitionChain]
    draws: Draws
    starts: list[Start]
    bold_step: float
    """A step that suits the gentler regions. The chains' own suits the steeper ones."""

    @property
    def centre(self) -> Array:
        return self.draws.points.mean(axis=0)

    @property
    def metric(self) -> Metric:
        return self.chains[0].metric

    def has_many_scales(self) -> bool:
        """Whether it is like a funnel. In many dimensions chains turn back from the neck without a single divergence.

        The potential of a log-concave law has a variance of at most p (Fradelizi, Madiman and Wang, 2016).
        """
        points = self.draws.points[:: 1 + len(self.draws.points) // _JUDGED_DRAWS]
        return bool(self.posterior.potentials(points).var() > _FUNNEL_VARIANCE * self.posterior.p + _CHANCE_VARIANCE)

    def run(self, tasks: list[Callable[[], T]]) -> list[T]:
        """Run a task for each chain, on that chain's thread."""
        return self.threads.run(tasks, [chain.posterior for chain in self.chains])


def tune_ensemble(
    threads: Threads,
    share: Callable[[Posterior], Posterior],
    transition: Transition,
    rng: np.random.Generator,
    starts: list[Start],
    most: float,
    steps: int,
    convex: bool,
) -> Ensemble:
    """Go on from the starts that differ most, for at most `most` gradients. Where they are few, each is used again."""
    chosen = far_apart(starts)
    homes = [chosen[k % len(chosen)].points for k in range(CHAINS)]
    posteriors = list(map(share, threads.posteriors(CHAINS)))
    firsts = [rng.choice(home[len(home) // 2 :]) for home in homes]
    each = zip(posteriors, firsts, rng.spawn(CHAINS), strict=True)
    chains = threads.run([partial(TransitionChain, own, transition, x, stream) for own, x, stream in each], posteriors)
    step = transition.step or float(np.median([start.step for start in chosen]))
    # Half the usual rate of rejection costs little, and most of the divergences go with it.
    acceptance = None if convex else (1 + transition.target_acceptance) / 2
    draws = pooled(chosen)
    for _ in range(_ROUNDS):
        shared = fitted_law(draws.points, draws.gradients).metric
        for chain in chains:
            chain.step = step
            window = Window(shared.to_z(draws.points), shared.gradient_to_z(draws.gradients), step, chain.transition)
            chain.change(transition.tuned(window), shared)
        schedule = Schedule(most / _ROUNDS / CHAINS, 1, steps)
        found = threads.run([partial(adapt, chain, schedule, None, acceptance) for chain in chains], posteriors)
        draws = pooled(found if convex else _without_traps(threads, chains, found, rng))
        step, bold_step = np.quantile([chain.step for chain in chains], [0.3, 0.7]).tolist()
    for chain in chains:
        chain.step = step
    return Ensemble(share(threads.posterior), threads, chains, draws, starts, bold_step)


def _without_traps(
    threads: Threads, chains: list[TransitionChain], found: list[Draws], rng: np.random.Generator
) -> list[Draws]:
    """Move any chain that is caught where the measured mass is negligible, and return the draws of the others.

    A trap need not show as a barrier on the straight line to the mode, so its start may have been counted with it.
    """
    potentials, posteriors = [draws.potential for draws in found], [chain.posterior for chain in chains]
    if np.ptp(potentials) < _LEAST_TRAP_DEPTH:
        return found
    tasks = [partial(settled, *each) for each in zip(chains, found, rng.spawn(CHAINS), strict=True)]
    starts = threads.run(tasks, posteriors)
    kept = with_mass(list(filter(None, starts)))
    free = [start is None or start in kept for start in starts]
    moves = [
        partial(chain.move_to, chain.positions()[0] if ok else kept[0].points[-1])
        for chain, ok in zip(chains, free, strict=True)
    ]
    threads.run(moves, posteriors)
    return list(compress(found, free))


def far_apart(starts: list[Start]) -> list[Start]:
    """Pick the first start, then in turn whichever lies farthest from all that were picked.

    The potential counts as a coordinate, since a narrow mode may lie at the very centre of a wide one.
    """
    centres = starts[0].metric.to_z(np.array([start.centre for start in starts]))
    places = np.column_stack([centres, [start.potential for start in starts]])
    taken, distances = [0], np.linalg.norm(places - places[0], axis=1)
    while len(taken) < CHAINS and distances.max() > 0:
        taken.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(places - places[taken[-1]], axis=1))
    return [starts[k] for k in taken]


def pooled(found: list[Start] | list[Draws]) -> Draws:
    points, gradients = np.vstack([each.points for each in found]), np.vstack([each.gradients for each in found])
    return Draws(points, gradients, found[0].potential)
