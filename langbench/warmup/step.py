"""The default step, from the posterior's geometry and what a scheme declares, or from its rate of acceptance."""

import math
from collections.abc import Callable, Sequence

from langbench.kernels.program import operations_in
from langbench.parts.scheme import Scheme
from langbench.warmup.geometry import Geometry

_KINK_BIAS = 0.02
"""The least bias, in sd at the natural step, beside a kink. It is of first order, and two probes can miss it."""
_TRIALS = 24


def natural_bias(scheme: Scheme, geometry: Geometry, statistic: str, smooth: bool) -> float:
    """About how large the scheme's bias is at its natural step."""
    first_order = geometry.euler_bias(statistic) / geometry.fastest
    if smooth:
        return first_order * scheme.bias_constant
    return max(first_order, _KINK_BIAS * geometry.scale(statistic))


def balanced_step(natural: float, order: int, bias: float, variance: float) -> float:
    """The step, at most the natural one, that minimises bias^2 + variance, given both at the natural step."""
    if 2 * order * bias**2 <= variance:
        return natural
    return natural * (variance / (2 * order * bias**2)) ** (1 / (2 * order + 1))


def group_cost(scheme: Scheme, n: int, weights: Sequence[float]) -> float:
    """The gradients in one step of the coupled chains that these weights combine."""
    return scheme.cost(n) * (2 ** len(weights) - 1)


def best_acceptance(scheme: Scheme, n: int) -> float:
    """The optimal rates in many dimensions: of a random walk, of a Langevin proposal, and of a longer trajectory."""
    if scheme.best_acceptance:
        return scheme.best_acceptance
    if operations_in(scheme.update) <= {"potential"}:
        return 0.234
    return 0.574 if scheme.cost(n) <= 2 else 0.75


def accepted_step(step: float, rate: float, trial: Callable[[float, int], float], steps: int) -> float:
    """Find the step whose rate of acceptance is `rate`, using at most `steps` steps in all.

    `trial(step, count)` gives the rate over `count` steps. The search strides until it has passed the wanted rate, and
    then closes in by Robbins and Monro's rule.
    """
    trials = min(_TRIALS, steps // 4)
    count, crossings, last, logs = min(steps // max(trials, 1), 200), 0, 0.0, [math.log(step)]
    for _ in range(trials):
        excess = trial(math.exp(logs[-1]), count) - rate
        crossings += crossings > 0 or excess * last < 0
        last = excess or last
        stride = excess / (1 - rate if excess > 0 else rate)
        logs.append(logs[-1] + (2 * excess / crossings**0.8 if crossings else 1.2 * stride))
    settled = logs[-max(1, crossings // 2) :]
    return math.exp(sum(settled) / len(settled))
