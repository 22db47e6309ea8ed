"""The four priors. Each treats the coordinates as independent."""

import math
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from langbench.plugin import Positive, Prior, Vector, sigmoid, softplus
from langbench_standard.models.huber import Huber
from langbench_standard.models.laplace import Laplace as LaplaceNoise

Shape = tuple[float, ...]


class Flat(Prior):
    """Constant, and so improper. The posterior may still be proper."""

    name = "flat"
    convex = True
    proper = False

    @staticmethod
    def u(z: float, shape: Shape) -> float:
        return 0.0

    du = d2u = u

    def bounds(self) -> tuple[float, float]:
        return 0.0, 0.0


def _positive(scale: float | Shape) -> float | Shape:
    if not np.all(np.greater(scale, 0)):
        raise ValueError("should be greater than 0")
    return scale


class _LocationScale(Prior):
    """`loc` and `scale` are each one number, or one for each coordinate."""

    convex = True
    loc: Vector = 0.0
    scale: Annotated[Vector, AfterValidator(_positive)] = 1.0


class Gaussian(_LocationScale):
    """u(z) = z^2 / 2"""

    name = "gaussian"

    @staticmethod
    def u(z: float, shape: Shape) -> float:
        return z * z / 2

    @staticmethod
    def du(z: float, shape: Shape) -> float:
        return z

    @staticmethod
    def d2u(z: float, shape: Shape) -> float:
        return 1.0

    def bounds(self) -> tuple[float, float]:
        return 1.0, 1.0


class Logistic(_LocationScale):
    """u(z) = 2 softplus(z) - z"""

    name = "logistic"

    @staticmethod
    def u(z: float, shape: Shape) -> float:
        return 2 * softplus(z) - z

    @staticmethod
    def du(z: float, shape: Shape) -> float:
        return 2 * sigmoid(z) - 1

    @staticmethod
    def d2u(z: float, shape: Shape) -> float:
        tail = sigmoid(-abs(z))
        return 2 * tail * (1 - tail)

    def bounds(self) -> tuple[float, float]:
        return 0.0, 0.5


class Laplace(_LocationScale):
    """u(z) = |z|: the Bayesian lasso."""

    name = "laplace"
    smooth = False

    u, du = staticmethod(LaplaceNoise.u), staticmethod(LaplaceNoise.du)

    @staticmethod
    def d2u(z: float, shape: Shape) -> float:
        return 0.5  # that of a Gaussian with the same variance

    def corners(self) -> tuple[float, ...]:
        return (0.0,)

    def smoothed(self, width: float) -> Prior:
        # One shape serves every coordinate, so those with a wider scale are rounded over the same share of it.
        narrowest = float(np.min(self.scale))
        scale = np.divide(self.scale, narrowest) * math.sqrt(width)
        return _RoundedLaplace(loc=self.loc, scale=scale.tolist(), delta=math.sqrt(width) / narrowest)


class _RoundedLaplace(_LocationScale):
    """The Moreau envelope of the Laplace prior, which is Huber's function."""

    delta: Positive

    u, du, d2u = staticmethod(Huber.u), staticmethod(Huber.du), staticmethod(Huber.d2u)

    def __str__(self) -> str:
        return "laplace, smoothed"
