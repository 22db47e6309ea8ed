"""A model: minus the log-likelihood of rows of data. With a prior it makes a density."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.potential import Potential
from langbench.parts.prior import Prior


class Model(Potential):
    """Give `kernels`; the rest is optional. Data are a float64 array with one observation a row."""

    kind: ClassVar[str] = "model"

    @property
    def exact(self) -> Model:
        """The model that references and simulations use: itself, unless it approximates another."""
        return self

    def dimension(self, data: Array) -> int:
        """The length of theta."""
        return data.shape[1] - self.regression

    def check_data(self, data: Array, prior: Prior) -> None:
        """Raise InputError where the data do not suit the model, or leave the posterior improper."""

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        """n rows drawn exactly from the model at theta."""
        raise InputError(f"the model {self} cannot simulate data. Give the problem a `data` file.")
