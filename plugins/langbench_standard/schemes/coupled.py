"""What the schemes of coupled chains share. They read only what the scheme that they wrap declares."""

import math
from functools import cache

import numpy as np

from langbench.plugin import Estimator, Method, Potential, Prior, Scheme, Transition
from langbench_standard.schemes import DEFAULT_SCHEME


class Coupled(Method):
    scheme: Method = DEFAULT_SCHEME

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        inner = self.scheme
        if isinstance(inner, Transition):
            return (
                f"{self.name} needs a scheme that can be coupled; {inner.name} draws its own random numbers. "
                f"Use {self.name}({DEFAULT_SCHEME}), or {inner.name} alone."
            )
        if not isinstance(inner, Scheme):
            return (
                f"{self.name} needs a single scheme that can be coupled; {inner.name} is a scheme of schemes. "
                f"Use one of them alone, or put {inner.name} outside."
            )
        if reason := inner.uncoupled():
            return (
                f"{self.name} needs a scheme that can be coupled; {inner.name} {reason}. "
                f"Use {self.name}({DEFAULT_SCHEME}), or {inner.name} alone."
            )
        if not estimator.averages:
            return f"{self.name} combines time averages; {estimator.name} is not one. Use cesaro."
        if not estimator.is_linear():
            return (
                f"{self.name} needs all its chains to average one function; {estimator} fits one to each. "
                f"Use control_variate, or {inner.name} alone."
            )
        return inner.misfit(model, prior, estimator)

    def single(self) -> Scheme:
        """The wrapped scheme, once `misfit` has passed it."""
        assert isinstance(self.scheme, Scheme)
        return self.scheme


def share_seen_by_batches(span: float) -> float:
    """The share of an average's variance that batch means show, if each batch lasts `span` relaxation times.

    Batches shorter than the chain's memory understate that variance.
    """
    return 1 + math.expm1(-span) / span


def richardson(scheme: Scheme, levels: int) -> tuple[float, ...]:
    """Weights on steps h, h / 2, ... that sum to 1 and cancel the first levels - 1 powers of h in the bias."""
    return cancelling(tuple(scheme.order(k) for k in range(levels - 1)))


@cache
def cancelling(powers: tuple[int, ...]) -> tuple[float, ...]:
    """Weights on steps h, h / 2, ... that sum to 1 and cancel these powers of h."""
    weights = np.ones(1)
    for power in powers:
        weights = np.convolve(weights, [-1.0, 2.0**power]) / (2.0**power - 1)
    return tuple(weights.tolist())
