"""The default step and burn-in, from the posterior's geometry and what a scheme declares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from langbench.parts.scheme import Scheme

if TYPE_CHECKING:
    from langbench.engine.run import Run

_KINK_BIAS = 0.02
"""In sd, at the natural step: a kink biases every scheme at first order, in a way that two probes can miss."""


def natural_bias(run: Run, scheme: Scheme) -> float:
    """About how large the scheme's bias is at its natural step."""
    geometry = run.geometry
    first_order = geometry.euler_bias(run.target) / geometry.fastest
    if run.smooth:
        return first_order * scheme.bias_constant
    return max(first_order, _KINK_BIAS * math.hypot(*geometry.sds ** (1 + (run.target == "variance"))))


def best_step(run: Run, scheme: Scheme, weights: Sequence[float]) -> float:
    """The step, at most the natural one, that minimises predicted bias^2 + variance over the remaining budget."""
    natural = scheme.natural_step(run)
    if not scheme.orders:
        return natural
    order, size = scheme.residual(weights, run.smooth)
    bias = size * natural_bias(run, scheme)
    time = max(1.0, run.remaining / (scheme.cost(run.n) * (2 ** len(weights) - 1))) * natural
    variance = run.geometry.diffusion_variance(run.target) * scheme.drag() * run.estimator.variance_factor(run) / time
    if 2 * order * bias**2 <= variance:
        return natural
    return natural * (variance / (2 * order * bias**2)) ** (1 / (2 * order + 1))


def burn_in_steps(run: Run, scheme: Scheme, step: float, steps: int) -> int:
    """The estimator's fraction of `steps` if it gives one; else enough to forget the start, and half at most."""
    fraction = getattr(run.estimator, "burn_in", None)
    if fraction is not None:
        return min(round(fraction * steps), steps - 1)
    return math.ceil(min(scheme.relaxation_steps(run, step, run._relaxations), steps // 2))
