"""Microcanonical Langevin Monte Carlo (Robnik, De Luca, Silverstein and Seljak, 2023; Robnik and Seljak, 2024)."""

import math
from typing import Any, Self

from langbench.plugin import ChainState, Move, Positive, Random, Target, Window
from langbench_standard.transitions.isokinetic import Isokinetic, refresh, trajectory

_CLIP = 20.0
"""Tuning counts a squared error of the energy as at most this many times the wanted one."""


class Mclmc(Isokinetic):
    """Move at unit speed in a direction that noise renews over a distance `length`. Its bias does not fall.

    The step is tuned until the energy's error has the variance `energy_variance` for each dimension. The bias goes as
    the cube root of that.
    """

    name = "mclmc"
    differs_from_paper = (
        "its length comes from the warm-up's sds and not from effective sample sizes, its metric from draws and "
        "gradients, and the warm-up adds noise to a steep descent."
    )
    adjusted = False
    target_acceptance = 1 - 1 / _CLIP
    steps_per_draw = 10
    energy_variance: Positive = 5e-4

    def tuned(self, window: Window) -> Self:
        length = math.sqrt(window.draws.shape[1]) * window.slow_sd**1.5
        return self.model_copy(update={"length": self.length or length})

    def constants(self) -> Any:
        return *super().constants(), self.energy_variance

    @staticmethod
    def advance(posterior: Target, state: ChainState, random: Random, h: float, constants: Any) -> Move:
        (gradients, length, variance), work, d = constants, state.own, state.own.u.size
        if state.adapting and state.most > gradients:
            _add_descent_noise(posterior, state, random, h)
        refresh(work, random, math.exp(-h / (length or math.sqrt(d))))
        potential, error = trajectory(posterior, state, h, 1, gradients)
        if not -math.inf < error < 1000:
            refresh(work, random, 0.0)
            return Move(0.0, potential != math.inf)
        fall = state.potential[0] - potential
        _accept(state, potential)
        # Far from the bulk, an error is judged beside the fall of the potential.
        allowed = d * variance + (0.05 * max(fall - 2 * math.sqrt(d), 0.0)) ** 2
        return Move(1.0, tuning=1 - error**2 / (allowed * _CLIP))


def _add_descent_noise(posterior: Target, state: ChainState, random: Random, h: float) -> None:
    """In a steep descent, add the noise that a Langevin diffusion would gather on its way down.

    All the speed goes into such a descent and leaves the other directions cold, which can carry a warm-up far down the
    neck of a funnel. A descent is steep if u points downhill by over three of its sds at equilibrium.
    """
    (u, noise, y, g), along, square = state.own, 0.0, 0.0
    for j in range(y.size):
        along -= u[j] * state.g[j]
        square += state.g[j] ** 2
    if not along > 3 * math.sqrt(square / u.size):
        return
    random.normals(noise)
    # More noise than this would heat a chain at equilibrium enough to start another descent, and so on for ever.
    size = math.sqrt(2 * min(h * along / square, 0.05))
    for j in range(y.size):
        y[j] = state.x[j] + size * noise[j]
    potential = posterior.potential_and_gradient(y, g)
    if math.isfinite(potential + g.sum()):
        _accept(state, potential)


def _accept(state: ChainState, potential: float) -> None:
    state.potential[0] = potential
    for j in range(state.x.size):
        state.x[j], state.g[j] = state.own.y[j], state.own.g[j]
