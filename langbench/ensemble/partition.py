"""Shares a posterior out among its modes, so that each can be sampled and weighed by itself.

Mode k gets the density times w_k q_k / sum_j w_j q_j, for laws q and weights w that roughly fit the modes. The shares
add up to the posterior however poor the fit, so no mass is counted twice where chains can cross between modes, or
where one mode was taken for two.
"""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from langbench.ensemble.masses import Student
from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.target.metric import Diagonal, LowRank, Metric
from langbench.target.posterior import Posterior


class _Laws(NamedTuple):
    """Law k's squared distance of y = x - centres[k] is diagonals[k] . y² + the sum of factors[i] (axes[i] . y)².

    The sum is over the rows i for which owners[i] is k.
    """

    centres: Array
    diagonals: Array
    axes: Array
    factors: Array
    owners: Array
    degrees: Array
    log_peaks: Array


class _Share(NamedTuple):
    inner: Program
    own: int
    laws: _Laws
    logs: Array
    squares: Array
    along: Array


def sharers(laws: Sequence[Student], log_weights: Sequence[float]) -> list[Callable[[Posterior], Posterior]]:
    """For each law, the function that gives its share of a posterior. That counts its work on the whole's meter."""
    centres, diagonals, axes, factors = zip(*(_quadratic_form(law.metric) for law in laws), strict=True)
    owners = np.repeat(np.arange(len(laws)), list(map(len, factors)))
    degrees = np.array([law.degrees for law in laws])
    peaks = np.add(log_weights, [law.log_density(centre) for law, centre in zip(laws, centres, strict=True)])
    rows = np.ascontiguousarray(np.vstack(axes))
    table = _Laws(np.array(centres), np.array(diagonals), rows, np.concatenate(factors), owners, degrees, peaks)
    return [partial(_share, table, k) for k in range(len(laws))]


def _share(laws: _Laws, own: int, posterior: Posterior) -> Posterior:
    part, count = copy.copy(posterior), len(laws.centres)
    data = _Share(posterior.program, own, laws, np.empty(count), np.empty(count), np.empty(len(laws.axes)))
    part.program = Program({"potential": _potential, "potential_and_gradient": _potential_and_gradient}, data)
    return part


def _quadratic_form(metric: Metric) -> tuple[Array, Array, Array, Array]:
    if isinstance(metric, Diagonal):
        return metric.centre, metric.scales**-2, np.empty((0, metric.centre.size)), np.empty(0)
    if isinstance(metric, LowRank):
        return metric.centre, metric.scales**-2, metric.axes / metric.scales, metric.stretches**-2 - 1
    return metric.centre, np.zeros_like(metric.centre), metric.inverse, np.ones_like(metric.centre)  # type: ignore[attr-defined]


def _fill_log_shares(x: Array, data: _Share) -> None:
    laws, logs, squares = data.laws, data.logs, data.squares
    for k in range(logs.size):
        square = 0.0
        for j in range(x.size):
            square += laws.diagonals[k, j] * (x[j] - laws.centres[k, j]) ** 2
        squares[k] = square
    for i in range(laws.owners.size):
        k, along = laws.owners[i], 0.0
        for j in range(x.size):
            along += laws.axes[i, j] * (x[j] - laws.centres[k, j])
        data.along[i] = along
        squares[k] += laws.factors[i] * along**2
    for k in range(logs.size):
        logs[k] = laws.log_peaks[k] - (laws.degrees[k] + x.size) / 2 * np.log1p(squares[k] / laws.degrees[k])
    top, total = logs.max(), 0.0
    for k in range(logs.size):
        total += math.exp(logs[k] - top)
    logs -= top + math.log(total)


def _potential(x: Array, data: _Share) -> float:
    _fill_log_shares(x, data)
    return data.inner.potential(x) - data.logs[data.own]


def _potential_and_gradient(x: Array, data: _Share, out: Array) -> float:
    _fill_log_shares(x, data)
    laws = data.laws
    potential = data.inner.potential_and_gradient(x, out) - data.logs[data.own]
    for k in range(data.logs.size):
        excess = (k == data.own) - math.exp(data.logs[k])
        if abs(excess) > 1e-12:  # Within a mode that lies well apart, the share is constant.
            pull = excess * (laws.degrees[k] + x.size) / (laws.degrees[k] + data.squares[k])
            for j in range(x.size):
                out[j] += pull * laws.diagonals[k, j] * (x[j] - laws.centres[k, j])
            for i in range(laws.owners.size):
                if laws.owners[i] == k:
                    for j in range(x.size):
                        out[j] += pull * laws.factors[i] * data.along[i] * laws.axes[i, j]
    return potential
