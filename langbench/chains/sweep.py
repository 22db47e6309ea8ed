"""Steps many chains in turn, in compiled code, with a kernel of the method's own between the rounds."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from langbench.chains.blocks import block_gradients
from langbench.chains.chain import Chain
from langbench.chains.integrators import record
from langbench.chains.walkers import LIMIT, MOVED, POTENTIAL, STEPS, walker_of
from langbench.kernels.program import Program
from langbench.kernels.random_stream import random_stream
from langbench.parts.base import Array
from langbench.parts.potential import Kernel
from langbench.target.posterior import Posterior

_SLOTS = 64
"""The chains are padded to a multiple of this, so that their number does not call for a new compilation."""


class Swept(NamedTuple):
    """What the kernel between two rounds of `Run.sweep` is handed.

    Parameters
    ----------
    positions : ndarray
        One row for each chain, in the density's coordinates. A chain goes on from whatever the kernel leaves there.
    potentials : ndarray
        Each chain's own potential at its position, or NaN where it is an integrator's, which does not report that.
    round : int
        How many rounds of this sweep came before.
    """

    positions: Array
    potentials: Array
    round: int


def sweep(
    posterior: Posterior,
    rng: np.random.Generator,
    chains: Sequence[Chain],
    exchange: Kernel,
    constants: Any,
    rounds: int,
    steps: int,
    cost: float,
) -> int:
    """See `Run.sweep`."""
    meter, movers = posterior.meter, [chain.mover for chain in chains]
    if not movers or any(mover.posterior.meter is not meter or mover.p != posterior.p for mover in movers):
        raise ValueError("a sweep takes chains in the run's own dimension, from the run or its children with no budget")
    walkers = [walker_of(mover, steps) for mover in movers]
    programs = [walker.program for walker in walkers]
    positions, moved = np.array([chain.position for chain in chains]), np.zeros(len(chains))
    totals = np.zeros((len(chains), 5))
    arrays = (positions, np.empty_like(positions), np.empty(len(chains)), moved, totals, np.empty(4))
    padded = (*programs, *programs[:1] * (-len(programs) % _SLOTS))
    loop = Program({"execute": _loop(exchange)}, (posterior.program, padded, random_stream(rng), constants, arrays))
    # Each chain may be moved once in a round, and again at the end.
    reserve = cost + 2 * sum(max(mover.cost, 1.0) for mover in movers)
    block = min(*(walker.rounds for walker in walkers), block_gradients(posterior, loop.compiled) // len(chains) + 1)
    done = 0
    while count := min(block, rounds - done):
        meter.require(0)
        for walker in walkers:
            walker.prepare(count)
        control = np.array([done, count, steps, meter.counted + meter.remaining - reserve])
        finished = int(loop.execute(control, control, control))
        for chain, walker, position, was_moved, total in zip(chains, walkers, positions, moved, totals, strict=True):
            walker.settle(total)
            chain.resume(position if was_moved else None)
        done, moved[:], totals[:] = done + finished, 0.0, 0.0
        if finished < count:
            break
    return done


@lru_cache(maxsize=256)
def _loop(exchange: Kernel) -> Kernel:
    def loop(control: Array, data: Any, _: Array, __: Array) -> float:
        posterior, walkers, random, constants, (positions, before, potentials, moved, totals, request) = data
        first, rounds = int(control[0]), int(control[1])
        request[STEPS], request[LIMIT] = control[2], control[3]
        for done in range(rounds):
            for k in range(len(positions)):
                request[MOVED], moved[k] = moved[k], 0.0
                if not walkers[k].execute(positions[k], totals[k], request):
                    return float(done)
                potentials[k] = request[POTENTIAL]
                record(positions[k], before, k)
            exchange(posterior, Swept(positions, potentials, first + done), random, constants)
            for k in range(len(positions)):
                for j in range(positions.shape[1]):
                    if positions[k, j] != before[k, j]:
                        moved[k] = 1.0
        return float(rounds)

    return loop
