"""Rank-normalised R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021).

They equal ArviZ's, which a test checks. To import ArviZ would double the time of a small job.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from langbench.parts.base import Array

_TAILS = (0.05, 0.95)
_BLOM = 3 / 8
"""The offset of ranks whose normal quantiles are nearest to the expected order statistics."""
_LEAST_DRAWS = 4


def r_hat_and_sizes(draws: Array) -> tuple[float, float, float]:
    """The R-hat, bulk ESS and tail ESS of one value's draws, by chain and draw. NaN if the chains are too short."""
    if draws.shape[1] < _LEAST_DRAWS:
        return math.nan, math.nan, math.nan
    half = draws.shape[1] // 2
    halves = np.vstack([draws[:, :half], draws[:, -half:]])
    scores, folded = _normal_scores(halves), _normal_scores(np.abs(halves - np.median(halves)))
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = max(_r_hat(scores), _r_hat(folded)) if len(draws) > 1 else math.nan
    tail = min(_effective_size(halves <= point) for point in np.quantile(draws, _TAILS))
    return r_hat, _effective_size(scores), tail


def _normal_scores(chains: Array) -> Array:
    """The normal quantile of each draw's rank. Ties share their mean rank."""
    order = np.argsort(chains, axis=None)
    ordered, scores = chains.ravel()[order], np.empty(chains.size)
    places = np.searchsorted(ordered, ordered, "left") + np.searchsorted(ordered, ordered, "right") - 1
    scores[order] = _quantiles_of_ranks(chains.size)[places]
    return scores.reshape(chains.shape)


@lru_cache(maxsize=2)
def _quantiles_of_ranks(count: int) -> Array:
    """For the ranks 1, 1.5, 2 and so on up to `count`."""
    levels = (1 + np.arange(count) / 2 - _BLOM) / (count + 1 - 2 * _BLOM)
    lower = np.fromiter(map(NormalDist().inv_cdf, levels.tolist()), float)
    return np.concatenate([lower, -lower[-2::-1]])


def _r_hat(chains: Array) -> float:
    between, within = chains.mean(axis=1).var(ddof=1), chains.var(axis=1, ddof=1).mean()
    return float(np.sqrt(between / within + 1 - 1 / chains.shape[1]))


def _effective_size(chains: Array) -> float:
    """By Geyer's initial monotone sequence, as Stan sums it."""
    if chains.min() == chains.max():
        return chains.size
    length, means = chains.shape[1], chains.mean(axis=1)
    padded = 1 << (2 * length - 1).bit_length()
    power = (np.abs(np.fft.rfft(chains - means[:, None], padded)) ** 2).mean(axis=0)
    covariances = np.fft.irfft(power)[:length] / length
    within, total = covariances[0] * length / (length - 1), covariances[0] + means.var(ddof=1)
    correlations = 1 - (within - covariances) / total
    correlations[0] = 1
    count = max((length - 1) // 2, 1)
    pairs = correlations[: 2 * count].reshape(count, 2).sum(axis=1)
    end = int(np.argmax(np.append(pairs[:-1] <= 0, True)))
    # Half of the next pair counts too, which steadies the estimate for antithetic chains.
    last = correlations[2 * end] if pairs[end] >= 0 else max(correlations[2 * end], 0)
    time = 2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + last
    return chains.size / max(time, 1 / math.log10(chains.size))
