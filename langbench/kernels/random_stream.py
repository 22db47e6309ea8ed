"""The random numbers that a transition draws for itself, inside its compiled step.

It asks for a few at a time, where no loop vectorises, so its normals come from a ziggurat (Marsaglia and Tsang, 2000).
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from langbench.kernels.normals import GOLDEN, mix
from langbench.kernels.program import Program
from langbench.parts.base import Array

_LAYERS = 1024
_TAIL = 4.038849846109505
"""Where the tail begins, if so many layers of equal area are to end exactly at the density's peak."""


class _Stream(NamedTuple):
    seed: Array
    """The state of a SplitMix64 stream."""
    edges: Array


def random_stream(rng: np.random.Generator) -> Program:
    """A `Random`, seeded from `rng`."""
    seed = np.array([rng.bit_generator.random_raw()], dtype=np.uint64)
    return Program({"normals": _normals, "uniform": _uniform}, _Stream(seed, layer_edges()))


@cache
def layer_edges() -> Array:
    """The half-width of each layer under exp(-x^2/2), from the bottom. The first is widened by the tail's area."""
    height = _height(_TAIL)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        edges.append(math.sqrt(-2 * math.log(_height(edges[-1]) + area / edges[-1])))
    return np.array([*edges, 0.0])


def _height(x: float) -> float:
    return math.exp(-x * x / 2)


def _normals(_: Array, stream: _Stream, out: Array) -> None:
    seed, edges, j = stream.seed[0], stream.edges, np.uint64(0)
    while j < np.uint64(out.size):
        seed += GOLDEN
        bits = mix(seed)
        layer = bits & np.uint64(_LAYERS - 1)
        outer, inner = edges[layer], edges[layer + np.uint64(1)]
        x = (np.int64(bits) >> 11) * 2.0**-52 * outer
        if abs(x) >= inner:  # One draw in 230 is not plainly under the curve.
            stream.seed[0] = seed
            x = _in_the_wedge(stream, x, inner, outer) if layer else math.copysign(_in_the_tail(stream), x)
            seed = stream.seed[0]
            if math.isnan(x):
                continue
        out[j] = x
        j += np.uint64(1)
    stream.seed[0] = seed


def _in_the_wedge(stream: _Stream, x: float, inner: float, outer: float) -> float:
    """x, if a random height within its layer is under the curve, and otherwise NaN."""
    floor = _height(outer)
    return x if floor + _uniform(stream.edges, stream) * (_height(inner) - floor) < _height(x) else math.nan


def _in_the_tail(stream: _Stream) -> float:
    while True:
        beyond = -math.log(_uniform(stream.edges, stream)) / _TAIL
        if _uniform(stream.edges, stream) < _height(beyond):
            return _TAIL + beyond


def _uniform(_: Array, stream: _Stream) -> float:
    """Strictly between 0 and 1."""
    stream.seed[0] += GOLDEN
    return (np.int64(mix(stream.seed[0]) >> np.uint64(12)) + 0.5) * 2.0**-52
