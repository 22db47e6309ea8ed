"""The randomness of a step, which the driver draws and hands to the scheme."""

import math
from typing import ClassVar

import numpy as np

from langbench.parts.base import Array


class Noise:
    """The randomness of one step: by default, p independent standard normals.

    Subclass it for another kind. Its methods are ordinary NumPy, and work on many steps at once, one to a row.

    Attributes
    ----------
    merges : bool
        Two fine steps can be merged into a coarse one, which is what lets chains be coupled.
    """

    merges: ClassVar[bool] = True

    def width(self, p: int) -> int:
        """Count the random numbers that one step takes.

        Parameters
        ----------
        p : int
            The number of coordinates.

        Returns
        -------
        int
            The length of a row of noise. The default is p.
        """
        return p

    def shape(self, normals: Array, rng: np.random.Generator) -> Array:
        """Turn standard normals into the noise.

        Parameters
        ----------
        normals : ndarray
            One row of `width` standard normals for each step. It may be overwritten.
        rng : numpy.random.Generator
            The source of random numbers.

        Returns
        -------
        ndarray
            One row of noise for each step.
        """
        return normals

    def merge(self, first: Array, second: Array, step: float, rng: np.random.Generator) -> Array:
        """Combine the noise of two consecutive steps into that of one step on the same Brownian path.

        Parameters
        ----------
        first, second : ndarray
            The noise of the earlier and the later step of each pair.
        step : float
            The size of each of the two steps.
        rng : numpy.random.Generator
            The source of random numbers.

        Returns
        -------
        ndarray
            The noise of steps twice as long.
        """
        merged = first + second
        merged *= math.sqrt(0.5)
        return merged


class WithUniforms(Noise):
    """Noise of p normals followed by uniforms on [0, 1), for accepting a proposal or picking a minibatch.

    Parameters
    ----------
    count : int
        The number of uniforms.
    """

    merges: ClassVar[bool] = False

    def __init__(self, count: int = 1) -> None:
        self.count = count

    def width(self, p: int) -> int:
        return p + self.count

    def shape(self, normals: Array, rng: np.random.Generator) -> Array:
        normals[:, -self.count :] = rng.random((len(normals), self.count))
        return normals
