"""A transition: a compiled Markov step with its own state, its own random numbers and a cost that may vary."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from pydantic import Field, model_validator

from langbench.parts.base import Array, Positive
from langbench.parts.handles import Run, Window
from langbench.parts.method import Method, Outcome
from langbench.parts.scheme import Target

Gradients = Annotated[int, Field(ge=0, le=10**15)]
DIVERGENCE = 1000.0
"""An error of the energy beyond this is a divergence, as in Stan."""


class Random(Protocol):
    """A transition's stream of random numbers. It gives the same numbers to compiled and interpreted kernels."""

    def normals(self, out: Array) -> None:
        """Overwrite a vector with independent standard normals.

        Parameters
        ----------
        out : ndarray
            The vector.
        """

    def uniform(self) -> float:
        """One draw from the open interval (0, 1).

        Returns
        -------
        float
        """


class ChainState(NamedTuple):
    """Where a transition's chain is. A kernel that moves `x` also updates `g` and `potential`.

    Parameters
    ----------
    x : ndarray
        The position.
    g : ndarray
        The gradient at x.
    potential : ndarray
        One number: the potential at x.
    own : object
        What `workspace` returned. Its arrays keep their contents from one step to the next.
    most : int
        The most gradients that this step may take.
    adapting : bool
        True during the warm-up, when the kernel may tune itself.
    """

    x: Array
    g: Array
    potential: Array
    own: Any
    most: int
    adapting: bool


class _MoveTuple(NamedTuple):
    acceptance: float
    divergent: bool
    time: float


class Move(_MoveTuple):
    """What a transition reports of one step. As a tuple it holds the first three, and the rest are read by name.

    Parameters
    ----------
    acceptance : float
        The probability of acceptance.
    divergent : bool
        Whether the energy's error was so large that the step was given up.
    time : float
        The weight, in averages, of the point that the step left.
    tuning : float
        A number from 0 to 1 that falls as the step grows. The warm-up tunes the step until its mean is
        `target_acceptance`. By default the acceptance serves.
    energy : float
        The Hamiltonian at the point that the step left, with its fresh momentum. NaN if there is none.
    """

    tuning: float = math.nan
    energy: float = math.nan

    def __new__(
        cls,
        acceptance: float,
        divergent: bool = False,
        time: float = 1.0,
        tuning: float = math.nan,
        energy: float = math.nan,
    ) -> Self:
        move = super().__new__(cls, acceptance, divergent, time)
        move.tuning, move.energy = tuning, energy
        return move


def hamiltonian(potential: float, v: Array) -> float:
    """In a kernel: add the kinetic energy |v|²/2 to a potential.

    Parameters
    ----------
    potential : float
        The potential, measured from any level.
    v : ndarray
        The momentum.

    Returns
    -------
    float
    """
    for j in range(v.size):
        potential += v[j] ** 2 / 2
    return potential


def leapfrog(posterior: Target, y: Array, v: Array, g: Array, h: float, steps: int = 1) -> float:
    """In a kernel: take leapfrog steps in place. Each is half a kick, a drift and half a kick, and costs one gradient.

    Parameters
    ----------
    posterior : Target
        The posterior.
    y, v, g : ndarray
        The position, the momentum and the gradient at the position.
    h : float
        The step size.
    steps : int
        How many, at least one.

    Returns
    -------
    float
        The potential at the end.
    """
    potential = 0.0
    for k in range(steps):
        kick = h if k else h / 2  # The half kicks between two steps are merged.
        for j in range(y.size):
            v[j] -= kick * g[j]
            y[j] += h * v[j]
        potential = posterior.potential_and_gradient(y, g)
    for j in range(y.size):
        v[j] -= h / 2 * g[j]
    return potential


def metropolis(
    state: ChainState, random: Random, y: Array, g: Array, potential: float, error: float, energy: float = math.nan
) -> Move:
    """In a kernel: move to a proposal with probability min(1, exp(-error)).

    Parameters
    ----------
    state : ChainState
        The chain's state, which is overwritten if the proposal is accepted.
    random : Random
        The source of random numbers.
    y, g, potential
        The proposal, and the gradient and the potential there. One that is not finite is rejected.
    error : float
        The rise in energy, or minus the logarithm of the acceptance ratio. Above 1000 it is a divergence.
    energy : float, optional
        The Hamiltonian at the start, which is passed on to the `Move`.

    Returns
    -------
    Move
        The probability of acceptance, and whether the step diverged.
    """
    if not -math.inf < error < DIVERGENCE:
        return Move(0.0, potential != math.inf, energy=energy)
    acceptance = math.exp(min(0.0, -error))
    if random.uniform() < acceptance:
        state.potential[0] = potential
        for j in range(y.size):
            state.x[j], state.g[j] = y[j], g[j]
    return Move(acceptance, energy=energy)


class Transition(Method):
    """A Markov step with its own state, its own random numbers and a cost that may vary.

    Give the kernel `advance(posterior, state, random, h, constants)`, which returns a `Move`. `posterior` is a Target,
    `state` a ChainState and `random` a Random. The warm-up learns a diagonal metric and the step h from the chain's own
    draws, so the kernel may take the posterior to have about unit scale.

    Parameters
    ----------
    step : float, optional
        The step size, in units of the metric. By default it is tuned.
    warmup : int, optional
        The length of the warm-up, in gradients. By default it follows from the budget.
    acceptance : float, optional
        The mean rate that the step is tuned to, in place of `target_acceptance`. An unadjusted transition has none.

    Attributes
    ----------
    target_acceptance : float
        The mean rate that the step is tuned to by default.
    adjusted : bool
        Whether it leaves the posterior exactly invariant, at any step.
    steps_per_draw : int
        About how many of its steps go as far as one whole trajectory. The warm-up takes that many times more.
    compiled : bool
        False to run `advance` as ordinary Python.
    """

    step: Positive | None = None
    warmup: Gradients | None = None
    acceptance: Annotated[float, Field(gt=0, lt=1)] | None = None

    advance: ClassVar[Any]
    whitens: ClassVar[bool] = True
    adjusted: ClassVar[bool] = True
    target_acceptance: ClassVar[float] = 0.8
    steps_per_draw: ClassVar[int] = 1
    compiled: ClassVar[bool] = True

    @model_validator(mode="after")
    def _accepts_or_rejects(self) -> Self:
        if self.acceptance and not self.adjusted:
            raise ValueError(f"{self.name} neither accepts nor rejects, so it takes no `acceptance`")
        return self

    def first_step(self, p: int) -> float:
        """Give the step that the warm-up tries first.

        Parameters
        ----------
        p : int
            The dimension.

        Returns
        -------
        float
        """
        return 1.0

    def pilot(self) -> Transition | None:
        """A transition with cheaper steps, which may be unadjusted, to make the draws that the metric is learnt from.

        It is handed the same workspace, and the step that it was tuned to is the first that this one tries.

        Returns
        -------
        Transition or None
        """
        return None

    def least_cost(self) -> int:
        """The fewest gradients that a step needs. No step is begun with fewer left.

        Returns
        -------
        int
        """
        return 1

    def workspace(self, p: int, rng: np.random.Generator) -> Any:
        """What the kernel gets as `state.own`: arrays, or (named) tuples of them. It is called once for each chain.

        Parameters
        ----------
        p : int
            The dimension.
        rng : numpy.random.Generator
            The source of random numbers, for a random initial state.

        Returns
        -------
        array or tuple
        """
        return ()

    def constants(self) -> Any:
        """What the kernel gets as `constants`: numbers, arrays and tuples of them.

        Returns
        -------
        number, array or tuple
        """
        return ()

    def extras(self, own: Any) -> Mapping[str, float]:
        """The transition's own numbers by name, which join the extras of a run when it ends.

        A kernel keeps its counts in the workspace, and adds to them when `state.adapting` is false.

        Parameters
        ----------
        own : array or tuple
            What `workspace` returned, as the chain left it.

        Returns
        -------
        mapping of str to float
        """
        return {}

    def tuned(self, window: Window) -> Self:
        """The transition with its other parameters fitted to recent draws. Called after each window of the warm-up.

        Parameters
        ----------
        window : Window
            The recent draws.

        Returns
        -------
        Transition
        """
        return self

    def run(self, run: Run) -> Outcome:
        return run.sample(self)
