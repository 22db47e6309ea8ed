"""Moments and quantiles from draws that are already of the right law: a density's exact draws, or a user's."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from langbench.ensemble.values import listed, with_doubts, with_exact_constants
from langbench.parts.base import Array
from langbench.parts.density import Density
from langbench.parts.truth import Quantiles, Truth
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior

_BATCHES = 64
_MOST_DRAWS, _MOST_NUMBERS = 2**22, 2**27
_MOST_HELD_DRAWS, _MOST_HELD_NUMBERS = 2**18, 2**24
_UNSETTLED = 0.25
"""A variance with this relative error rests on a handful of all the draws, as it does where there is no mean."""


def exact_draws(posterior: Posterior, observed: Observed) -> Truth | None:
    """Estimate the moments from the density's own draws, or return None if it makes none."""
    density, rng = posterior.model, np.random.default_rng(3)
    if not isinstance(density, Density) or density.draw(rng, 1, posterior.data) is None:
        return None
    count = min(_MOST_DRAWS if density.compiled else 2**17, _MOST_NUMBERS // posterior.p) // _BATCHES
    batches = (observed(np.asarray(density.draw(rng, count, posterior.data))) for _ in range(_BATCHES))
    truth = with_exact_constants(batch_moments(batches, "exact draws"))
    names, heavy = observed.observable.names(posterior.names), truth.variance_error > _UNSETTLED * truth.variance
    if heavy.any():
        truth = replace(
            truth, method=f"exact draws, but the moments of {listed(names, heavy)} did not settle and may not exist"
        )
    return with_doubts(truth, names, heavy, np.full(len(names), np.isinf(truth.m4)), count * _BATCHES)


def drawn_quantiles(posterior: Posterior) -> Quantiles | None:
    """Estimate the quantiles from the density's own draws, or return None if it makes none."""
    density, rng = posterior.model, np.random.default_rng([3, 1])
    if not isinstance(density, Density) or density.draw(rng, 1, posterior.data) is None:
        return None
    count = draws_for_quantiles(posterior)
    return Quantiles.from_draws(posterior.values(np.asarray(density.draw(rng, count, posterior.data))))


def draws_for_quantiles(posterior: Posterior) -> int:
    """How many draws to hold at once: quantiles, unlike moments, cannot be summed batch by batch."""
    return min(_MOST_HELD_DRAWS, _MOST_HELD_NUMBERS // max(posterior.p, len(posterior.names)))


def batch_moments(batches: Iterable[Array], method: str) -> Truth:
    """Estimate moments from independent batches of about equal size. Errors come from the batches' spread."""
    centre, counts, means, fourth = None, [], [], 0.0
    for rows in batches:
        centre = rows.mean(axis=0) if centre is None else centre
        counts.append(len(rows))
        means.append([(rows - centre).mean(axis=0), ((rows - centre) ** 2).mean(axis=0)])
        fourth += float(((rows**2).sum(axis=1) ** 2).sum())
    each, total = np.array(means), sum(counts)
    first, second = np.average(each, axis=0, weights=counts)
    each[:, 1] -= 2 * first * each[:, 0]
    error, variance_error = each.std(axis=0, ddof=1) / np.sqrt(len(each))
    variance = np.maximum(second - first**2, 0.0) * total / (total - 1)
    return Truth(centre + first, variance, error, variance_error, method, fourth / total)
