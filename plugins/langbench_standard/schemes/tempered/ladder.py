"""Where the temperatures go: so that every neighbouring pair rejects a swap equally often."""

import math

import numpy as np

from langbench.plugin import Array

_FEWEST, _MOST = 4, 256
_MOST_REJECTION = 0.99
"""A pair that never swaps says only that its barrier is large, so it counts as this."""
_LEAST_BARRIER = 1e-6


def first_ladder(ratios: Array, chains: int | None) -> Array:
    """The best ladder between two Gaussians with these ratios of sds, on which the precision grows geometrically."""
    logs = np.log(ratios)
    count = chains or _chains_for(math.sqrt(2 / math.pi) * float(np.linalg.norm(logs)))
    rise = 2 * max(float(logs.mean()), _LEAST_BARRIER)
    betas = np.expm1(np.linspace(0, rise, count))
    return betas / betas[-1]


def next_ladder(betas: Array, rejections: Array, chains: int | None) -> Array:
    """Cut the barrier into equal parts. Between near Gaussians a barrier b rejects at the rate erf(b sqrt(pi) / 2)."""
    from scipy.special import erfinv

    barriers = 2 / math.sqrt(math.pi) * erfinv(rejections.clip(_LEAST_BARRIER, _MOST_REJECTION))
    so_far = np.append(0.0, np.cumsum(barriers))
    wanted = np.linspace(0, so_far[-1], chains or _chains_for(so_far[-1]))
    # The temperatures are about geometric once past the first, so they are interpolated as logarithms.
    ladder = betas[1] * np.expm1(np.interp(wanted, so_far, np.log1p(betas / betas[1])))
    return ladder / ladder[-1]


def _chains_for(barrier: float) -> int:
    """Twice the barrier gives the most round trips for the work."""
    return min(max(math.ceil(2 * barrier) + 1, _FEWEST), _MOST)
