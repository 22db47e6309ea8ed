"""Laplace noise, whose potential has a kink at every observation."""

import math

import numpy as np

from langbench.plugin import Array, LocationModel, NoiseFacts
from langbench_standard.models.facts import independent
from langbench_standard.models.huber import Huber


class Laplace(LocationModel):
    """u(z) = |z|"""

    name = "laplace"
    convex = True
    smooth = False
    linear_tails = True

    @staticmethod
    def u(z: float, shape: tuple[()]) -> float:
        return abs(z)

    @staticmethod
    def du(z: float, shape: tuple[()]) -> float:
        return (1.0 if z > 0 else 0.0) - (1.0 if z < 0 else 0.0)

    @staticmethod
    def d2u(z: float, shape: tuple[()]) -> float:
        return 1.0  # the Fisher information: the kinks' curvature, averaged over the data

    def corners(self) -> tuple[float, ...]:
        return (0.0,)

    def smoothed(self, width: float) -> Huber:
        return Huber(scale=math.sqrt(width), delta=math.sqrt(width) / self.scale)

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        return rng.laplace(size=size)

    def noise_facts(self, p: int) -> NoiseFacts:
        return independent(p, self.scale, 0.0, 2.0, 1.0, 4.0)
