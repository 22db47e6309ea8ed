"""The randomness of a step, which the driver draws and hands to the scheme."""

import math
from typing import ClassVar

import numpy as np

from langbench.parts.base import Array


class Noise:
    """Independent standard normals, `width(p)` to a step. Subclass it for another kind.

    Its methods are ordinary NumPy, on many steps at once, one to a row.
    """

    merges: ClassVar[bool] = True
    """Two fine steps can be merged into a coarse one, which is what lets chains be coupled."""

    def width(self, p: int) -> int:
        """How many numbers one step takes."""
        return p

    def shape(self, normals: Array, rng: np.random.Generator) -> Array:
        """The noise, made from rows of `width` standard normals, which it may overwrite."""
        return normals

    def merge(self, first: Array, second: Array, step: float, rng: np.random.Generator) -> Array:
        """From two consecutive steps of this size, the noise of one twice as long on the same Brownian path."""
        merged = first + second
        merged *= math.sqrt(0.5)
        return merged


class WithUniforms(Noise):
    """p normals, then `count` uniforms on [0, 1), for accepting a proposal or picking a minibatch."""

    merges: ClassVar[bool] = False

    def __init__(self, count: int = 1) -> None:
        self.count = count

    def width(self, p: int) -> int:
        return p + self.count

    def shape(self, normals: Array, rng: np.random.Generator) -> Array:
        normals[:, -self.count :] = rng.random((len(normals), self.count))
        return normals
