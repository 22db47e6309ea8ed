"""Draws from a path that waits at each point for a time of its own."""

import math

import numpy as np

from langbench.chains.blocks import Block
from langbench.parts.base import Array

_STATISTICS = {"lp": (0, -1.0), "acceptance_rate": (1, 1.0), "energy": (3, 1.0)}
"""ArviZ's names, each with its row of `Block.moves` and its sign."""


class Instants:
    """Evenly spaced instants. They begin half a spacing in, so that rounding never decides between equal steps."""

    def __init__(self, spacing: float) -> None:
        self.spacing, self.wait = spacing, spacing / 2

    def count(self, time: float) -> int:
        """How many of them the next stretch of this duration holds."""
        return max(0, math.ceil((time - self.wait) / self.spacing))

    def during(self, times: Array) -> Array:
        """Pass over the next steps, and give the index of the step at each instant among them."""
        ends = np.cumsum(times)
        count = self.count(ends[-1])
        due = self.wait + self.spacing * np.arange(count)
        self.wait += count * self.spacing - ends[-1]
        return np.searchsorted(ends, due, "right").clip(max=len(ends) - 1)


class Thinned:
    """Draws that are evenly spaced in time, by default a step apart. Past `most` of them, the spacing doubles."""

    def __init__(self, most: float = math.inf, spacing: float | None = None) -> None:
        self._most, self._instants = most, None if spacing is None else Instants(spacing)
        self._rows: list[Array] = []
        """Each draw's position, the divergences before it, and the four numbers of the move that left it."""
        self.count, self._divergences = 0, 0.0

    def add(self, block: Block) -> None:
        times = block.times
        instants = self._instants = self._instants or Instants(float(times.mean()))
        while self.count + instants.count(times.sum()) > self._most:
            instants.wait += instants.spacing * (self.count % 2)
            instants.spacing *= 2
            self._rows, self.count = [np.concatenate(self._rows)[::2]] if self._rows else [], (self.count + 1) // 2
        due = instants.during(times)
        moves = np.full((4, times.size), math.nan) if block.moves is None else block.moves
        so_far = self._divergences + np.cumsum(np.append(0.0, moves[2] > 0))
        self._rows.append(np.column_stack([block.positions[due], so_far[due], moves[:, due].T]))
        self.count, self._divergences = self.count + due.size, so_far[-1]

    def draws(self, count: int | None = None) -> tuple[Array, Array, dict[str, Array]]:
        """The first `count` positions, the divergences on the way to each, and the sampler's statistics by name."""
        rows = np.concatenate(self._rows)[:count]
        positions, before, moves = rows[:, :-5], rows[:, -5], rows[:, -4:].T
        divergences = np.diff(np.append(before[:-1], self._divergences), prepend=0).astype(int)
        statistics = {name: sign * moves[row] for name, (row, sign) in _STATISTICS.items()}
        return positions, divergences, {name: found for name, found in statistics.items() if np.isfinite(found).any()}
