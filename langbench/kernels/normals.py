"""Standard normal draws in bulk, several times faster than NumPy's because the loop vectorises."""

import math

import numpy as np

from langbench.kernels.compiler import compiled
from langbench.kernels.vmath import from_bits, horner, log, to_bits
from langbench.parts.base import Array

GOLDEN, _MIX_1, _MIX_2 = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ONE = np.float64(1.0).view(np.uint64)
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(9))


def normals(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """Independent standard normals, by the Box-Muller transform of a SplitMix64 stream that `rng` seeds."""
    size = rows * columns
    draws = np.empty(size + size % 2)
    _fill(rng.bit_generator.random_raw(), draws)
    return draws[:size].reshape(rows, columns)


def mix(z: np.uint64) -> np.uint64:
    """SplitMix64's output for a state, which goes up by `GOLDEN` each time."""
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return z ^ (z >> np.uint64(31))


def _between_one_and_two(bits: np.uint64) -> float:
    return from_bits(np.int64((bits >> np.uint64(12)) | _ONE))


@compiled("void(uint64, float64[::1])")
def _fill(seed: np.uint64, out: Array) -> None:
    """Fill `out`, whose length must be even. Several short loops overlap their iterations better than one long one."""
    half = out.size // 2
    first, second = out[:half], out[half:]
    for i in range(out.size):
        out[i] = from_bits(np.int64(mix(seed + np.uint64(i) * GOLDEN)))
    for i in range(half):
        first[i] = -2 * log(2 - _between_one_and_two(np.uint64(to_bits(first[i]))))
    for i in range(half):
        bits = np.uint64(to_bits(second[i]))
        # An angle within 45 degrees of an axis, where short series serve; two spare bits pick the axis.
        angle = (_between_one_and_two(bits) - 1.5) * (math.pi / 2)
        radius = from_bits(to_bits(math.sqrt(first[i])) ^ np.int64(bits << np.uint64(63)))
        x, y = radius * horner(_COSINE, angle * angle), radius * angle * horner(_SINE, angle * angle)
        swap = (bits & np.uint64(2)) != 0
        first[i], second[i] = (y if swap else x), (x if swap else y)
