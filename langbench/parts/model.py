"""A model: minus the log-likelihood of rows of data. With a prior it makes a density."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.potential import Potential
from langbench.parts.prior import Prior


class Model(Potential):
    """Minus the log-likelihood of rows of data. Give `kernels`; the rest is optional."""

    kind: ClassVar[str] = "model"

    @property
    def exact(self) -> Model:
        """The model that references and simulations use: itself, unless it approximates another."""
        return self

    def dimension(self, data: Array) -> int:
        """Count the coordinates.

        Parameters
        ----------
        data : ndarray
            The rows of data, one observation a row.

        Returns
        -------
        int
            The length of theta. The default is the number of columns, less a regression's response.
        """
        return data.shape[1] - self.regression

    def check_data(self, data: Array, prior: Prior) -> None:
        """Refuse data that the model cannot use. By default all data are accepted.

        Parameters
        ----------
        data : ndarray
            The rows of data, one observation a row.
        prior : Prior
            The prior.

        Raises
        ------
        InputError
            If the data do not suit the model, or leave the posterior improper.
        """

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        """Draw data exactly from the model.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of random numbers.
        theta : ndarray
            The true parameter.
        n : int
            The number of observations.

        Returns
        -------
        ndarray
            n rows of data.

        Raises
        ------
        InputError
            If the model cannot simulate, which is the default.
        """
        raise InputError(f"the model {self} cannot simulate data. Give the problem a `data` file.")
