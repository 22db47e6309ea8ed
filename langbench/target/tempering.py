"""The geometric path from a Gaussian to a posterior."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.parts.density import Density


class Ends(NamedTuple):
    posterior: Program
    beta: float
    loc: Array
    scale: Array
    log_normaliser: float
    """Of the Gaussian."""


def ends(posterior: Program, p: int, beta: float, loc: Any, scale: Any) -> Ends:
    """What the kernel of `Tempered` reads. Raises ValueError."""
    if not 0 <= beta <= 1:
        raise ValueError(f"beta must be from 0 to 1, not {beta}")
    loc, scale = np.full(p, loc, dtype=float), np.full(p, scale, dtype=float)
    if not (np.isfinite(loc + scale).all() and scale.min() > 0):
        raise ValueError("the Gaussian needs a finite `loc` and a positive, finite `scale`")
    return Ends(posterior, float(beta), loc, scale, float(np.log(scale).sum()) + p / 2 * math.log(2 * math.pi))


class Tempered(Density):
    """The potential (1 - beta) R + beta W, where exp(-R) is a normalised Gaussian."""

    name: ClassVar[str] = "intermediate"
    posterior: str
    beta: float

    def dimension(self, data: Any) -> int:
        raise NotImplementedError("a tempered density is bound by Posterior.tempered")

    @staticmethod
    def potential_and_gradient(x: Array, prepared: Ends, out: Array) -> float:
        posterior, beta, loc, scale, reference = prepared
        # At beta = 0 the posterior has no say, even where its potential is infinite.
        potential = posterior.potential_and_gradient(x, out) if beta > 0 else 0.0
        for j in range(x.size):
            z = (x[j] - loc[j]) / scale[j]
            reference += z * z / 2
            out[j] = (1 - beta) * z / scale[j] + (beta * out[j] if beta > 0 else 0.0)
        return (1 - beta) * reference + beta * potential
