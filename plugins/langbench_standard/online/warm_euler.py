"""The baseline that keeps only the chain's position."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from langbench.plugin import Array, Feed, Model, Online, Prior, find_bulk, prior_gradient, row_gradient
from langbench_standard.online.restart import as_matrix

_RETUNE = 1.25
"""The step is tuned again whenever the rows have grown this many times."""


class _Chain(NamedTuple):
    x: Array
    total: Array
    noise: Array
    work: Array
    root: Array
    """The preconditioner's lower triangular root, times the root of the step."""
    seen: Any


class WarmEuler(Online):
    """At each arrival, `steps` preconditioned Euler steps on all the rows from where the last ended, and their average.

    Its sd is that of the Gaussian approximation, scaled by the number of rows since the step was tuned. It cannot
    measure its own error, so it calls no answer reliable.
    """

    name = "warm_euler"
    steps: Annotated[int, Field(ge=1, le=10**6)] = 16

    def misfit(self, model: Model, prior: Prior) -> str | None:
        if model.kernels().add_term:
            return None
        return f"{self.name} needs the gradient of each observation; the model {model} gives only their sum."

    def follow(self, feed: Feed) -> Iterator[tuple[Array, Array]]:
        p, n, tuned_at = feed.p, feed.first - 1, 0
        chain = _Chain(
            np.empty(p), np.empty(p), np.empty((self.steps, p)), np.empty((2, p)), np.empty((p, p)), np.zeros(1, int)
        )
        advance = feed.bind(_advance, chain)
        while True:
            while n < feed.n:
                n += 1
                if n > _RETUNE * tuned_at:
                    bulk = find_bulk(feed.posterior(n))
                    if not tuned_at:
                        chain.x[:] = bulk.centre
                    root, tuned_at = as_matrix(bulk.root), n
                chain.root[:], chain.seen[0] = root * math.sqrt(tuned_at / (n * np.clip(bulk.steepest, 1, 1e300))), n
                feed.rng.standard_normal(out=chain.noise)
                advance()
            yield chain.total / self.steps, np.linalg.norm(root, axis=1) * math.sqrt(tuned_at / n)


def _advance(terms: Any, rows: Array, chain: _Chain) -> float:
    x, g, one, root = chain.x, chain.work[0], chain.work[1], chain.root
    chain.total[:] = 0.0
    for k in range(len(chain.noise)):
        prior_gradient(terms, x, g)
        for i in range(chain.seen[0]):
            row_gradient(terms, x, rows[i], one)
            for j in range(x.size):
                g[j] += one[j]
        for j in range(x.size):
            one[j] = math.sqrt(2.0) * chain.noise[k, j]
            for m in range(j, x.size):
                one[j] -= root[m, j] * g[m]
            for m in range(j + 1):
                x[j] += root[j, m] * one[m]
            chain.total[j] += x[j]
    return 0.0
