"""A separable location model, from the scalar potential of one coordinate of one observation."""

import math
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from langbench.parts.base import Array, Positive
from langbench.parts.model import Model
from langbench.parts.potential import Kernel, Kernels

_REACH = 2.0**30


class LocationData(NamedTuple):
    """What a location model's kernels read."""

    columns: Array
    """The data, p by n: the other way round is up to 2.5 times slower."""
    inverse_scale: float
    shape: tuple[float, ...]
    centre: Array
    reach: float
    """Beyond this distance from the centre, an observation's term is linear in theta."""
    extra: Any
    """Whatever `precompute` returned."""


class LocationModel(Model):
    """Each coordinate of each observation is theta + scale * z, where z has density proportional to exp(-u(z)).

    Give the static kernels `u` and `du`, and `d2u` if you can. Each takes (z, shape), where `shape` is the tuple that
    the method of that name returns.
    """

    u: ClassVar[Any]
    du: ClassVar[Any]
    d2u: ClassVar[Any] = None
    linear_tails: ClassVar[bool] = False
    """u is linear, to rounding, beyond 1e9. The potential then keeps its precision beside any outlier."""

    scale: Positive = 1.0

    @property
    def separable(self) -> bool:
        return True

    def shape(self) -> tuple[float, ...]:
        """The numbers that the kernels read: by default every parameter but `scale`, in order."""
        return tuple(float(value) for key, value in self if key != "scale")

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        """Exact draws of z. Without it the model needs a data file."""
        raise NotImplementedError

    def bounds(self) -> tuple[float, float]:
        """The least and greatest value of u''."""
        return 0.0, math.inf

    def corners(self) -> tuple[float, ...]:
        """The values of z at which u is not analytic."""
        return ()

    def precompute(self, columns: Array, centre: Array, reach: float) -> Any:
        """More for kernels of the model's own to read, as `data.extra`."""
        return ()

    def kernels(self) -> Kernels:
        return _kernels(self.u, self.du, self.d2u)

    def guess(self, data: Array) -> Array:
        # Of the two middle values, the nearer to zero: their mean could be half an outlier.
        low, high = np.quantile(data, 0.5, axis=0, method="lower"), np.quantile(data, 0.5, axis=0, method="higher")
        return np.where(np.abs(low) < np.abs(high), low, high)

    def prepare(self, data: Array) -> LocationData:
        columns, centre = np.ascontiguousarray(data.T), self.guess(data)
        reach = _REACH * self.scale if self.linear_tails else math.inf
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
