"""Advances coupled chains of an integrator: a scheme with a fixed cost, which is fed its noise."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from langbench.chains.blocks import Block, block_gradients, block_rows
from langbench.chains.tally import Tally
from langbench.errors import Diverged, Uncoupled
from langbench.kernels.compiler import compiled
from langbench.kernels.native import float_or_zero
from langbench.kernels.normals import normals
from langbench.kernels.program import Program
from langbench.parts.base import Array
from langbench.parts.potential import Kernel
from langbench.parts.scheme import Scheme, State
from langbench.target.metric import Metric
from langbench.target.posterior import Posterior

Binder = Callable[[float], tuple[Program, Any]]
"""Maps a step size to the posterior that a chain moves on, and its kernel's constants."""


class Integrators:
    """Chains at step, step / 2, step / 4, ... that share a start and a Brownian path. Steps count the coarsest's."""

    trapezoid = True

    def __init__(
        self,
        posterior: Posterior,
        metric: Metric,
        tally: Tally,
        scheme: Scheme,
        bind: Binder,
        steps: list[float],
        start: Array,
        rng: np.random.Generator,
        gradients: bool,
    ) -> None:
        self.posterior, self.metric, self.tally = posterior, metric, tally
        self._meter, self._rng = posterior.meter, rng
        self.scheme, self._noise = scheme, scheme.noise()
        self.p, self.levels, self.step, self.steps = posterior.p, len(steps), steps[0], 0
        self.cost = scheme.cost(posterior.n) * (2**self.levels - 1)
        self.width = self._noise.width(posterior.p)
        rows = min(block_rows(self.width), block_gradients(posterior, scheme.compiled)) >> (self.levels - 1)
        self.most_steps = max(1, int(min(rows, self._meter.remaining / self.cost)))
        self._chains = [
            _Chain(scheme, posterior, step, *bind(step), self.most_steps << level, gradients)
            for level, step in enumerate(steps)
        ]
        self.first = self._chains[0]
        self._begin(start)

    def _begin(self, z: Array) -> None:
        self._meter.require(self.cost)
        first = self.first
        first.buffer[:] = 0.0
        first.state.x[:] = z
        self.scheme.begin(first.posterior, first.state, self._rng)
        for chain in self._chains[1:]:
            chain.buffer[:] = first.buffer

    def move_to(self, x: Array) -> None:
        self._begin(self.metric.to_z(self.posterior.point(x)))

    def affordable(self, gradients: float) -> int:
        """The whole steps that so many gradients pay for."""
        return max(0, math.floor(gradients / self.cost * (1 - 1e-15 * (self.cost % 1 != 0))))

    @property
    def travelled(self) -> float:
        return self.steps

    def can_step(self) -> bool:
        return self._meter.remaining >= self.cost * (1 - 1e-12)

    def skip(self, length: int) -> None:
        for _ in self._advance(length):
            pass

    def acceptance(self, length: int) -> float:
        """Advance, and return the share of the steps that moved."""
        return sum(_moves(self.first.positions[: times.size + 1]) for _, times in self._advance(length)) / length

    def blocks(self, length: int, batches: int) -> Iterator[Block]:
        metric, gradient_at = self.metric, self.scheme.gradient_at
        edges = [self.steps + length * batch // batches for batch in range(batches + 1)]
        for level, times in self._advance(length):
            chain, count, cuts = self._chains[level], times.size, []
            for batch in range(bisect_right(edges, self.steps) - 1, batches):
                low, high = max(edges[batch] - self.steps, 0) << level, (edges[batch + 1] - self.steps) << level
                if low >= count:
                    break
                cuts.append((batch, low, high))
            if not self.scheme.orders:
                self.tally.add(count, _moves(chain.positions[: count + 1]))
            positions = metric.path_to_x(chain.positions[: count + 1])
            points = gradients = chain.gradients
            if len(gradients):
                gradients = metric.gradient_to_x(chain.gradients[:count])
                points = positions[:-1] if gradient_at == "start" else positions[1:]
                points = metric.path_to_x(chain.points[:count]) if gradient_at == "y" else points
            yield Block(level, positions, times, points, gradients, cuts)

    def next_block(self, steps: int) -> Block | None:
        if not (count := self.affordable(min(self._meter.remaining, (min(steps, self.most_steps) + 0.5) * self.cost))):
            return None
        (block,) = self.blocks(count, 1)
        return block._replace(even=bool((block.times == self.step).all()))

    def positions(self) -> Array:
        return self.metric.to_x(np.array([chain.state.x for chain in self._chains]))

    def states(self) -> list[Array]:
        return [chain.buffer for chain in self._chains]

    def draw_noise(self, steps: int) -> Array:
        return self._noise.shape(normals(self._rng, steps, self.width), self._rng)

    def _advance(self, steps: int) -> Iterator[tuple[int, Array]]:
        """Advance each chain through each block, and yield its level and times before its path is overwritten."""
        meter, scheme, finest = self._meter, self.scheme, self.levels - 1
        for done in range(0, steps, self.most_steps):
            count = min(self.most_steps, steps - done)
            meter.require(count * self.cost * (1 - 1e-12))
            allowed = (meter.spent + count * self.cost) * (1 + 1e-12)
            noise = self.draw_noise(count << finest)
            for level in range(finest, -1, -1):
                chain = self._chains[level]
                if noise.shape != (count << level, self.width):
                    raise ValueError(f"the noise of {scheme.name} does not have the width that it declares")
                sizes, times = scheme.schedule(chain.step, self.steps << level, count << level), chain.times
                outcome = chain.program.execute(noise.ravel(), sizes, sizes)
                if outcome == NOT_FINITE:
                    raise Diverged(f"{scheme.name} at step {chain.step:.4g} left the finite numbers")
                if outcome == OWN_TIMES and finest:
                    raise Uncoupled(
                        f"the steps of {scheme.name} depend on its state, so its chains cannot share a Brownian path. "
                        f"Use {scheme.name} alone."
                    )
                yield level, times[: sizes.size]
                if level:
                    noise = self._noise.merge(noise[0::2], noise[1::2], chain.step, self._rng)
            if meter.spent > allowed:
                declared = scheme.cost(self.posterior.n)
                raise RuntimeError(f"a step of {scheme.name} takes more gradients than its `cost` of {declared:g}")
            self.steps += count


class _Chain:
    """One chain's state, and room for one block of its path."""

    def __init__(
        self,
        scheme: Scheme,
        target: Posterior,
        step: float,
        posterior: Program,
        constants: Any,
        rows: int,
        gradients: bool,
    ) -> None:
        self.step, self.posterior, p = step, posterior, target.p
        edge = (4 + scheme.scratch) * p
        self.buffer = np.zeros(edge + scheme.memory_size(target.n, p))
        vectors = self.buffer[:edge].reshape(-1, p)
        self.state = State(vectors[0], vectors[1], vectors[2], vectors[3], vectors[4:], self.buffer[edge:])
        self.positions, self.times = np.empty((rows + 1, p)), np.empty(rows)
        self.gradients = np.empty((rows * gradients, p))
        self.points = np.empty((rows * (gradients and scheme.gradient_at == "y"), p))
        data = (posterior, self.state, constants, self.positions, self.times, self.points, self.gradients)
        self.program = Program({"execute": _loop(scheme.update, bool(scheme.orders))}, data, scheme.compiled)


NOT_FINITE, FIXED_TIMES, OWN_TIMES = 0.0, 1.0, 2.0


@lru_cache(maxsize=256)
def _loop(update: Kernel, discretises: bool) -> Kernel:
    def loop(noise: Array, data: Any, sizes: Array, _: Array) -> float:
        posterior, state, constants, positions, times, points, gradients = data
        width, outcome = noise.size // sizes.size, FIXED_TIMES
        record(state.x, positions, 0)
        for k in range(sizes.size):
            moved = float_or_zero(update(posterior, state, noise[k * width : (k + 1) * width], sizes[k], constants))
            times[k] = sizes[k]
            if discretises and moved > 0 and moved != sizes[k]:
                times[k], outcome = moved, OWN_TIMES
            record(state.x, positions, k + 1)
            if len(gradients):
                record(state.g, gradients, k)
                if len(points):
                    record(state.y, points, k)
        return outcome if is_finite(state.x) else NOT_FINITE

    return loop


def record(vector: Array, rows: Array, k: int) -> None:
    for j in range(vector.size):
        rows[k, j] = vector[j]


def is_finite(vector: Array) -> bool:
    """Whether every entry, and its square, is finite."""
    finite = True
    for j in range(vector.size):
        finite &= abs(vector[j]) < 1e153
    return finite


@compiled("int64(float64[:, ::1])")
def _moves(positions: Array) -> int:
    moves = 0
    for k in range(1, len(positions)):
        for j in range(positions.shape[1]):
            if positions[k, j] != positions[k - 1, j]:
                moves += 1
                break
    return moves
