"""What theory knows of noise whose coordinates are independent."""

import math
from collections.abc import Callable

import numpy as np

from langbench.plugin import LocationModel, NoiseFacts


def independent(p: int, scale: float, mean: float, variance: float, information: float, poincare: float) -> NoiseFacts:
    """Build the facts from the constants of one coordinate at scale 1."""
    identity = np.eye(p)
    return NoiseFacts(
        mean * scale, variance * scale**2 * identity, information / scale**2 * identity, poincare * scale**2
    )


def integrated(model: LocationModel, p: int) -> NoiseFacts:
    """Compute the facts of symmetric noise, by quadrature and from the generator's spectrum on a grid."""
    from scipy.integrate import quad
    from scipy.linalg import eigvalsh_tridiagonal

    shape = model.shape()
    peak = model.u(0.0, shape)
    end = next(2.0**k for k in range(-60, 200) if model.u(2.0**k, shape) > peak + 50)
    corners = [z for z in model.corners() if 0 < z < end] or None

    def integral(f: Callable[[float], float]) -> float:
        return quad(lambda z: f(z) * math.exp(peak - model.u(z, shape)), 0, end, points=corners, epsabs=0, limit=200)[0]

    mass = integral(lambda z: 1.0)
    variance, information = integral(lambda z: z * z) / mass, integral(lambda z: model.du(z, shape) ** 2) / mass
    grid, spacing = np.linspace(-end, end, 8001, retstep=True)
    rises = np.diff([model.u(z, shape) for z in grid.tolist()])
    diagonal = np.append(np.exp(-rises / 2), 0) + np.append(0, np.exp(rises / 2))
    gap = eigvalsh_tridiagonal(diagonal, -np.ones_like(rises), select="i", select_range=(1, 1))[0] / spacing**2
    # Linear tails of slope c put a continuous spectrum at c^2 / 4, which a finite grid approaches only slowly.
    edge = model.du(1e9, shape) ** 2 / 4
    return independent(p, model.scale, 0.0, variance, information, float(1 / min(gap, edge)))
