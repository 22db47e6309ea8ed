"""A separable location model, from the scalar potential of one coordinate of one observation."""

import math
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from langbench.parts.base import Array, Positive
from langbench.parts.model import Model
from langbench.parts.potential import Kernel, Kernels

_LINEAR_BEYOND = 2.0**30


class LocationData(NamedTuple):
    """The data in the form that a location model's kernels read.

    Parameters
    ----------
    columns : ndarray
        The data, p by n. The other layout is up to 2.5 times slower.
    inverse_scale : float
        One over the model's `scale`.
    shape : tuple of float
        The shape parameters, from `LocationModel.shape`.
    centre : ndarray
        The median of each column.
    reach : float
        Beyond this distance from the centre, an observation's term is linear in theta.
    extra : object
        Whatever `precompute` returned.
    """

    columns: Array
    inverse_scale: float
    shape: tuple[float, ...]
    centre: Array
    reach: float
    extra: Any


class LocationModel(Model):
    """A model in which each coordinate of each observation is theta + scale * z, for independent noise z.

    The density of z is proportional to exp(-u(z)). Give the static kernels `u` and `du`, and `d2u` if you can.

    Parameters
    ----------
    scale : float
        The scale of the noise.

    Attributes
    ----------
    linear_tails : bool
        u is linear, to rounding, beyond 1e9. The potential then keeps its precision beside any outlier.
    u, du, d2u : callable
        Minus the log-density of z, and its two derivatives. Each takes (z, shape), where `shape` is the tuple that the
        method of that name returns.
    """

    u: ClassVar[Any]
    du: ClassVar[Any]
    d2u: ClassVar[Any] = None
    linear_tails: ClassVar[bool] = False

    scale: Positive = 1.0

    @property
    def separable(self) -> bool:
        """True, since the coordinates of the noise are independent."""
        return True

    def shape(self) -> tuple[float, ...]:
        """Give the shape parameters that the kernels read.

        Returns
        -------
        tuple of float
            By default every parameter but `scale`, in order.
        """
        return tuple(float(value) for key, value in self if key != "scale")

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        """Draw the noise exactly. Without this method the model needs a data file.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of random numbers.
        size : tuple
            The numbers of rows and columns.

        Returns
        -------
        ndarray
            Independent draws of z.
        """
        raise NotImplementedError

    def bounds(self) -> tuple[float, float]:
        """Bound the second derivative of u.

        Returns
        -------
        tuple of float
            Its least and greatest value. The default is 0 and infinity.
        """
        return 0.0, math.inf

    def corners(self) -> tuple[float, ...]:
        """Locate the kinks of u, for quadrature.

        Returns
        -------
        tuple of float
            The values of z at which u is not analytic. By default there are none.
        """
        return ()

    def precompute(self, columns: Array, centre: Array, reach: float) -> Any:
        """Compute anything more that the model's own kernels need.

        Parameters
        ----------
        columns, centre : ndarray
            As in `LocationData`.
        reach : float
            As in `LocationData`.

        Returns
        -------
        object
            What the kernels get as `data.extra`.
        """
        return ()

    def kernels(self) -> Kernels:
        return _kernels(self.u, self.du, self.d2u)

    def guess(self, data: Array) -> Array:
        # Of the two middle values, the nearer to zero: their mean could be half an outlier.
        low, high = np.quantile(data, 0.5, axis=0, method="lower"), np.quantile(data, 0.5, axis=0, method="higher")
        return np.where(np.abs(low) < np.abs(high), low, high)

    def prepare(self, data: Array) -> LocationData:
        columns, centre = np.ascontiguousarray(data.T), self.guess(data)
        reach = _LINEAR_BEYOND * self.scale if self.linear_tails else math.inf
        extra = self.precompute(columns, centre, reach)
        return LocationData(columns, 1 / self.scale, self.shape(), centre, reach, extra)

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        if type(self).draw is LocationModel.draw:
            return super().simulate(rng, theta, n)
        return theta + self.scale * self.draw(rng, (n, len(theta)))

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        low, high = self.bounds()
        return len(data) * low / self.scale**2, len(data) * high / self.scale**2

    def kinks(self, data: Array) -> Array:
        return (data.T[:, :, None] - self.scale * np.array(self.corners())).reshape(data.shape[1], -1)


@lru_cache(maxsize=256)
def _kernels(u: Kernel, du: Kernel, d2u: Any) -> Kernels:
    def value(theta: Array, data: LocationData) -> float:
        total = 0.0
        for j in range(theta.size):
            t, centre = theta[j], data.centre[j]
            # Pulling an outlier in changes the potential by a constant, which would otherwise swamp the rest.
            reach = data.reach if abs(t - centre) < data.reach / 2 else math.inf
            low, high, part = centre - reach, centre + reach, 0.0
            for i in range(data.columns.shape[1]):
                part += u((min(max(data.columns[j, i], low), high) - t) * data.inverse_scale, data.shape)
            total += part
        return total

    def slope(theta: Array, data: LocationData, out: Array) -> None:
        for j in range(theta.size):
            t, total = theta[j], 0.0
            for i in range(data.columns.shape[1]):
                total += du((data.columns[j, i] - t) * data.inverse_scale, data.shape)
            out[j] = -total * data.inverse_scale

    def curvature(theta: Array, data: LocationData, out: Array) -> None:
        for j in range(theta.size):
            t, total = theta[j], 0.0
            for i in range(data.columns.shape[1]):
                total += d2u((data.columns[j, i] - t) * data.inverse_scale, data.shape)
            out[j] = total * data.inverse_scale**2

    def add_term(theta: Array, data: LocationData, row: Array, weight: float, out: Array) -> None:
        for j in range(theta.size):
            out[j] -= weight * data.inverse_scale * du((row[j] - theta[j]) * data.inverse_scale, data.shape)

    return Kernels(value, slope, hessian=curvature if d2u else None, add_term=add_term)
