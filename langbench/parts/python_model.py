"""Models written as ordinary Python. They work with every scheme, which then runs interpreted too."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from langbench.errors import InputError, Unfit
from langbench.parts.base import Array
from langbench.parts.model import Model
from langbench.parts.potential import Kernels


@dataclass
class _BoundModel:
    """A model's two functions of (theta, data), with the data."""

    name: str
    value: Callable[[Array, Any], Any]
    slope: Callable[[Array, Any], Any]
    data: Any
    additive: bool = False

    def gradient(self, theta: Array, data: Any) -> Array:
        # The model gets a copy, since theta is the chain's own state.
        slope = np.asarray(self.slope(theta.copy(), data), dtype=float)
        if slope.size != theta.size:
            raise ValueError(f"the gradient of {self.name} has shape {slope.shape}, but theta has {theta.shape}")
        return slope.reshape(theta.shape)

    def require_additive(self, theta: Array) -> None:
        """Minibatches are silently wrong unless the rows' gradients add up to the whole."""
        point = theta + 0.1  # At the mode the gradient is zero, which would hide a wrong factor.
        terms = np.array([self.gradient(point, row[None]) for row in np.asarray(self.data)])
        if (abs(terms.sum(axis=0) - self.gradient(point, self.data)) > 1e-8 * abs(terms).sum(axis=0)).any():
            raise Unfit(
                f"minibatches need a sum over observations, and the potential of {self.name} is not one. "
                "Use a scheme on full gradients, such as euler."
            )
        self.additive = True


def _potential(theta: Array, bound: _BoundModel) -> float:
    return float(bound.value(theta.copy(), bound.data))


def _gradient(theta: Array, bound: _BoundModel, out: Array) -> None:
    out[:] = bound.gradient(theta, bound.data)


def _add_term(theta: Array, bound: _BoundModel, row: Array, weight: float, out: Array) -> None:
    if not bound.additive:
        bound.require_additive(theta)
    out += weight * bound.gradient(theta, row[None])


class _PythonModel(Model):
    compiled: ClassVar[bool] = False

    def kernels(self) -> Kernels:
        return Kernels(_potential, _gradient, add_term=_add_term)


class NumpyModel(_PythonModel):
    """A model written in NumPy, which runs interpreted. Give `potential` and `gradient`."""

    @abstractmethod
    def potential(self, theta: Array, data: Array) -> float:
        """Evaluate the potential.

        Parameters
        ----------
        theta : ndarray
            The point, of length p.
        data : ndarray
            Rows of data, one observation a row. Minibatch schemes pass one row at a time.

        Returns
        -------
        float
            Minus the log-likelihood of the rows, up to a constant.
        """

    @abstractmethod
    def gradient(self, theta: Array, data: Array) -> Array:
        """Differentiate the potential with respect to theta.

        Parameters
        ----------
        theta : ndarray
            The point, of length p.
        data : ndarray
            Rows of data, one observation a row. Minibatch schemes pass one row at a time.

        Returns
        -------
        ndarray
            The gradient, of length p.
        """

    def prepare(self, data: Array) -> Any:
        return _BoundModel(self.name, self.potential, self.gradient, data)


class JaxModel(_PythonModel):
    """A model that JAX differentiates. Give `log_density`. Using the model switches JAX to float64."""

    @abstractmethod
    def log_density(self, theta: Any, data: Any) -> Any:
        """Evaluate the log-likelihood with JAX's operations.

        Parameters
        ----------
        theta : object
            The point, of length p.
        data : object
            Rows of data, one observation a row. Minibatch schemes pass one row at a time.

        Returns
        -------
        scalar
            The log-likelihood of all the rows, up to a constant and without the prior.
        """

    def prepare(self, data: Array) -> Any:
        """Compile the potential and its gradient for these data.

        Parameters
        ----------
        data : ndarray
            The rows of data, one observation a row.

        Returns
        -------
        object
            What the kernels read.

        Raises
        ------
        InputError
            If JAX is not installed.
        """
        try:
            import jax
        except ImportError:
            raise InputError(f"the model {self.name} needs JAX. Install it with: pip install jax") from None
        jax.config.update("jax_enable_x64", True)
        value, slope = _traced(self)
        rows, theta = jax.numpy.asarray(data), self.guess(data)
        jax.block_until_ready((value(theta, rows), slope(theta, rows)))  # so that no run is timed while JAX compiles
        return _BoundModel(self.name, value, slope, rows)


@lru_cache(maxsize=64)
def _traced(model: JaxModel) -> tuple[Any, Any]:
    import jax

    def potential(theta: Any, data: Any) -> Any:
        return -model.log_density(theta, data)

    return jax.jit(potential), jax.jit(jax.grad(potential))
