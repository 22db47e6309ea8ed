"""The random numbers that a transition draws for itself, inside its compiled step."""

from typing import NamedTuple

import numpy as np

from langbench.kernels.normals import fill_normals, next_seed, open_uniform
from langbench.kernels.program import Program
from langbench.parts.base import Array

_BUFFER_SIZE = 512


class _Stream(NamedTuple):
    seed: Array
    used: Array
    buffer: Array
    """Normals are made many at a time, since only that loop vectorises."""


def random_stream(rng: np.random.Generator) -> Program:
    """A `Random`, seeded from `rng`."""
    seed = np.array([rng.bit_generator.random_raw()], dtype=np.uint64)
    stream = _Stream(seed, np.array([_BUFFER_SIZE]), np.empty(_BUFFER_SIZE))
    return Program({"normals": _normals, "uniform": _uniform}, stream)


def _normals(_: Array, stream: _Stream, out: Array) -> None:
    done = 0
    while done < out.size:
        if stream.used[0] == _BUFFER_SIZE:
            fill_normals(next_seed(stream.seed), stream.buffer)
            stream.used[0] = 0
        count = min(out.size - done, _BUFFER_SIZE - stream.used[0])
        source, destination = stream.buffer[stream.used[0] :], out[done:]
        for j in range(count):
            destination[j] = source[j]
        stream.used[0] += count
        done += count


def _uniform(_: Array, stream: _Stream) -> float:
    return open_uniform(next_seed(stream.seed))
