"""The tests that chains must pass before they are believed (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langbench.ensemble.mixing import r_hat_and_sizes
from langbench.ensemble.values import ROUNDING
from langbench.parts.base import Array
from langbench.wording import shorten

MOST_R_HAT = 1.01
LEAST_ESS = 400
MOST_DIVERGENT = 5e-4
"""The largest share of the steps that may diverge, give or take two standard errors."""
_LARGEST = 1e300
"""An infinite draw keeps its rank at this size."""


@dataclass(frozen=True)
class Diagnostics:
    """One entry for each named value. A value that never varies has an R-hat of 1 and every draw as its ESS.

    One that is ever NaN has NaN for each.
    """

    names: Sequence[str]
    r_hat: Array
    ess_bulk: Array
    ess_tail: Array

    def objection(self) -> str | None:
        """Why the chains cannot be believed; None if they pass."""
        worst = int(np.nan_to_num(self.r_hat).argmax())
        ess = np.nan_to_num(np.minimum(self.ess_bulk, self.ess_tail), nan=np.inf)
        if self.r_hat[worst] >= MOST_R_HAT:
            return (
                f"the chains disagree about {shorten(self.names[worst])}: its R-hat is {self.r_hat[worst]:.3f}, and "
                f"must be under {MOST_R_HAT}. The density may have several modes, or be too hard for these chains"
            )
        if ess.min() < LEAST_ESS:
            return (
                f"the chains mix too slowly: the effective sample size of {shorten(self.names[int(ess.argmin())])} "
                f"is {ess.min():.0f}, and must be {LEAST_ESS}"
            )
        return None


def diagnose(draws: Array, names: Sequence[str]) -> Diagnostics:
    """Compute rank-normalised R-hat and effective sample sizes.

    Parameters
    ----------
    draws : ndarray
        Of shape (chains, draws, values), with two chains or more.
    names : sequence of str
        Those of the values.

    Returns
    -------
    Diagnostics
        Its `r_hat`, `ess_bulk` and `ess_tail` have an entry for each value.
    """
    series = draws.transpose(2, 0, 1).clip(-_LARGEST, _LARGEST)
    count, ranges = series[0].size, np.ptp(series, axis=(1, 2))
    varies = ranges > ROUNDING * np.abs(series[:, 0, 0])
    r_hat = np.where(np.isnan(ranges), np.nan, 1.0)
    bulk, tail = count * r_hat, count * r_hat
    if varies.any():
        found = np.array([r_hat_and_sizes(series[j]) for j in np.flatnonzero(varies)]).T
        r_hat[varies] = np.nan_to_num(found[0], nan=np.inf, posinf=np.inf)
        bulk[varies], tail[varies] = np.nan_to_num(found[1]), np.nan_to_num(found[2], nan=count)
    return Diagnostics(names, r_hat, bulk, tail)


def too_divergent(divergences: int, steps: int) -> str | None:
    """Test a count of divergences.

    Parameters
    ----------
    divergences, steps : int
        How many steps diverged after the warm-up, and how many were taken.

    Returns
    -------
    str or None
        Why so many rule out an answer; None if they do not.
    """
    if divergences <= (expected := MOST_DIVERGENT * steps) + 2 * expected**0.5:
        return None
    return (
        f"{divergences:,} of {steps:,} steps diverged, so the chains miss a part of the density, such as a funnel's "
        "neck. Another parameterisation may help"
    )
