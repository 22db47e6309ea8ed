"""The Metropolis-adjusted microcanonical sampler (Robnik, Cohn-Gordon and Seljak, 2025)."""

import math
from typing import Any, Self

from langbench.plugin import ChainState, Move, Random, Target, Transition, Window, metropolis
from langbench_standard.transitions.isokinetic import Isokinetic, refresh, trajectory
from langbench_standard.transitions.mclmc import Mclmc


class Mams(Isokinetic):
    """Move at unit speed from a fresh direction, for a random distance of mean `length`; accept or reject."""

    name = "mams"
    differs_from_paper = (
        "one trajectory in five takes shorter steps, its length comes from the warm-up's sds and not from "
        "autocorrelation times, and its metric from draws and gradients."
    )
    target_acceptance = 0.9

    def pilot(self) -> Transition:
        return Mclmc(integrator=self.integrator)

    def tuned(self, window: Window) -> Self:
        length = math.sqrt(window.draws.shape[1]) * window.slow_sd**1.25
        return self.model_copy(update={"length": self.length or length})

    @staticmethod
    def advance(posterior: Target, state: ChainState, random: Random, h: float, constants: Any) -> Move:
        (gradients, length), work = constants, state.own
        mean = min(max((length or math.sqrt(work.u.size)) / h, 1.0), 256.0)
        # The ceiling of a uniform on (0, top) has exactly this mean.
        k = math.floor(2 * mean - 1)
        top = k + k * (mean - (k + 1) / 2) / (k + 1 - mean)
        count = min(math.ceil(top * random.uniform()), state.most // gradients)
        # One trajectory in five takes shorter steps, which get into and out of a corner too steep for the usual ones.
        h *= min(1.0, 5 * random.uniform())
        refresh(work, random, 0.0)
        potential, error = trajectory(posterior, state, h, count, gradients)
        return metropolis(state, random, work.y, work.g, potential, error)
