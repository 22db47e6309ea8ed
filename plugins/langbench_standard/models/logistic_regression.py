"""Logistic regression."""

from typing import ClassVar, NamedTuple

import numpy as np

from langbench.plugin import Array, InputError, Kernels, Prior, sigmoid, softplus
from langbench_standard.models.lanes import WIDTH, aligned, load, spread, store, total
from langbench_standard.models.regression import Regression, collinear, score, unit_columns

_GROUP = 4 * WIDTH
"""Observations in flight at once: four independent sums hide the latency of a multiply-add."""
_BLOCK_NUMBERS = 3200
"""Of the design in a block, so that the second pass over it reads the level-1 cache."""


class _Data(NamedTuple):
    blocks: Array
    """Blocks by p by observations: the covariates, negated where y = 1, and padded with zeros."""
    scores: Array
    sums: Array
    padding: int


class LogisticRegression(Regression):
    """P(y = 1) = sigmoid(a . theta)"""

    name = "logistic_regression"
    binary: ClassVar[bool] = True

    def kernels(self) -> Kernels:
        return Kernels(_value, _slope, _both, _curvature, _add_term)

    def prepare(self, data: Array) -> _Data:
        n, p = len(data), data.shape[1] - 1
        size = _GROUP * int(np.clip(min(_BLOCK_NUMBERS // (p * _GROUP), -(-n // _GROUP)), 1, 4))
        padded = np.vstack([_signed(data), np.zeros((-n % size, p))])
        blocks = aligned(padded.reshape(-1, size, p).transpose(0, 2, 1))
        return _Data(blocks, aligned(np.zeros((2, size))), aligned(np.zeros((p, WIDTH))), -n % size)

    def check_data(self, data: Array, prior: Prior) -> None:
        if (others := np.flatnonzero((data[:, -1] != 0) & (data[:, -1] != 1))).size:
            raise InputError(
                f"{self.name} needs a response of 0 or 1, but observation {others[0] + 1} has "
                f"{data[others[0], -1]:g}. The response is the last column unless `response` names another."
            )
        super().check_data(data, prior)
        if not prior.proper and _separated(_signed(data)):
            raise InputError(
                f"the posterior of {self.name} is improper under the {prior.name} prior: the data are separated "
                "(a plane divides the 0s from the 1s). Use a proper prior such as gaussian."
            )

    def simulate(self, rng: np.random.Generator, theta: Array, n: int) -> Array:
        design = rng.standard_normal((n, len(theta)))
        return np.column_stack([design, rng.random(n) < sigmoid(design @ theta)])

    def curvature_bounds(self, data: Array) -> tuple[float, float]:
        return 0.0, np.linalg.eigvalsh(data[:, :-1].T @ data[:, :-1])[-1] / 4


def _signed(data: Array) -> Array:
    """Rows s such that an observation's term is softplus(s . theta)."""
    return data[:, :-1] * (1 - 2 * data[:, -1:])


def _separated(signed: Array) -> bool:
    """Whether some direction lowers a term and raises none, by linear programming."""
    from scipy.optimize import linprog

    sample = signed[:: max(1, len(signed) // (50 * signed.shape[1]))]
    if len(sample) < len(signed) and not collinear(sample) and not _separated(sample):
        return False
    rows = np.linalg.qr(unit_columns(signed))[0] * np.sqrt(len(signed))
    return linprog(rows.sum(axis=0), rows, np.zeros(len(rows)), bounds=(-1, 1)).fun < -1e-4


def _score(theta: Array, block: Array, scores: Array) -> None:
    for i in range(0, scores.size, _GROUP):
        a = b = c = d = spread(0.0)
        for j in range(theta.size):
            column, t = block[j], theta[j]
            a = a + load(column, i) * t
            b = b + load(column, i + WIDTH) * t
            c = c + load(column, i + 2 * WIDTH) * t
            d = d + load(column, i + 3 * WIDTH) * t
        store(scores, i, a)
        store(scores, i + WIDTH, b)
        store(scores, i + 2 * WIDTH, c)
        store(scores, i + 3 * WIDTH, d)


def _gather(block: Array, weights: Array, sums: Array) -> None:
    """Add each covariate's weighted sum, lane by lane."""
    for i in range(0, weights.size, _GROUP):
        a, b = load(weights, i), load(weights, i + WIDTH)
        c, d = load(weights, i + 2 * WIDTH), load(weights, i + 3 * WIDTH)
        for j in range(len(sums)):
            column = block[j]
            lanes = load(sums[j], 0) + load(column, i) * a + load(column, i + WIDTH) * b
            store(sums[j], 0, lanes + load(column, i + 2 * WIDTH) * c + load(column, i + 3 * WIDTH) * d)


def _sweep(theta: Array, data: _Data, out: Array, wants_value: bool, wants_slope: bool) -> float:
    scores, value = data.scores[0], -data.padding * np.log(2.0)
    data.sums[:] = 0.0
    for k in range(len(data.blocks)):
        _score(theta, data.blocks[k], scores)
        if wants_value:
            for i in range(scores.size):
                value += softplus(scores[i])
        if wants_slope:
            for i in range(scores.size):
                scores[i] = sigmoid(scores[i])
            _gather(data.blocks[k], scores, data.sums)
    if wants_slope:
        for j in range(theta.size):
            out[j] = total(load(data.sums[j], 0))
    return value


def _value(theta: Array, data: _Data) -> float:
    return _sweep(theta, data, data.scores[1], True, False)


def _slope(theta: Array, data: _Data, out: Array) -> None:
    _sweep(theta, data, out, False, True)


def _both(theta: Array, data: _Data, out: Array) -> float:
    return _sweep(theta, data, out, True, True)


def _curvature(theta: Array, data: _Data, out: Array) -> None:
    p, weights, weighted = theta.size, data.scores[0], data.scores[1]
    out[:] = 0.0
    for k in range(len(data.blocks)):
        block = data.blocks[k]
        _score(theta, block, weights)
        for i in range(weights.size):
            tail = sigmoid(-abs(weights[i]))
            weights[i] = tail * (1 - tail)
        for j in range(p):
            for i in range(weights.size):
                weighted[i] = weights[i] * block[j, i]
            data.sums[: j + 1] = 0.0
            _gather(block, weighted, data.sums[: j + 1])
            for m in range(j + 1):
                out[j * p + m] = out[m * p + j] = out[j * p + m] + total(load(data.sums[m], 0))


def _add_term(theta: Array, data: _Data, row: Array, weight: float, out: Array) -> None:
    sign = 1 - 2 * row[-1]
    factor = weight * sign * sigmoid(sign * score(theta, row))
    for j in range(theta.size):
        out[j] += factor * row[j]
