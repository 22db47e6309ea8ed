"""The UBU splitting of kinetic Langevin dynamics (Sanz-Serna and Zygalakis, 2021)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from langbench.plugin import Array, KineticScheme, Noise, Run, State, Target


class Flow(NamedTuple):
    """The exact motion without the gradient over a time t, driven by two standard normals a and b.

    With B the Brownian increment and J its integral damped by friction, B = sqrt(t) a and J = ja a + jb b.
    """

    decay: float
    drift: float
    xa: float
    xb: float
    va: float
    vb: float


def flow(friction: float, t: float) -> Flow:
    z = friction * t
    mean = -math.expm1(-z) / z
    # The direct form cancels for small z.
    rest = z * z / 12 * (1 - z + 17 * z * z / 30) if z < 1e-3 else -math.expm1(-2 * z) / (2 * z) - mean**2
    ja, jb, to_x, to_v = mean * math.sqrt(t), math.sqrt(rest * t), math.sqrt(2 / friction), math.sqrt(2 * friction)
    return Flow(math.exp(-z), mean * t, to_x * (math.sqrt(t) - ja), -to_x * jb, to_v * ja, to_v * jb)


@dataclass(frozen=True)
class FlowNoise(Noise):
    """The normals a and b of the first half step, then those of the second."""

    friction: float

    def width(self, p: int) -> int:
        return 4 * p

    def merge(self, first: Array, second: Array, step: float, rng: np.random.Generator) -> Array:
        # Each fine step becomes half a coarse one: B = B' + B'' and J = decay J' + J''.
        half, whole = flow(self.friction, step / 2), flow(self.friction, step)
        a = np.array([1, 0, 1, 0]) * math.sqrt(0.5)
        b = (np.array([half.decay * half.va, half.decay * half.vb, half.va, half.vb]) - whole.va * a) / whole.vb
        halves = [np.array([a, b]) @ fine.reshape(len(fine), 4, -1) for fine in (first, second)]
        return np.concatenate(halves, axis=1).reshape(first.shape)


def _move(f: Flow, x: float, v: float, a: float, b: float) -> tuple[float, float]:
    return x + f.drift * v + f.xa * a + f.xb * b, f.decay * v + f.va * a + f.vb * b


class Ubu(KineticScheme):
    """Half a step of the exact flow (U), the kick v -= h g (B), and half a step of the flow."""

    name = "ubu"
    orders = (2, 4)
    gradient_at = "y"
    bias_constant = 0.25

    def stability(self, curvature: float) -> float:
        """The root of h curvature tanh(friction h / 2) = 2 friction."""
        friction = self.drag()
        h = max(2 / math.sqrt(curvature), 2 * friction / curvature)
        for _ in range(40):
            h, last = math.sqrt(h * 2 * friction / (curvature * math.tanh(friction * h / 2))), h
            if abs(h - last) < 1e-9 * h:
                break
        return h

    def noise(self) -> Noise:
        return FlowNoise(self.drag())

    def constants(self, run: Run, posterior: Target, step: float) -> Flow:
        return flow(self.drag(), step / 2)

    @staticmethod
    def update(posterior: Target, state: State, noise: Array, h: float, half: Flow) -> None:
        x, y, v, g, p = state.x, state.y, state.v, state.g, state.x.size
        for j in range(p):
            y[j], v[j] = _move(half, x[j], v[j], noise[j], noise[p + j])
        posterior.gradient(y, g)
        for j in range(p):
            x[j], v[j] = _move(half, y[j], v[j] - h * g[j], noise[2 * p + j], noise[3 * p + j])
