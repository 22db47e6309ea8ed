"""A prior: the same law for each coordinate, shifted and scaled."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from langbench.errors import InputError, Unfit
from langbench.parts.base import Array, Part


class Prior(Part):
    """A prior that gives each coordinate the same law, shifted and scaled.

    Minus its log-density is the sum over j of u((theta_j - loc_j) / scale_j). Give the static kernels `u` and `du`, and
    `d2u` if you can. Parameters called `loc` and `scale` shift and scale it.

    Attributes
    ----------
    compiled : bool
        False runs the kernels as ordinary Python.
    smooth : bool
        `du` is continuous.
    proper : bool
        The density has a finite integral.
    convex : bool or None
        Whether u is convex. None leaves it to a numerical probe.
    u, du, d2u : callable
        The scalar potential and its two derivatives. Each takes (z, shape), where `shape` is the tuple that the method
        of that name returns.
    """

    kind: ClassVar[str] = "prior"
    compiled: ClassVar[bool] = True
    smooth: ClassVar[bool] = True
    proper: ClassVar[bool] = True
    convex: ClassVar[bool | None] = None
    u: ClassVar[Any]
    du: ClassVar[Any]
    d2u: ClassVar[Any] = None

    def shape(self) -> tuple[float, ...]:
        """Give the shape parameters that the kernels read.

        Returns
        -------
        tuple of float
            By default every parameter but `loc` and `scale`, in order.
        """
        return tuple(float(value) for key, value in self if key not in ("loc", "scale"))

    def bounds(self) -> tuple[float, float]:
        """Bound the second derivative of u.

        Returns
        -------
        tuple of float
            Its least and greatest value. Equal bounds make the prior Gaussian, and allow a closed form.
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

    def placement(self, p: int) -> tuple[Array, Any]:
        """Find where the prior puts each coordinate.

        Parameters
        ----------
        p : int
            The number of coordinates.

        Returns
        -------
        loc : ndarray
            Of length p.
        scale : float or ndarray
            Of length p if the prior was given one for each coordinate.

        Raises
        ------
        InputError
            If either was given with another length.
        """
        loc, scale = (np.asarray(getattr(self, key, usual), dtype=float) for key, usual in (("loc", 0), ("scale", 1)))
        for key, given in ("loc", loc), ("scale", scale):
            if given.ndim and given.size != p:
                raise InputError(
                    f"the prior {self} has {given.size} values of {key}, but the parameter has {p} coordinates"
                )
        return np.full(p, loc), scale if scale.ndim else float(scale)

    def smoothed(self, width: float) -> Prior:
        """Replace the prior by its Moreau envelope.

        Parameters
        ----------
        width : float
            The width of the envelope.

        Returns
        -------
        Prior
            The smoothed prior, or this one if it is smooth already.

        Raises
        ------
        Unfit
            If it is not smooth and does not override this method.
        """
        if not self.smooth:
            raise Unfit(f"the prior {self} is not smooth and gives no smoothed form")
        return self


class NoPrior(Prior):
    """The flat prior that goes with a density, whose potential already includes any prior."""

    name: ClassVar[str] = "none"
    proper: ClassVar[bool] = False
    convex: ClassVar[bool | None] = True

    @staticmethod
    def u(z: float, shape: tuple[()]) -> float:
        return 0.0

    du: ClassVar[Any] = u
    d2u: ClassVar[Any] = u

    def bounds(self) -> tuple[float, float]:
        return 0.0, 0.0
