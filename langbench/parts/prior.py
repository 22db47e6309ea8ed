"""A prior: the same law for each coordinate, shifted and scaled."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from langbench.errors import InputError, Unfit
from langbench.parts.base import Array, Part


class Prior(Part):
    """Minus the log-density is the sum over j of u((theta_j - loc_j) / scale_j), for a scalar kernel u.

    Give the static methods `u` and `du`, and `d2u` if you can. Each takes (z, shape), where `shape` is the tuple that
    the method of that name returns. Parameters called `loc` and `scale` shift and scale the prior.
    """

    kind: ClassVar[str] = "prior"
    compiled: ClassVar[bool] = True
    smooth: ClassVar[bool] = True
    """`du` is continuous."""
    proper: ClassVar[bool] = True
    convex: ClassVar[bool | None] = None
    """Whether u is convex. None leaves it to a numerical probe."""
    u: ClassVar[Any]
    du: ClassVar[Any]
    d2u: ClassVar[Any] = None

    def shape(self) -> tuple[float, ...]:
        """The numbers that the kernels read: by default every parameter but `loc` and `scale`, in order."""
        return tuple(float(value) for key, value in self if key not in ("loc", "scale"))

    def bounds(self) -> tuple[float, float]:
        """The least and greatest value of u''. Equal bounds make the prior Gaussian, and allow a closed form."""
        return 0.0, math.inf

    def corners(self) -> tuple[float, ...]:
        """The values of z at which u is not analytic."""
        return ()

    def placement(self, p: int) -> tuple[Array, Any]:
        """Where the prior puts each of p coordinates.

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
        """The prior's Moreau envelope of this width; itself if it is smooth."""
        if not self.smooth:
            raise Unfit(f"the prior {self} is not smooth and gives no smoothed form")
        return self


class NoPrior(Prior):
    """What stands in a prior's place beside a density, whose potential is already the whole."""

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
