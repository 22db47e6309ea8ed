"""A scheme: one step of a discretisation, and the claims from which it is tuned, coupled and checked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from langbench.parts.base import Array, Positive
from langbench.parts.estimator import Estimator
from langbench.parts.handles import Posterior, Run
from langbench.parts.method import Method, Outcome
from langbench.parts.noise import Noise
from langbench.parts.potential import Potential
from langbench.parts.prior import Prior


class Target(Protocol):
    """The posterior as a kernel sees it. Each call costs one gradient, and a minibatch its share of the data."""

    def gradient(self, x: Array, out: Array) -> None:
        """Evaluate the gradient of the potential.

        Parameters
        ----------
        x : ndarray
            The point.
        out : ndarray
            Overwritten with the gradient.
        """

    def potential(self, x: Array) -> float:
        """Evaluate the potential.

        Parameters
        ----------
        x : ndarray
            The point.

        Returns
        -------
        float
            Minus the log-density, up to a constant.
        """

    def potential_and_gradient(self, x: Array, out: Array) -> float:
        """Evaluate the potential and its gradient, for the cost of one.

        Parameters
        ----------
        x : ndarray
            The point.
        out : ndarray
            Overwritten with the gradient.

        Returns
        -------
        float
            The potential.
        """

    def minibatch(self, x: Array, picks: Array, out: Array) -> None:
        """Estimate the gradient without bias from some of the observations.

        Parameters
        ----------
        x : ndarray
            The point.
        picks : ndarray
            One uniform on [0, 1) for each observation to select.
        out : ndarray
            Overwritten with the gradient.
        """

    def minibatch_at(self, x: Array, rows: Array, out: Array) -> None:
        """As `minibatch`, from the observations that the scheme chooses.

        Parameters
        ----------
        x : ndarray
            The point.
        rows : ndarray
            Their indices from 0, as integers or floats.
        out : ndarray
            Overwritten with the prior's gradient, plus n times the mean of these observations' gradients.
        """


class State(NamedTuple):
    """What a chain carries from step to step. All but `x` start at zero, and are the scheme's to use.

    Parameters
    ----------
    x : ndarray
        The position.
    g : ndarray
        A gradient.
    v : ndarray
        A velocity, or the last step's noise.
    y : ndarray
        A second point, such as a proposal.
    work : ndarray
        As many more vectors as the scheme's `scratch` asks for.
    memory : ndarray
        Four numbers, or as many as the scheme's `memory_size` asks for.
    """

    x: Array
    g: Array
    v: Array
    y: Array
    work: Array
    memory: Array


class Scheme(Method):
    """A discretisation of a diffusion, with the claims from which it is tuned, coupled and checked.

    Give `update` and `stability`, and declare `orders`.

    Parameters
    ----------
    step : float, optional
        The step size. By default it is tuned from the budget.

    Attributes
    ----------
    update : callable
        The static kernel `update(posterior, state, noise, h, constants)`, which moves a State by one step of size h and
        draws no randomness. `posterior` is a Target, and `noise` is one row of what `noise()` declares. A step whose
        size depends on the state returns the time that it moved, by which averages are then weighted.
    orders : tuple of int
        The powers of h in the bias on a smooth posterior; later ones continue the progression. Empty if exact.
    gradient_at : {"start", "end", "y"} or None
        After a step, `state.g` is the gradient at the old x, the new x or `state.y`. Control variates need it.
    bias_constant : float
        About how large its bias is beside Euler's, each at its natural step. Only tuning uses it.
    best_acceptance : float or None
        The rate that an accept-reject scheme is tuned to. By default it follows from the gradients that a step takes.
    needs_pilot : bool or None
        False if `natural_step` gives that rate on a Gaussian, which saves the pilot where Laplace's approximation
        fits. By default a scheme that overrides `natural_step` is taken to claim this.
    minibatches : bool or None
        Its gradients are noisy, by as much as its `cost` implies, and `natural_step` shortens the step for that. By
        default this is read from the kernel.
    scratch : int
        The number of rows of `state.work`.
    compiled : bool
        False runs the kernel as ordinary Python.
    """

    step: Positive | None = None

    update: ClassVar[Any]
    orders: ClassVar[tuple[int, ...]] = (1, 2, 3)
    gradient_at: ClassVar[Literal["start", "end", "y"] | None] = None
    bias_constant: ClassVar[float] = 1.0
    best_acceptance: ClassVar[float | None] = None
    needs_pilot: ClassVar[bool | None] = None
    minibatches: ClassVar[bool | None] = None
    scratch: ClassVar[int] = 0
    compiled: ClassVar[bool] = True

    def stability(self, curvature: float) -> float:
        """Give the step beyond which the scheme is unstable on a quadratic potential.

        Parameters
        ----------
        curvature : float
            The potential's second derivative.

        Returns
        -------
        float
            The limit, or infinity if there is none. A run past it has `diverged`.
        """
        raise NotImplementedError(f"the scheme {self.name} declares no stability limit")

    def noise(self) -> Noise:
        """Declare the randomness that a step takes.

        Returns
        -------
        Noise
            By default, p standard normals.
        """
        return Noise()

    def cost(self, n: int) -> float:
        """Declare the cost of a step.

        Parameters
        ----------
        n : int
            The number of observations.

        Returns
        -------
        float
            The number of full gradients. The default is 1.
        """
        return 1.0

    def memory_size(self, n: int, p: int) -> int:
        """Declare how many numbers a chain keeps in `state.memory`, such as one for each observation.

        Parameters
        ----------
        n, p : int
            The numbers of observations and of coordinates.

        Returns
        -------
        int
            The default is 4.
        """
        return 4

    def constants(self, run: Run, posterior: Target, step: float) -> Any:
        """Give what `update` gets as `constants`. This is how parameters reach the kernel.

        Parameters
        ----------
        run : Run
            The current run.
        posterior : Target
            The posterior.
        step : float
            The step size.

        Returns
        -------
        object
            Numbers, arrays and tuples of them.
        """
        return ()

    def begin(self, posterior: Target, state: State, rng: np.random.Generator) -> None:
        """Set up the state before the first step, in ordinary Python. Coupled chains share the result.

        Parameters
        ----------
        posterior : Target
            The posterior.
        state : State
            The state to fill in. Its `x` is the start.
        rng : numpy.random.Generator
            The source of random numbers.
        """

    def schedule(self, step: float, first: int, count: int) -> Array:
        """Give the sizes of the next steps.

        Parameters
        ----------
        step : float
            The scheme's step size.
        first : int
            How many steps have been taken.
        count : int
            How many sizes to give.

        Returns
        -------
        ndarray
            The sizes. By default they are all `step`.
        """
        return np.full(count, step)

    def transform(self, posterior: Posterior, step: float) -> Posterior:
        """Choose the posterior that the chain moves on.

        Parameters
        ----------
        posterior : Posterior
            The posterior.
        step : float
            The step size.

        Returns
        -------
        Posterior
            By default it is unchanged.
        """
        return posterior

    def uncoupled(self) -> str | None:
        """Say why chains at h and h / 2 cannot share a Brownian path.

        Returns
        -------
        str or None
            A reason that is worded to follow the scheme's name, or None if they can.
        """
        if not self.orders:
            return "accepts or rejects, and has no bias to remove"
        return None if self.noise().merges else "has noise that cannot be merged"

    def order(self, k: int = 0) -> int:
        """Give the order of the bias after extrapolation.

        Parameters
        ----------
        k : int
            How many leading terms have been cancelled.

        Returns
        -------
        int
            The power of h in the bias that remains.
        """
        known = self.orders
        gap = known[-1] - known[-2] if len(known) > 1 else 1
        return known[k] if k < len(known) else known[-1] + gap * (k + 1 - len(known))

    def residual(self, weights: Sequence[float], smooth: bool = True) -> tuple[int, float]:
        """Predict the bias that a weighted sum of chains leaves.

        Each coefficient of the bias is taken to be half the one before.

        Parameters
        ----------
        weights : sequence of float
            The weights of the chains at step, step / 2, ...
        smooth : bool
            False if the potential has a kink, which leaves a first-order term.

        Returns
        -------
        order : int
            The first power of h that is left.
        share : float
            Roughly the size of that term, beside one chain's bias.
        """
        if not smooth:
            return 1, 0.5 ** (len(weights) - 1)
        for k in range(len(weights) + 1):
            left = abs(sum(weight * 0.5 ** (level * self.order(k)) for level, weight in enumerate(weights)))
            if left > 1e-12:
                break
        return self.order(k), left * 0.5**k

    def tuned(self, run: Run) -> Self:
        """Fill in the parameters that the user left out.

        Parameters
        ----------
        run : Run
            The current run.

        Returns
        -------
        Scheme
            The scheme with every parameter but `step` set.
        """
        return self

    def natural_step(self, run: Run) -> float:
        """Give the largest step that tuning may take.

        Parameters
        ----------
        run : Run
            The current run.

        Returns
        -------
        float
            By default, half the stability limit at the posterior's greatest curvature, and less with `minibatches`.
        """
        limit = self.stability(run.geometry.fastest)
        return (limit / 2 if limit < math.inf else 1 / run.geometry.fastest) / (1 + run.gradient_noise(self))

    def drag(self) -> float:
        """Predict the variance of a long average, for tuning.

        Returns
        -------
        float
            Its ratio to the variance of the overdamped diffusion's average over the same time.
        """
        return 1.0

    def relaxation_steps(self, run: Run, step: float, count: float = 1.0) -> float:
        """Predict how long the slowest direction takes to forget its start.

        Parameters
        ----------
        run : Run
            The current run.
        step : float
            The step size.
        count : float
            The number of relaxation times.

        Returns
        -------
        float
            The number of steps.
        """
        return count / (step * run.geometry.slowest)

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        if estimator.needs_gradients and self.gradient_at is None:
            return (
                f"{estimator.name} needs gradients whose average along the chain is zero; "
                f"{self.name} declares none. Use cesaro, or another scheme."
            )
        return None

    def run(self, run: Run) -> Outcome:
        return run.extrapolate(self, (1.0,))


class KineticScheme(Scheme):
    """A discretisation of dx = v dt, dv = -(g + friction v) dt + sqrt(2 friction) dB, with v in `state.v`.

    Parameters
    ----------
    friction : float, optional
        The friction. The default is the square root of the posterior's least curvature.
    """

    friction: Positive | None = None

    def tuned(self, run: Run) -> Self:
        return self if self.friction else self.model_copy(update={"friction": math.sqrt(run.geometry.slowest)})

    def begin(self, posterior: Target, state: State, rng: np.random.Generator) -> None:
        rng.standard_normal(out=state.v)

    def drag(self) -> float:
        return self.friction or 1.0

    def relaxation_steps(self, run: Run, step: float, count: float = 1.0) -> float:
        half, curvature = self.drag() / 2, run.geometry.slowest
        rate = half if half**2 <= curvature else curvature / (half + math.sqrt(half**2 - curvature))
        return count / (step * rate)
