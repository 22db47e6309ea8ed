"""Whether the prior, rather than the data, decides an answer."""

import math
from collections.abc import Sequence

import numpy as np

from langbench.parts.base import Array
from langbench.parts.potential import Potential
from langbench.parts.prior import Prior
from langbench.wording import shorten

_MOST_SHARE = 0.5
_MOST_SHIFT = 2.0
"""The prior may move a mean by this many posterior sds without a warning."""


def prior_warning(
    model: Potential, prior: Prior, names: Sequence[str], mean: Array, sd: Array, covariance: Array
) -> str | None:
    """A warning if the prior gives most of some coordinate's precision, or moves its mean far.

    `covariance` approximates the posterior's, as a matrix or its diagonal.
    """
    loc, scale = model.prior_placement(prior, len(mean))
    reach = math.sqrt(3) * sd
    below, middle, above = (
        np.array([prior.du(z, prior.shape()) for z in ((point - loc) / scale).tolist()]) / scale
        for point in (mean - reach, mean, mean + reach)
    )
    share = (above - below) / (2 * reach) * sd**2
    # The derivative of the mean with respect to a power on the prior is minus Cov(theta, its potential).
    slope = (below + 4 * middle + above) / 6
    pull = covariance * slope if covariance.ndim == 1 else covariance @ slope
    shift = np.abs(pull) / (sd * np.maximum(1 - share, 1 - _MOST_SHARE))
    decided = np.flatnonzero((share > _MOST_SHARE) | (shift > _MOST_SHIFT))
    if not decided.size:
        return None
    worst = decided[np.argmax(shift[decided])]
    effect = f"moves the mean by about {shift[worst]:.0f} posterior sd"
    if share[worst] > _MOST_SHARE:
        effect = f"gives {min(share[worst], 1):.0%} of the posterior's precision"
    others = f" and {decided.size - 1} more" * (decided.size > 1)
    return (
        f"the prior {prior}, not the data, decides the answer for {shorten(names[worst])}{others}: it "
        f"{effect}. Unless you mean it to, give it a `loc` and a `scale` in the data's units."
    )
