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
    """The posterior as a step sees it. Each call costs 1, and a minibatch its share of the data."""

    def gradient(self, x: Array, out: Array) -> None: ...

    def potential(self, x: Array) -> float: ...

    def potential_and_gradient(self, x: Array, out: Array) -> float: ...

    def minibatch(self, x: Array, picks: Array, out: Array) -> None:
        """An unbiased gradient from the observations that the uniforms in `picks` select."""


class State(NamedTuple):
    """What a chain carries from step to step. All but `x` start at zero, and are the scheme's to use."""

    x: Array
    """The position."""
    g: Array
    """A gradient."""
    v: Array
    """A velocity, or the last step's noise."""
    y: Array
    """A second point, such as a proposal."""
    work: Array
    """`Scheme.scratch` more vectors."""
    memory: Array
    """Four numbers."""


class Scheme(Method):
    """Give the kernel `update(posterior, state, noise, h, constants)` and `stability`, and declare `orders`.

    `update` moves `state` by one step of size h, and draws no randomness. `posterior` is a Target. A step whose size
    depends on the state returns the time that it moved, by which averages are then weighted.
    """

    step: Positive | None = None

    update: ClassVar[Any]
    orders: ClassVar[tuple[int, ...]] = (1, 2, 3)
    """The powers of h in the bias on a smooth posterior; later ones continue the progression. Empty if exact."""
    gradient_at: ClassVar[Literal["start", "end", "y"] | None] = None
    """After a step, `state.g` is the gradient at the old x, the new x or `state.y`. Control variates need it."""
    bias_constant: ClassVar[float] = 1.0
    """About how large its bias is beside Euler's, each at its natural step. Only tuning uses it."""
    best_acceptance: ClassVar[float | None] = None
    """The rate that an accept-reject scheme is tuned to. By default it follows from the gradients that a step takes."""
    scratch: ClassVar[int] = 0
    compiled: ClassVar[bool] = True

    def stability(self, curvature: float) -> float:
        """The step beyond which it is unstable on a quadratic potential; infinite if there is none."""
        raise NotImplementedError(f"the scheme {self.name} declares no stability limit")

    def noise(self) -> Noise:
        return Noise()

    def cost(self, n: int) -> float:
        """Full gradients for each step."""
        return 1.0

    def constants(self, run: Run, posterior: Target, step: float) -> Any:
        """What `update` gets as `constants`: numbers, arrays and tuples of them."""
        return ()

    def begin(self, posterior: Target, state: State, rng: np.random.Generator) -> None:
        """Set up the state before the first step, in ordinary Python. Coupled chains share the result."""

    def schedule(self, step: float, first: int, count: int) -> Array:
        """The sizes of `count` steps, after `first` have been taken."""
        return np.full(count, step)

    def transform(self, posterior: Posterior, step: float) -> Posterior:
        """The posterior that the chain moves on."""
        return posterior

    def uncoupled(self) -> str | None:
        """Why chains at h and h / 2 cannot share a Brownian path, to follow the scheme's name; None if they can."""
        if not self.orders:
            return "accepts or rejects, and has no bias to remove"
        return None if self.noise().merges else "has noise that cannot be merged"

    def order(self, k: int = 0) -> int:
        """The power of h in the bias once the k leading terms have been cancelled."""
        known = self.orders
        gap = known[-1] - known[-2] if len(known) > 1 else 1
        return known[k] if k < len(known) else known[-1] + gap * (k + 1 - len(known))

    def residual(self, weights: Sequence[float], smooth: bool = True) -> tuple[int, float]:
        """The first power of h that weights on steps h, h / 2, ... leave in the bias, and about what share of it.

        Each coefficient of the bias is taken to be half the one before. A kink leaves a first-order term.
        """
        if not smooth:
            return 1, 0.5 ** (len(weights) - 1)
        for k in range(len(weights) + 1):
            left = abs(sum(weight * 0.5 ** (level * self.order(k)) for level, weight in enumerate(weights)))
            if left > 1e-12:
                break
        return self.order(k), left * 0.5**k

    def tuned(self, run: Run) -> Self:
        """The scheme with every parameter but `step` filled in."""
        return self

    def natural_step(self, run: Run) -> float:
        """The largest step that tuning takes."""
        limit = self.stability(run.geometry.fastest)
        return limit / 2 if limit < math.inf else 1 / run.geometry.fastest

    def drag(self) -> float:
        """The variance of a long average, beside the overdamped diffusion's over the same time."""
        return 1.0

    def relaxation_steps(self, run: Run, step: float, count: float = 1.0) -> float:
        """The steps in which the slowest direction forgets its start `count` times over."""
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
    """A discretisation of dx = v dt, dv = -(g + friction v) dt + sqrt(2 friction) dB, with v in `state.v`."""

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
